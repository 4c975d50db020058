"""Python's side for YOLO. It calls the user's own object, and imports neither package."""

from pathlib import Path
from typing import Any

import numpy as np

from boxcar._client.details import corners_of
from boxcar._verify.parity import Found, Outcome, as_array, edges_of


class Ultralytics:
    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        self._model = model
        self._most = settings.get("box_detections_per_img")
        self.threshold: float = settings["box_score_thresh"]

    def run(self, file: Path, turn: bool) -> Outcome:
        (result,) = self._model.predict(file, conf=self.threshold, retina_masks=True, verbose=False)
        (pixels,) = self._model.predictor.preprocess([result.orig_img])
        return Outcome(self._found(result), {"input": as_array(pixels)})

    def _found(self, result: Any) -> Found:
        if result.probs is not None:
            scores = as_array(result.probs.data)
            rows = [[0, 0, 0, 0, scores[i], i] for i in np.argsort(-scores)[: self._most]]
            return Found(np.array(rows), {})

        boxes = result.boxes if result.obb is None else result.obb
        details: dict[str, Any] = {}
        if result.obb is not None:
            details["rotated_boxes"] = corners_of(as_array(boxes.xywhr))
        if result.keypoints is not None:
            details["keypoints"] = as_array(result.keypoints.xy)
        if result.masks is not None:
            details["masks"] = [edges_of(as_array(mask) > 0) for mask in result.masks.data]
        columns = [as_array(column) for column in (boxes.xyxy, boxes.conf, boxes.cls)]
        return Found(np.column_stack(columns), details)


class YoloV5:
    """The AutoShape that `yolov5.load` and `torch.hub.load` give."""

    def __init__(self, model: Any, settings: dict[str, Any]) -> None:
        self._model = model
        self._size = max(settings["fixed_size"])
        self.threshold: float = model.conf

    def run(self, file: Path, turn: bool) -> Outcome:
        stages = {}

        def note_input(_: Any, inputs: Any) -> None:
            stages["input"] = as_array(inputs[0][0])

        with self._model.model.register_forward_pre_hook(note_input):
            (rows,) = self._model(file, size=self._size).xyxy
        return Outcome(Found(as_array(rows), {}), stages)


def yolo_of(model: Any, transforms: Any, settings: dict[str, Any]) -> Ultralytics | YoloV5 | None:
    """None for a model of another kind."""
    bases = {(base.__module__, base.__name__) for base in type(model).__mro__}
    is_v5 = bool(bases & {("models.common", "AutoShape"), ("yolov5.models.common", "AutoShape")})
    if not is_v5 and ("ultralytics.engine.model", "Model") not in bases:
        return None
    if transforms is not None:
        raise ValueError("a YOLO model prepares its own images, so leave `transforms` out")
    return (YoloV5 if is_v5 else Ultralytics)(model, settings)
