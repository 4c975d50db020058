"""What "the same" means, for detections and for the stages before them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_SHARE = 0.99
LEAST_DETECTIONS = 20
_MARGIN = 0.01
# For x1, y1, x2, y2, the score and the label.
_TOLERANCES = np.array([0.5, 0.5, 0.5, 0.5, 0.002, 0])
# Of a tensor's largest value. Rounding stays ten times below these, and one level of a pixel above.
_INPUT_TOLERANCE = 5e-4
_FEATURE_TOLERANCE = 2e-3
# Most proposals are of the background, where scores lie close and near ties are common.
_LEAST_PROPOSALS = 0.95

Array = NDArray[Any]
Stage = Literal["input", "features", "proposals", "boxes"]


class Tally(NamedTuple):
    matched: int
    total: int
    references: int


def _with_partners(these: Array, others: Array) -> int:
    """The most rows of `these` that can each have an alike row of `others` to themselves."""
    tolerances = _TOLERANCES[: these.shape[1]]
    alike = [np.flatnonzero((abs(others - row) <= tolerances).all(axis=1)) for row in these]
    owners: dict[int, int] = {}

    def place(row: int, tried: set[int]) -> bool:
        for other in sorted(map(int, alike[row]), key=owners.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in owners or place(owners[other], tried):
                    owners[other] = row
                    return True
        return False

    return sum(place(row, set()) for row in range(len(these)))


def tally(ours: Array, theirs: Array, threshold: float) -> Tally:
    """Of both sides' detections that are clear of the threshold."""
    clear = [rows[rows[:, 4] >= threshold + _MARGIN] for rows in (ours, theirs)]
    matched = _with_partners(clear[0], theirs) + _with_partners(clear[1], ours)
    return Tally(matched, len(clear[0]) + len(clear[1]), len(clear[1]))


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
    if counts[0] != counts[1]:
        return "features", f"Boxcar has {counts[0]} maps and Python {counts[1]}"
    for level in range(counts[0]):
        maps = (side[f"features.{level}"] for side in (ours, theirs))
        if gap := _difference(f"map {level}", next(maps), next(maps), _FEATURE_TOLERANCE):
            return "features", f"{gap}; check the weights, the backbone and batch_norm_eps"

    if "proposals" in ours and "proposals" in theirs:
        pair = ours["proposals"], theirs["proposals"]
        matched = _with_partners(*pair)
        if matched < _LEAST_PROPOSALS * max(map(len, pair)):
            return "proposals", (
                f"Boxcar has {len(pair[0])} proposals and Python {len(pair[1])}, of which "
                f"{matched} are alike; check the anchors and the rpn_ settings"
            )
    return "boxes", "all that comes before them agrees; check the last layers and their settings"
