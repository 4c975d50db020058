"""Settles the name of each class."""

from collections.abc import Mapping, Set
from typing import Any

from boxcar._save.description import Description, warn

_COCO_CLASSES = 91


def name_classes(labels: Any, model: Description) -> list[str]:
    ids = range(model.classes)
    if labels is None:
        if model.labels is None and model.classes == _COCO_CLASSES:
            warn(
                "the model does not know its classes' names, so their ids stand in; "
                'for torchvision\'s COCO weights, give labels=weights.meta["categories"]'
            )
        labels = model.labels or {}
    if isinstance(labels, str | bytes | Set):
        raise TypeError(f"labels must be a list or map ids to names, got {type(labels).__name__}")
    if isinstance(labels, Mapping):
        if strays := [key for key in labels if key not in ids]:
            raise ValueError(
                f"labels has the key {strays[0]!r}, but the model's ids are 0 to {ids[-1]}"
            )
        return [str(labels.get(number, number)) for number in ids]
    names = [str(label) for label in labels]
    if len(names) != model.classes:
        raise ValueError(
            f"the model has {model.classes} classes, but there are {len(names)} labels; give one "
            f"for each id{', starting with the background' if model.has_background else ''}"
        )
    return names
