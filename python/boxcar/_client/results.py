"""What a server answers."""

from __future__ import annotations

import io
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from boxcar._client.images import ImageLike, Source, to_source

if TYPE_CHECKING:
    import supervision
    import torch
    from PIL import Image

# A notebook stores each picture that it shows.
_NOTEBOOK_SIDE = 1024


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections:
    """The objects in one image, best score first."""

    boxes: NDArray[np.float32]
    """[N, 4]: x1, y1, x2, y2, in pixels of the upright original."""
    scores: NDArray[np.float32]
    label_ids: NDArray[np.int64]
    labels: list[str]
    width: int
    height: int
    model: str
    timings: dict[str, float]
    """The server's milliseconds in each stage, such as `inference_ms`."""
    model_version: int = 0
    request_id: str | None = None
    """What the server's log knows the call by. A stream's results share one."""
    index: int = 0
    """Which of a stream's images this is, counted from 0."""
    dropped: int = 0
    """With `latest_only`, the images that were passed over since the previous `Detections`."""
    _source: Source | None = field(default=None)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {label}" for label, n in Counter(self.labels).most_common())
        return f"<Detections in {self.width}x{self.height}: {counts or 'none'}>"

    def to_torchvision(self) -> dict[str, torch.Tensor]:
        """`boxes`, `labels` and `scores`, as torchvision's detectors return them."""
        import torch

        columns = {"boxes": self.boxes, "labels": self.label_ids, "scores": self.scores}
        return {name: torch.tensor(column) for name, column in columns.items()}

    def to_supervision(self) -> supervision.Detections:
        """The same detections for supervision, with the labels as `class_name`."""
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.label_ids.copy(),
            data={"class_name": np.array(self.labels, dtype=str)},
        )

    def draw(self, image: ImageLike | None = None, *, bgr: bool = False) -> Image.Image:
        """A new picture with labelled boxes, on `image` or on the one that was sent."""
        source = self._source if image is None else to_source(image, bgr)
        if source is None:
            raise ValueError("the image was not kept; give it to draw, or set keep_image=True")
        return self._picture(source)

    def _picture(self, source: Source, longest_side: int | None = None) -> Image.Image:
        from boxcar._client.drawing import LabelledBox, draw  # It needs Pillow, which is optional.

        columns = self.boxes.tolist(), self.scores.tolist(), self.label_ids.tolist(), self.labels
        boxes = [LabelledBox(*row) for row in zip(*columns, strict=True)]
        return draw(source, (self.width, self.height), boxes, longest_side)

    def _repr_png_(self) -> bytes | None:
        """A notebook shows this, or with None, the text."""
        if self._source is None:
            return None
        try:
            picture = self._picture(self._source, _NOTEBOOK_SIDE)
        except (ImportError, OSError, ValueError):
            return None
        file = io.BytesIO()
        picture.save(file, "PNG")
        return file.getvalue()


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model that is being served, with the defaults of its requests."""

    name: str
    architecture: str
    labels: list[str]
    threshold: float
    max_detections: int
    device: str
    precision: str
    version: int = 0


def read_detections(
    reply: Any, source: Source | None, index: int = 0, dropped: int = 0
) -> Detections:
    found = reply.detections
    stages = reply.timings.DESCRIPTOR.fields
    return Detections(
        boxes=np.array([list(one.box) for one in found], np.float32).reshape(-1, 4),
        scores=np.array([one.score for one in found], np.float32),
        label_ids=np.array([one.label_id for one in found], np.int64),
        labels=[one.label for one in found],
        width=reply.width,
        height=reply.height,
        model=reply.model,
        timings={stage.name: getattr(reply.timings, stage.name) for stage in stages},
        model_version=reply.model_version,
        request_id=reply.request_id or None,
        index=index,
        dropped=dropped,
        _source=source,
    )


def read_models(reply: Any) -> list[ModelInfo]:
    def read(model: Any) -> ModelInfo:
        values = {name: getattr(model, name) for name in model.DESCRIPTOR.fields_by_name}
        values["labels"] = list(model.labels)
        return ModelInfo(**values)

    return [read(model) for model in reply.models]
