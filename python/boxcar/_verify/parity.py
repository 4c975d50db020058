"""What "the same" means, for detections and for the stages before them."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_SHARE = 0.99
LEAST_DETECTIONS = 20
_MARGIN = 0.01
# For x1, y1, x2, y2, the score and the label.
_TOLERANCES = np.array([0.5, 0.5, 0.5, 0.5, 0.002, 0])
_POINT_TOLERANCE = 0.5
# Two masks may differ in this share of their union, or in this many pixels.
_MASK_SHARE = 0.01
_MASK_PIXELS = 4
# Of a tensor's largest value. Rounding stays ten times below these, and one level of a pixel above.
_INPUT_TOLERANCE = 5e-4
_FEATURE_TOLERANCE = 2e-3
# Most proposals are of the background, where scores lie close and near ties are common.
_LEAST_PROPOSALS = 0.95

Array = NDArray[Any]
Stage = Literal["input", "features", "proposals", "boxes", "masks", "keypoints", "rotated_boxes"]


class Found(NamedTuple):
    """One side's detections in one image."""

    rows: Array
    """Of x1, y1, x2, y2, score and label id."""
    details: dict[str, Any]
    """For each row: `masks` as edges, `keypoints` as [K, 2], and `rotated_boxes` as corners."""


class Outcome(NamedTuple):
    found: Found
    stages: dict[str, Array]
    """Under the names of the files that `boxcar stages` writes."""


class Tally(NamedTuple):
    matched: int
    total: int
    references: int


def as_array(tensor: Any) -> Array:
    return np.asarray(tensor.detach().float().cpu().numpy())


def edges_of(mask: Array) -> Array:
    """Where each of a mask's runs starts and ends, counted down each column in turn."""
    return np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=False))


def _masks_agree(these: Array, those: Array) -> bool:
    def area(edges: Array) -> int:
        return int((edges[1::2] - edges[::2]).sum())

    apart = area(np.sort(np.concatenate([these, those])))
    union = (area(these) + area(those) + apart) / 2
    return apart <= max(_MASK_SHARE * union, _MASK_PIXELS)


def _points_agree(these: Array, those: Array) -> bool:
    return these.shape == those.shape and bool((abs(these - those) <= _POINT_TOLERANCE).all())


def _corners_agree(these: Array, those: Array) -> bool:
    """A quarter turn with the sides swapped is the same box."""
    return any(_points_agree(np.roll(these, turns, axis=0), those) for turns in range(4))


DETAILS: dict[Stage, Callable[[Array, Array], bool]] = {
    "masks": _masks_agree,
    "keypoints": _points_agree,
    "rotated_boxes": _corners_agree,
}


def _alike_rows(these: Array, others: Array) -> list[list[int]]:
    """For each of `these`, the rows of `others` that could be its partner."""
    tolerances = _TOLERANCES[: these.shape[1]]
    return [np.flatnonzero((abs(others - row) <= tolerances).all(axis=1)).tolist() for row in these]


def _with_partners(alike: list[list[int]]) -> int:
    """The most rows that can each have one of their alike rows to themselves."""
    owners: dict[int, int] = {}

    def place(row: int, tried: set[int]) -> bool:
        for other in sorted(alike[row], key=owners.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in owners or place(owners[other], tried):
                    owners[other] = row
                    return True
        return False

    return sum(place(row, set()) for row in range(len(alike)))


def tally(ours: Found, theirs: Found, threshold: float, details: Collection[Stage]) -> Tally:
    """Of both sides' detections that are clear of the threshold. Partners agree in `details`."""

    def agree(i: int, j: int) -> bool:
        return all(
            name in ours.details
            and name in theirs.details
            and DETAILS[name](ours.details[name][i], theirs.details[name][j])
            for name in details
        )

    alike = _alike_rows(ours.rows, theirs.rows)
    forward = [[j for j in row if agree(i, j)] for i, row in enumerate(alike)]
    backward: list[list[int]] = [[] for _ in theirs.rows]
    for i, row in enumerate(forward):
        for j in row:
            backward[j].append(i)
    clear = [
        [rows[i] for i in np.flatnonzero(side.rows[:, 4] >= threshold + _MARGIN)]
        for rows, side in ((forward, ours), (backward, theirs))
    ]
    return Tally(sum(map(_with_partners, clear)), sum(map(len, clear)), len(clear[1]))


def _difference(name: str, ours: Array, theirs: Array, tolerance: float) -> str | None:
    if ours.shape != theirs.shape:
        return f"{name} is {list(ours.shape)} in Boxcar and {list(theirs.shape)} in Python"
    gap, scale = abs(ours - theirs).max(), abs(theirs).max()
    if gap <= tolerance * scale:
        return None
    return f"{name} is off by up to {gap:.3g}, where its values reach {scale:.3g}"


def first_difference(ours: dict[str, Array], theirs: dict[str, Array]) -> tuple[Stage, str]:
    """For an image whose boxes differ: the stage, and what is wrong with it."""
    if gap := _difference("the input tensor", ours["input"], theirs["input"], _INPUT_TOLERANCE):
        return "input", f"{gap}; check the transforms, the sizes, the mean and the channel order"

    counts = [sum(name.startswith("features.") for name in side) for side in (ours, theirs)]
    if not counts[1]:
        return "boxes", "the input tensor agrees; check the weights and the settings of NMS"
    if counts[0] != counts[1]:
        return "features", f"Boxcar has {counts[0]} maps and Python {counts[1]}"
    for level in range(counts[0]):
        maps = (side[f"features.{level}"] for side in (ours, theirs))
        if gap := _difference(f"map {level}", next(maps), next(maps), _FEATURE_TOLERANCE):
            return "features", f"{gap}; check the weights, the backbone and batch_norm_eps"

    if "proposals" in ours and "proposals" in theirs:
        pair = ours["proposals"], theirs["proposals"]
        matched = _with_partners(_alike_rows(*pair))
        if matched < _LEAST_PROPOSALS * max(map(len, pair)):
            return "proposals", (
                f"Boxcar has {len(pair[0])} proposals and Python {len(pair[1])}, of which "
                f"{matched} are alike; check the anchors and the rpn_ settings"
            )
    return "boxes", "all that comes before them agrees; check the last layers and their settings"
