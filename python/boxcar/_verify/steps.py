"""Runs the transforms before a model, and takes boxes back through them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision import transforms as v1
from torchvision.transforms import _presets, v2


def steps_from(setting: list[Any] | None) -> list[Any]:
    """torchvision's classes for model.yaml's `transforms`, which are named after them."""
    steps = []
    for step in setting or []:
        ((name, given),) = step.items() if isinstance(step, dict) else [(step, None)]
        arguments = dict(given or {})
        if "interpolation" in arguments:
            arguments["interpolation"] = v2.InterpolationMode(arguments["interpolation"])
        if name == "to_dtype":
            arguments["dtype"] = getattr(torch, arguments.get("dtype", "float32").split(".")[-1])
        if name == "grayscale":
            arguments["num_output_channels"] = 3
        if isinstance(size := arguments.get("size"), dict):
            arguments["size"] = [size["height"], size["width"]]
        if name == "resize":
            arguments.setdefault("size", None)
        if name != "to_image":  # The steps before it run on a tensor too.
            steps.append(getattr(v2, name.title().replace("_", ""))(**arguments))
    return steps


def _corner(step: Any, before: list[int], after: list[int]) -> list[int] | None:
    """Where the old image's corner is in the new one, as (y, x). None if the step scales."""
    if isinstance(step, v1.Pad | v2.Pad):
        sides = np.atleast_1d(step.padding).tolist()
        return [sides[1 % len(sides)], sides[0]]
    if isinstance(step, v1.CenterCrop | v2.CenterCrop):
        return [
            (new - old) // 2 if new > old else -round((old - new) / 2)
            for old, new in zip(before, after, strict=True)
        ]
    return None


class Transformed:
    def __init__(self, picture: Any, steps: list[Any]) -> None:
        self._limits = np.array(picture.size * 2)
        self._shift, self._scale = np.zeros(4), np.ones(4)
        from_pillow = (v2.ToImage, v2.PILToTensor, v2.ToTensor, v1.PILToTensor, v1.ToTensor)
        converts = any(isinstance(step, (*from_pillow, _presets.ObjectDetection)) for step in steps)
        image = picture if converts else v2.ToImage()(picture)
        for step in steps:
            before = v2.functional.get_size(image)
            image = step(image)
            after = v2.functional.get_size(image)
            if corner := _corner(step, before, after):
                self._shift -= np.array(corner[::-1] * 2) * self._scale
            else:
                self._scale *= np.divide(before[::-1] * 2, after[::-1] * 2)
        self.image = v2.functional.to_image(image).as_subclass(torch.Tensor)
        self.moves = bool(self._shift.any() or (self._scale != 1).any())
        self.moves |= v2.functional.get_size(image) != list(picture.size[::-1])

    def points_to_original(self, points: NDArray[Any]) -> NDArray[Any]:
        points = points * self._scale[:2] + self._shift[:2]
        return np.asarray(np.clip(points, 0, self._limits[:2]))

    def to_original(self, boxes: NDArray[Any], clip: bool) -> NDArray[Any]:
        boxes = boxes * self._scale + self._shift
        return np.asarray(np.clip(boxes, 0, self._limits) if clip else boxes)
