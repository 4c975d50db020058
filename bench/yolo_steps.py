"""What a YOLO's export needs before and after it, for the answer of Ultralytics' `predict`.

It is written to cost the peers as little as NumPy and OpenCV allow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

OVERLAP = 0.7
MOST_DETECTIONS = 300
# The pixels of the input along a cell of the masks' prototypes.
MASK_STRIDE = 4

Size = tuple[int, int]  # The width and the height.


@dataclass(frozen=True)
class Letterbox:
    photo: Size
    padded: Size

    @property
    def content(self) -> Size:
        gain = min(outer / side for outer, side in zip(self.padded, self.photo, strict=True))
        return round(self.photo[0] * gain), round(self.photo[1] * gain)

    @property
    def corner(self) -> Size:
        return (self.padded[0] - self.content[0]) // 2, (self.padded[1] - self.content[1]) // 2

    def pixels(self, image: Any) -> Any:
        (left, top), (width, height) = self.corner, self.content
        if self.content != self.photo:
            image = cv2.resize(image, self.content)
        batch: Any = np.empty((1, 3, *self.padded[::-1]), np.float32)
        if self.content != self.padded:
            batch.fill(114 / 255)
        for plane, levels in zip(batch[0], cv2.split(image), strict=True):
            np.divide(levels, np.float32(255), out=plane[top : top + height, left : left + width])
        return batch

    def in_photo(self, points: Any) -> Any:
        """The last axis is x and y."""
        return ((points - self.corner) * np.divide(self.photo, self.content)).clip(0, self.photo)


def _window(first: int, end: int, cells: int, pixels: int) -> tuple[slice, slice]:
    """Cells and pixels around those pixels, which resize to each other as the whole axis does."""
    periods = math.gcd(cells, pixels)
    cell_step, pixel_step = cells // periods, pixels // periods
    low, high = max(first // pixel_step - 1, 0), min(-(-end // pixel_step) + 1, periods)
    return slice(low * cell_step, high * cell_step), slice(low * pixel_step, high * pixel_step)


def retina_mask(logits: Any, box: Any, frame: Letterbox) -> Any | None:
    """At the photo's size, or None if it is empty. Only the part around the box is enlarged."""
    (left, top), (width, height) = frame.corner, frame.content
    step = math.gcd(MASK_STRIDE, left, top, width, height)
    if step < MASK_STRIDE:  # The padding ends inside a cell.
        logits = cv2.resize(logits, None, fx=MASK_STRIDE // step, fy=MASK_STRIDE // step)
    logits = logits[top // step : (top + height) // step, left // step : (left + width) // step]
    x1, y1, x2, y2 = map(math.ceil, box)
    if x1 >= x2 or y1 >= y2:
        return None
    from_x, to_x = _window(x1, x2, logits.shape[1], frame.photo[0])
    from_y, to_y = _window(y1, y2, logits.shape[0], frame.photo[1])
    large = cv2.resize(logits[from_y, from_x], (to_x.stop - to_x.start, to_y.stop - to_y.start))
    inside = large[y1 - to_y.start : y2 - to_y.start, x1 - to_x.start : x2 - to_x.start] > 0
    if not inside.any():
        return None
    mask = np.zeros(frame.photo[::-1], np.uint8)
    mask[y1:y2, x1:x2] = inside
    return mask


def _with_masks(
    found: dict[str, Any], weights: Any, prototypes: Any, frame: Letterbox
) -> dict[str, Any]:
    planes = (weights @ prototypes.reshape(len(prototypes), -1)).reshape(-1, *prototypes.shape[1:])
    masks = [retina_mask(*pair, frame) for pair in zip(planes, found["boxes"], strict=True)]
    kept = [index for index, mask in enumerate(masks) if mask is not None]
    return {key: found[key][kept] for key in found} | {"masks": [masks[index] for index in kept]}


def around_yolo(
    run: Callable[[Any], list[Any]], recipe: dict[str, Any], threshold: float
) -> Callable[[bytes], dict[str, Any]]:
    """Without a recipe, it is a plain detector of 640x640."""
    cv2.setNumThreads(1)  # Its idle threads would spin beside the engine's.
    width, height = recipe.get("padded", (640, 640))

    def detect(data: bytes) -> dict[str, Any]:
        image: Any = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
        frame = Letterbox((image.shape[1], image.shape[0]), (width, height))
        grid, *prototypes = (output[0] for output in run(frame.pixels(image)))
        end = 4 + recipe.get("classes", len(grid) - 4)
        cells = grid[:, np.flatnonzero(grid[4:end].max(axis=0) > threshold)].T
        scores, labels = cells[:, 4:end].max(axis=1), cells[:, 4:end].argmax(axis=1)
        boxes = np.hstack([cells[:, :2] - cells[:, 2:4] / 2, cells[:, 2:4]])
        best = cv2.dnn.NMSBoxesBatched(boxes, scores, labels, threshold, OVERLAP)
        kept = np.asarray(best, int)[:MOST_DETECTIONS]
        corners = boxes[kept].reshape(-1, 2, 2).cumsum(axis=1)
        found = {
            "boxes": frame.in_photo(corners).reshape(-1, 4),
            "scores": scores[kept],
            "labels": labels[kept],
        }
        if prototypes:
            return _with_masks(found, cells[kept, end:], prototypes[0], frame)
        if "keypoints" in recipe:
            found["keypoints"] = cells[kept, end:].reshape(-1, *recipe["keypoints"])
            found["keypoints"][..., :2] = frame.in_photo(found["keypoints"][..., :2])
        return found

    return detect
