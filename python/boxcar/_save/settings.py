"""Holds settings to the server's rules, so that a saved folder always loads."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], bool]


def number(least: float, most: float) -> Rule:
    return Rule(
        f"a number from {least:g} to {most:g}",
        lambda v: type(v) in (int, float) and least <= v <= most,
    )


def integer(least: int, most: int) -> Rule:
    return Rule(
        f"a whole number from {least} to {most}",
        lambda v: number(least, most).holds(v) and v == int(v),
    )


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda v: v in choices)


def list_of(item: Rule, *lengths: int) -> Rule:
    count = " or ".join(map(str, lengths)) or "one or more"
    return Rule(
        f"a list of {count}, each {item.expected}",
        lambda v: (
            isinstance(v, list)
            and (len(v) in lengths if lengths else len(v) > 0)
            and all(map(item.holds, v))
        ),
    )


def either(*rules: Rule) -> Rule:
    return Rule(
        ", or ".join(rule.expected for rule in rules), lambda v: any(r.holds(v) for r in rules)
    )


def one_or_list(item: Rule, *lengths: int) -> Rule:
    count = " or ".join(map(str, lengths)) or "them"
    return Rule(
        f"{item.expected}, or a list of {count}", either(item, list_of(item, *lengths)).holds
    )


NONE = Rule("None", lambda v: v is None)
FLAG = Rule("True or False", lambda v: isinstance(v, bool))
FRACTION = number(0, 1)
SIDE = integer(1, 32_768)
_NAMED_SIZE = Rule(
    '{"width": W, "height": H}',
    lambda v: (
        isinstance(v, dict) and v.keys() == {"width", "height"} and all(map(SIDE.holds, v.values()))
    ),
)
SIZE = either(_NAMED_SIZE, list_of(SIDE, 2), NONE)
BOXES = integer(1, 100_000)
INTERPOLATION = one_of("bilinear", "bicubic", "lanczos", "nearest", "nearest-exact")

_EVERY_MODEL = {
    "exif_orientation": one_of("apply", "ignore"),
    "channel_order": one_of("rgb", "bgr"),
    "min_size": one_or_list(SIDE),
    "max_size": integer(1, 1 << 30),
    "fixed_size": SIZE,
    "image_mean": one_or_list(number(-1e6, 1e6), 1, 3),
    "image_std": one_or_list(number(1e-6, 1e6), 1, 3),
    "batch_norm_eps": FRACTION,
    "box_score_thresh": FRACTION,
    "box_detections_per_img": BOXES,
    "class_agnostic_nms_thresh": either(FRACTION, NONE),
}

HEADS = ("mask", "keypoint")
"""An R-CNN's heads besides the box head. Each name starts those of its modules and settings."""


def for_each_pooler(**rules: Rule) -> dict[str, Rule]:
    prefixes = ["", *(f"{head}_" for head in HEADS)]
    return {prefix + key: rule for prefix in prefixes for key, rule in rules.items()}


def pooler_settings(head: str, side: int, **settings: Any) -> dict[str, Any]:
    """The box head's have no prefix, and its weights show the side of its regions."""
    if head == "box":
        return settings
    return {
        f"{head}_{key}": value for key, value in {"pooler_resolution": side, **settings}.items()
    }


def check_keypoint_names(settings: dict[str, Any], count: int) -> None:
    names = settings.get("keypoint_names")
    if names and (named := 17 if names == "coco" else len(names)) != count:
        raise ValueError(f"keypoint_names has {named} names, but the model has {count} keypoints")
    if any(end >= count for limb in settings.get("skeleton", ()) for end in limb):
        raise ValueError(f"skeleton must join pairs of the model's {count} keypoints, from 0")


_POSITIVES = one_or_list(number(1e-6, 1e6))
BOX_WEIGHTS = list_of(number(1e-6, 1e6), 4)
FASTER_RCNN = {
    "batch_norm_eps": either(
        FRACTION,
        Rule(
            "one for each module",
            lambda v: isinstance(v, dict) and all(map(FRACTION.holds, v.values())),
        ),
    ),
    "size_divisible": integer(1, 1024),
    "anchor_sizes": list_of(_POSITIVES),
    "aspect_ratios": either(_POSITIVES, list_of(list_of(number(1e-6, 1e6)))),
    "rpn_pre_nms_top_n_test": BOXES,
    "rpn_post_nms_top_n_test": BOXES,
    "rpn_nms_thresh": FRACTION,
    **for_each_pooler(
        featmap_names=list_of(Rule("a level's name", lambda v: type(v) in (str, int))),
        sampling_ratio=integer(-1, 32),
        canonical_scale=SIDE,
        canonical_level=integer(0, 16),
    ),
    **{f"{head}_on": FLAG for head in HEADS},
    **{f"{head}_pooler_resolution": integer(1, 256) for head in HEADS},
    "skeleton": list_of(list_of(integer(0, 1 << 16), 2)),
    "keypoint_names": either(one_of("coco"), list_of(Rule("a name", lambda v: type(v) is str))),
    "bbox_reg_weights": BOX_WEIGHTS,
    "box_nms_thresh": FRACTION,
}


def plain(value: Any) -> Any:
    """The value without tuples, tensors or numpy's types."""
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value


def check(name: str, value: Any, rule: Rule) -> None:
    if not rule.holds(value):
        raise ValueError(f"{name} is {value!r}, but Boxcar takes {rule.expected}")


def settle(
    found: dict[str, Any], given: dict[str, Any], family_rules: dict[str, Rule]
) -> dict[str, Any]:
    """The settings that were found in a model, with those that were given laid over them.

    A setting with no rule describes the network itself, and cannot be changed.
    """
    rules = _EVERY_MODEL | family_rules
    found, given = plain(found), plain(given)
    for key, value in given.items():
        if key in ("format", "weights", "architecture") or (key in found and key not in rules):
            if value != found.get(key):
                raise TypeError(f"{key} follows from the model, and cannot be set; leave it out")
        elif key not in rules:
            (nearest,) = difflib.get_close_matches(key, [*rules, "labels", "transforms"], 1, 0)
            raise TypeError(f"this model has no setting {key!r}; did you mean {nearest!r}?")

    settings = found | given
    for key in rules.keys() & settings.keys():
        check(key, settings[key], rules[key])
    _refuse_unused_sizes(settings, given)
    return {key: value for key, value in settings.items() if value is not None}


def _refuse_unused_sizes(settings: dict[str, Any], given: dict[str, Any]) -> None:
    winners = [f"{key}=None" for key in ("fixed_size", "fit_size") if settings.get(key)]
    if len(winners) > 1:
        raise ValueError(f"fixed_size and fit_size are both set; give {' or '.join(winners)}")
    unused = {"min_size", "max_size"} if winners else set()
    if settings.get("do_resize") is False:
        winners.append("do_resize=True")
        unused = {"min_size", "max_size", "fixed_size", "fit_size"}
    for key, value in given.items():
        if key in unused and value is not None:
            cure = " and ".join(winner for winner in winners if not winner.startswith(key))
            raise ValueError(f"{key} would have no effect on this model; give {cure} with it")
