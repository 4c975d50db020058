"""Writes a model folder from a live model. No framework is imported until a model needs it."""

import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxcar._save.description import Description
from boxcar._save.folder import write_folder
from boxcar._save.labels import name_classes

# The classes that mark each framework's detectors.
_MARKS = {
    ("torchvision", "GeneralizedRCNN"),
    ("detectron2", "GeneralizedRCNN"),
    ("detectron2", "DefaultPredictor"),
    ("transformers", "DetrForObjectDetection"),
}
# transformers' other detectors. Boxcar loads what their `save_pretrained` writes.
_PRETRAINED = {
    "ConditionalDetr",
    "DeformableDetr",
    "DFine",
    "RfDetr",
    "RTDetr",
    "RTDetrV2",
    "TableTransformer",
    "Yolos",
}
# The modules whose `describe` reads them.
_READERS = {
    "torchvision": "boxcar._save.torchvision_rcnn",
    "detectron2": "boxcar._save.detectron2_rcnn",
    "transformers": "boxcar._save.transformers_detr",
}


def save(
    model: Any,
    folder: str | os.PathLike[str],
    transforms: Any = None,
    labels: Sequence[str] | Mapping[int, str] | None = None,
    **settings: Any,
) -> Path:
    """Writes a folder that Boxcar loads with nothing assumed, and returns its path.

    Args:
        model: A torchvision Faster, Mask or Keypoint R-CNN, a detectron2 one or its
            DefaultPredictor, or a transformers DETR.
        folder: Where to write. An earlier save in it is replaced, and other files stay.
        transforms: What runs before the model: a `v2.Compose`, a step or a list of steps. For
            DETR, an image processor may be the last or only step.
        labels: A name for each class id. A Faster R-CNN's list starts with the background.
        **settings: Keys of `model.yaml`, which win over the model's own values.

    Raises:
        TypeError: The model is of another kind, or a setting is unknown.
        ValueError: Boxcar cannot reproduce a step or a part of the model, or a value is wrong.
        FileExistsError: The folder has settings files that `save` did not write, or edits to
            its `model.yaml` would be lost.
    """
    model, framework = find_model(model)
    if pretrained_kind(model):
        raise TypeError(
            f"a {type(model).__name__} needs no boxcar.save: call save_pretrained(folder) on it "
            "and on its image processor, and Boxcar loads that folder as it is"
        )
    reader = importlib.import_module(_READERS[framework])
    description: Description = reader.describe(model, transforms, settings)
    names = name_classes(labels, description)
    write_folder(
        Path(folder),
        description.weights,
        description.backbone,
        {"labels": names} | description.settings,
    )
    return Path(folder)


def pretrained_kind(model: Any) -> str | None:
    """Such as "RTDetr", for one of transformers' detectors that `save` leaves to transformers."""
    names = (c.__name__ for c in type(model).__mro__ if c.__module__.startswith("transformers."))
    kinds = (name.removesuffix("ForObjectDetection") for name in names)
    return next((kind for kind in kinds if kind in _PRETRAINED), None)


def _framework_of(model: Any) -> str | None:
    if pretrained_kind(model):
        return "transformers"
    marks = ((base.__module__.partition(".")[0], base.__name__) for base in type(model).__mro__)
    return next((mark[0] for mark in marks if mark in _MARKS), None)


def find_model(model: Any) -> tuple[Any, str]:
    """The model without its wrappers, and the name of its framework."""
    if hasattr(model, "named_modules"):
        from boxcar._save.modules import unwrap

        model = unwrap(model)
    if framework := _framework_of(model):
        return model, framework
    parts = model.named_modules() if hasattr(model, "named_modules") else []
    inner = next((name for name, part in parts if _framework_of(part)), None)
    raise TypeError(
        "expected a torchvision Faster, Mask or Keypoint R-CNN, a detectron2 GeneralizedRCNN or "
        "DefaultPredictor, or one of transformers' detectors that Boxcar builds, "
        f"got {type(model).__name__}"
        + (f"; its `{inner}` is one, so give that" if inner else "; export any other model to ONNX")
    )
