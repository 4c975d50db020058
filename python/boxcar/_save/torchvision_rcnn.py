"""Reads torchvision's Faster, Mask and Keypoint R-CNN."""

from typing import Any

from boxcar._save import settings as rules
from boxcar._save.backbone import export_backbone
from boxcar._save.description import Description
from boxcar._save.modules import (
    Comparison,
    check_takes_rgb,
    merge_epsilons,
    own_method,
    part_of,
    refuse,
)
from boxcar._save.steps import Steps, flatten
from boxcar._save.torchvision_stock import ATTRIBUTES, build_stock

_RULES = rules.FASTER_RCNN | {"rpn_score_thresh": rules.FRACTION}


def describe(model: Any, transforms: Any, given: dict[str, Any]) -> Description:
    def part(path: str) -> Any:
        return part_of(model, path, object)

    runs = {"mask": part("roi_heads").has_mask(), "keypoint": part("roi_heads").has_keypoint()}
    heads = [head for head in rules.HEADS if runs[head] and given.get(f"{head}_on", True)]
    stock, structure = build_stock(model, heads, with_backbone=False)
    parts = Comparison(model, stock, ATTRIBUTES, apart="backbone")
    steps = Steps(list(flatten(transforms))).steps

    _check_coder("rpn", part("rpn").box_coder, stock.rpn.box_coder, "weights", "bbox_xform_clip")
    _check_coder(
        "roi_heads", part("roi_heads").box_coder, stock.roi_heads.box_coder, "bbox_xform_clip"
    )
    onnx = None
    try:
        parts, structure, levels = _with_stock_backbone(model, heads)
    except ValueError as difference:
        try:
            onnx, names = export_backbone(model.backbone)
        except ValueError as error:
            raise ValueError(
                f"{difference}. Nor can it take the backbone as ONNX: {error}"
            ) from error
        levels = {name: str(i) for i, name in enumerate(names)}
    found = {
        **_read_transform(part("transform")),
        **structure,
        "batch_norm_eps": merge_epsilons(parts.epsilons),
        **_read_anchors(part("rpn.anchor_generator")),
        **_read_rpn(part("rpn")),
        **_read_pooler(model, "box", levels),
        **_read_heads(part("roi_heads")),
        "transforms": steps or None,
    }
    for head in heads:
        found |= _read_pooler(model, head, levels)
    settings = rules.settle(found, given, _RULES)
    _check_against_network(settings, parts.weights, list(levels.values()))
    classes = len(parts.weights["roi_heads.box_predictor.cls_score.weight"])
    if len(parts.weights["roi_heads.box_predictor.bbox_pred.weight"]) != 4 * classes:
        refuse("roi_heads.box_predictor.bbox_pred", "it does not give a box for each class")
    masks = parts.weights.get("roi_heads.mask_predictor.mask_fcn_logits.weight")
    if masks is not None and len(masks) != classes:
        refuse("roi_heads.mask_predictor", f"it has {len(masks)} masks for {classes} classes")
    points = parts.weights.get("roi_heads.keypoint_predictor.kps_score_lowres.bias", ())
    rules.check_keypoint_names(settings, len(points))
    return Description(parts.weights, settings, classes, has_background=True, backbone=onnx)


def _with_stock_backbone(
    model: Any, heads: list[str]
) -> tuple[Comparison, dict[str, Any], dict[Any, str]]:
    """All the parts, the settings that say how the backbone is put together, and its levels."""
    stock, structure = build_stock(model, heads, with_backbone=True)
    parts = Comparison(model, stock, ATTRIBUTES)
    first = next(iter(parts.weights))
    transform = part_of(model, "transform", object)
    channels = {parts.weights[first].shape[1], len(transform.image_mean), len(transform.image_std)}
    if channels != {1}:
        check_takes_rgb(first.removesuffix(".weight"), parts.weights[first])
    return parts, structure, _name_levels(part_of(model, "backbone.body", object), stock)


def _check_coder(owner: str, coder: Any, stock: Any, *attributes: str) -> None:
    if not isinstance(coder, type(stock)) or own_method(coder, type(stock)):
        refuse(f"{owner}.box_coder", "it is not torchvision's own BoxCoder")
    for name in attributes:
        if rules.plain(getattr(coder, name)) != rules.plain(getattr(stock, name)):
            refuse(f"{owner}.box_coder", f"its {name} must be {getattr(stock, name)}")


