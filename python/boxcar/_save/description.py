"""What a framework's reader makes of a model."""

import sys
import warnings
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Description:
    weights: dict[str, Any]
    """Tensors, under their names in the model's state dict."""
    settings: dict[str, Any]
    """Every key of model.yaml but `labels`."""
    classes: int
    has_background: bool
    labels: list[str] | None = None
    """The names that the model has for its classes."""
    backbone: bytes | None = None
    """An ONNX file, for a backbone that the weights leave out."""


def warn(message: str) -> None:
    """Warns at the line that called `save`."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("boxcar."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
