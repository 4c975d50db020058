"""What a model gives beside boxes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class Details:
    """What a model gives of each detection, beside its box, score and label."""

    masks: bool = False
    keypoints: int = 0
    """How many a detection has."""
    keypoint_names: list[str] = field(default_factory=list)
    """Empty if they are not known."""
    skeleton: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of keypoints, from 0, that a limb joins."""
    keypoint_threshold: float = 0
    """The least score of a keypoint that is worth drawing."""
    rotated_boxes: bool = False


def read_details(message: Any) -> Details:
    return Details(
        masks=message.masks,
        keypoints=message.keypoints,
        keypoint_names=list(message.keypoint_names),
        skeleton=[(limb.start, limb.end) for limb in message.skeleton],
        keypoint_threshold=message.keypoint_threshold,
        rotated_boxes=message.rotated_boxes,
    )


def corners_of(rotated_boxes: NDArray[Any]) -> NDArray[Any]:
    """From [N, 5] to [N, 4, 2], in the order that supervision and Ultralytics have them."""
    x, y, width, height, radians = rotated_boxes.T[..., None]
    along = np.array([0.5, 0.5, -0.5, -0.5], np.float32) * width
    across = np.array([0.5, -0.5, -0.5, 0.5], np.float32) * height
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=-1)
