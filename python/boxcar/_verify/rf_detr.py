"""Python's side for the rfdetr package. It calls the user's own object, and does not import it."""

from pathlib import Path
from typing import Any

import numpy as np

from boxcar._verify.parity import Found, Outcome, as_array
from boxcar._verify.pictures import open_picture


class RfDetr:
    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        self._model = model
        # Older releases have no such argument.
        self._options = {"antialias": True} if settings.get("antialias") else {}
        self.threshold: float = settings["box_score_thresh"]

    def run(self, file: Path, turn: bool) -> Outcome:
        stages = {}

        def note_maps(_: Any, inputs: Any, result: Any) -> None:
            stages["input"] = as_array(inputs[0].tensors[0])
            for i, level in enumerate(result[0]):
                stages[f"features.{i}"] = as_array(level.tensors[0])

        picture = open_picture(file, turn)
        with self._model.model.model.backbone.register_forward_hook(note_maps):
            found = self._model.predict(picture, self.threshold, **self._options)
        rows = np.column_stack([found.xyxy, found.confidence, found.class_id])
        return Outcome(Found(rows, {}), stages)


def rf_detr_of(model: Any, transforms: Any, settings: dict[str, Any]) -> RfDetr | None:
    """None for a model of another kind."""
    bases = {(base.__module__, base.__name__) for base in type(model).__mro__}
    if ("rfdetr.detr", "RFDETR") not in bases:
        return None
    if transforms is not None:
        raise ValueError("an RF-DETR prepares its own images, so leave `transforms` out")
    return RfDetr(model, settings)