def _name_levels(body: Any, stock: Any) -> dict[Any, str]:
    """Boxcar's name for each of the model's. It numbers them, whatever they are called."""
    stages = [body.return_layers[name] for name in body if name in body.return_layers]
    extra = ("p6", "p7") if hasattr(stock.backbone.fpn.extra_blocks, "p6") else ("pool",)
    return {name: str(i) for i, name in enumerate(stages)} | {name: name for name in extra}


def _read_transform(transform: Any) -> dict[str, Any]:
    return {
        "min_size": transform.min_size[-1],  # Training draws from several.
        "max_size": transform.max_size,
        "fixed_size": transform.fixed_size,
        "size_divisible": transform.size_divisible,
        "image_mean": transform.image_mean,
        "image_std": transform.image_std,
    }


def _read_anchors(generator: Any) -> dict[str, Any]:
    # Like torchvision, these stop at the shorter list.
    levels = list(zip(generator.sizes, generator.aspect_ratios, strict=False))
    stated = [generator.generate_anchors(*level) for level in levels]
    if len(stated) != len(generator.cell_anchors) or not all(
        ours.to(used).equal(used) for ours, used in zip(stated, generator.cell_anchors, strict=True)
    ):
        refuse(
            "rpn.anchor_generator",
            "its sizes and aspect_ratios are not those of the anchors that it uses, "
            "which it works out only when it is made; make a new AnchorGenerator",
        )
    return {"anchor_sizes": [s for s, _ in levels], "aspect_ratios": [r for _, r in levels]}


def _read_rpn(rpn: Any) -> dict[str, Any]:
    return {
        "rpn_pre_nms_top_n_test": rpn._pre_nms_top_n["testing"],
        "rpn_post_nms_top_n_test": rpn._post_nms_top_n["testing"],
        "rpn_nms_thresh": rpn.nms_thresh,
        "rpn_score_thresh": rpn.score_thresh,
    }


def _read_pooler(model: Any, head: str, levels: dict[Any, str]) -> dict[str, Any]:
    path = f"roi_heads.{head}_roi_pool"
    pooler = part_of(model, path, object)
    if pooler.output_size[0] != pooler.output_size[1]:
        refuse(path, f"its output_size, {pooler.output_size}, is not square")
    mapper = pooler.map_levels  # Made on the first image, and used from then on.
    return rules.pooler_settings(
        head,
        pooler.output_size[0],
        featmap_names=[ours for name, ours in levels.items() if name in pooler.featmap_names],
        sampling_ratio=max(pooler.sampling_ratio, -1),
        canonical_scale=mapper.s0 if mapper else pooler.canonical_scale,
        canonical_level=mapper.lvl0 if mapper else pooler.canonical_level,
    )


def _read_heads(heads: Any) -> dict[str, Any]:
    return {
        "bbox_reg_weights": heads.box_coder.weights,
        "box_score_thresh": heads.score_thresh,
        "box_nms_thresh": heads.nms_thresh,
        "box_detections_per_img": heads.detections_per_img,
    }


def _check_against_network(
    settings: dict[str, Any], weights: dict[str, Any], levels: list[str]
) -> None:
    def count(value: Any) -> int:
        return len(value) if isinstance(value, list) else 1

    sizes, ratios = settings["anchor_sizes"], settings["aspect_ratios"]
    if not (isinstance(ratios, list) and isinstance(ratios[0], list)):
        ratios = [ratios] * len(levels)
    per_cell = len(weights["rpn.head.cls_logits.weight"])
    if not len(sizes) == len(ratios) == len(levels) or any(
        count(s) * count(r) != per_cell for s, r in zip(sizes, ratios, strict=True)
    ):
        raise ValueError(
            f"anchor_sizes and aspect_ratios must make {per_cell} anchors at each location "
            f"of each of the pyramid's {len(levels)} levels"
        )

    for key, names in settings.items():
        if key.endswith("featmap_names") and not set(map(str, names)) <= set(levels):
            raise ValueError(f"{key} must be among the levels {', '.join(levels)}")
    epsilons = settings["batch_norm_eps"]
    for module in epsilons if isinstance(epsilons, dict) else ():
        if not any(name.startswith(f"{module}.") for name in weights):
            raise ValueError(f"batch_norm_eps names {module!r}, which the model does not have")
