"""What a server answers."""

from __future__ import annotations

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from boxcar._client import messages, rows, tables
from boxcar._client.details import Details, corners_of, read_details
from boxcar._client.images import ImageLike, Source, to_source
from boxcar._client.masks import Rle, decode, fill_polygons
from boxcar._client.rows import Detection
from boxcar._client.track_ids import read_track_ids

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]
    import supervision
    import torch
    from PIL import Image

# A notebook stores each picture that it shows.
_NOTEBOOK_SIDE = 1024
_STAGES = list(messages.DetectResponse().timings.DESCRIPTOR.fields_by_name)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections:
    """The objects in one image, best score first. What the model does not give is None."""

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
    rles: list[Rle] | None = None
    """The masks as they came, which pycocotools reads. `masks` decodes them."""
    polygons: list[list[NDArray[np.float32]]] | None = None
    """In place of those, with `masks="polygons"`: for each detection, outlines of [P, 2]."""
    keypoints: NDArray[np.float32] | None = None
    """[N, K, 3]: x, y and score."""
    rotated_boxes: NDArray[np.float32] | None = None
    """[N, 5]: the centre's x and y, the width, the height and radians."""
    track_ids: NDArray[np.int64] | None = None
    """[N], with `track`: each object's id, from 1, or -1 until its track is confirmed."""
    details: Details = field(default_factory=Details)
    """The model's, with its keypoints' names and skeleton."""
    model_version: int = 0
    request_id: str | None = None
    """What the server's log knows the call by. A stream's results share one."""
    index: int = 0
    """Which of a stream's images this is, counted from 0."""
    dropped: int = 0
    """With `latest_only` or `watch`, the images passed over since the previous `Detections`."""
    frame: int = 0
    """Its number in its video or camera, from 0. From `stream` it is `index`."""
    time: float | None = None
    """When the frame was taken, in seconds, if that is known."""
    camera: str | None = None
    """From `watch`: the camera's name."""
    picture: bytes | None = None
    """From `watch` with `pictures`: the frame as a JPEG, which may have been made smaller."""
    _source: Source | None = field(default=None)

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """[N, H, W], made from `rles` or `polygons` when it is first read, at a byte a pixel."""
        if self.rles is None and self.polygons is None:
            return None
        masks = np.empty((len(self), self.height, self.width), np.bool_)
        for i in range(len(self)):
            masks[i] = self.mask(i)
        return masks

    def mask(self, index: int) -> NDArray[np.bool_]:
        """[H, W]: one of `masks`, without the memory for the others."""
        if self.rles is not None:
            return decode(self.rles[index])
        if self.polygons is not None:
            return fill_polygons(self.polygons[index], self.width, self.height)
        raise ValueError("there are no masks: the model gives none, or the request asked for none")

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        return (rows.one_of(self, i) for i in range(len(self)))

    @overload
    def __getitem__(self, which: slice | Sequence[int] | NDArray[Any]) -> Detections: ...  # type: ignore[overload-overlap]

    @overload
    def __getitem__(self, which: SupportsIndex) -> Detection: ...

    def __getitem__(self, which: Any) -> Detection | Detections:
        """An index gives one `Detection`. A slice, indices or a flag for each give `Detections`."""
        chosen = rows.indices_of(self, which)
        return rows.some_of(self, chosen) if chosen.ndim else rows.one_of(self, int(chosen))

    def filter(
        self,
        labels: Iterable[str | int] | str | int | None = None,
        threshold: float | None = None,
    ) -> Detections:
        """Those that have one of `labels`, by name or id, and whose score beats `threshold`."""
        return self[rows.passing(self, labels, threshold)]

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, with the keys of a line that `boxcar detect` prints."""
        return tables.as_dict(self)

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as text."""
        return json.dumps(self.to_dict(), indent=indent)

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each detection: `x1`, `y1`, `x2`, `y2`, and then its other keys in JSON."""
        return tables.as_data_frame(self)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {label}" for label, n in Counter(self.labels).most_common())
        return f"<Detections in {self.width}x{self.height}: {counts or 'none'}>"

    def to_torchvision(self) -> dict[str, torch.Tensor]:
        """`boxes`, `labels` and `scores`, as torchvision's detectors return them.

        It has `masks`, `keypoints` and `keypoints_scores` too, if the model gives them.
        """
        import torch

        columns: dict[str, NDArray[Any]]
        columns = {"boxes": self.boxes, "labels": self.label_ids, "scores": self.scores}
        if self.masks is not None:
            columns["masks"] = self.masks[:, None].astype(np.float32)
        if self.keypoints is not None:
            columns["keypoints"] = self.keypoints.copy()
            columns["keypoints"][..., 2] = 1
            columns["keypoints_scores"] = self.keypoints[..., 2]
        return {name: torch.tensor(column) for name, column in columns.items()}

    def to_supervision(self) -> supervision.Detections:
        """The same detections for supervision, with the labels as `class_name`.

        Masks are its `mask`, track ids its `tracker_id`, and rotated boxes its `xyxyxyxy`.
        """
        import supervision

        data: dict[str, Any] = {"class_name": np.array(self.labels, dtype=str)}
        if self.rotated_boxes is not None:
            data["xyxyxyxy"] = corners_of(self.rotated_boxes)
        return supervision.Detections(
            xyxy=self.boxes.copy(),
            mask=None if self.masks is None else self.masks.copy(),
            confidence=self.scores.copy(),
            class_id=self.label_ids.copy(),
            tracker_id=None if self.track_ids is None else self.track_ids.copy(),
            data=data,
        )

    def to_supervision_keypoints(self) -> supervision.KeyPoints:
        """The keypoints for supervision, which holds them apart from its detections."""
        import supervision

        if self.keypoints is None:
            raise ValueError(f"the model {self.model!r} gives no keypoints")
        scores = self.keypoints[..., 2].copy()
        columns: dict[str, Any] = {"confidence": scores}
        if "keypoint_confidence" in supervision.KeyPoints.__dataclass_fields__:  # In newer ones.
            columns = {
                "keypoint_confidence": scores,
                "detection_confidence": self.scores.copy(),
                "visible": scores >= self.details.keypoint_threshold,
            }
        return supervision.KeyPoints(
            xy=self.keypoints[..., :2].copy(),
            class_id=self.label_ids.copy(),
            data={"class_name": np.array(self.labels, dtype=str)},
            **columns,
        )

    def draw(self, image: ImageLike | None = None, *, bgr: bool = False) -> Image.Image:
        """A new picture of what was found, on `image` or on the one that was sent."""
        source = self._source if image is None else to_source(image, bgr)
        if source is None and self.picture is None:
            cure = "keep_image" if self.camera is None else "pictures"
            raise ValueError(f"the image was not kept; give it to draw, or set {cure}=True")
        return self._picture(source)

    def _picture(self, source: Source | None, longest_side: int | None = None) -> Image.Image:
        from boxcar._client.drawing import draw  # It needs Pillow, which is optional.

        return draw(source, self, longest_side)

    def _repr_png_(self) -> bytes | None:
        """A notebook shows this, or with None, the text."""
        if self._source is None and self.picture is None:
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
    details: Details = field(default_factory=Details)
    least_threshold: float = 0
    """The lowest threshold that a request may give."""
    first_label_is_class: bool = False
    """Whether label 0 is known to be a class like any other, even if it is named "background"."""


@dataclass(frozen=True, kw_only=True)
class CameraInfo:
    """A camera that the server reads."""

    name: str
    model: str
    connected: bool
    error: str | None = None
    """Why it is not connected."""


def _read_detail_columns(reply: Any) -> dict[str, Any]:
    found = reply.detections
    details = read_details(reply.details) if reply.HasField("details") else Details()
    columns: dict[str, Any] = {"details": details}
    if reply.masks == "rle":
        columns["rles"] = [Rle(size=list(one.mask.size), counts=one.mask.counts) for one in found]
    if reply.masks == "polygons":
        columns["polygons"] = [
            [np.array(list(piece.points), np.float32).reshape(-1, 2) for piece in one.polygons]
            for one in found
        ]
    if details.keypoints:
        points = [(point.x, point.y, point.score) for one in found for point in one.keypoints]
        columns["keypoints"] = np.array(points, np.float32).reshape(-1, details.keypoints, 3)
    if details.rotated_boxes:
        boxes = [list(one.rotated_box) for one in found]
        columns["rotated_boxes"] = np.array(boxes, np.float32).reshape(-1, 5)
    if reply.tracked:
        columns["track_ids"] = read_track_ids(reply)
    return columns


def read_detections(
    reply: Any, source: Source | None, index: int = 0, dropped: int = 0
) -> Detections:
    # protobuf makes an object for each access, and a slice of its lists is faster than a loop.
    found, timings = reply.detections[:], reply.timings
    corners = chain.from_iterable([one.box[:] for one in found])
    return Detections(
        boxes=np.fromiter(corners, np.float32).reshape(-1, 4),
        scores=np.array([one.score for one in found], np.float32),
        label_ids=np.array([one.label_id for one in found], np.int64),
        labels=[one.label for one in found],
        width=reply.width,
        height=reply.height,
        model=reply.model,
        timings={stage: getattr(timings, stage) for stage in _STAGES},
        model_version=reply.model_version,
        request_id=reply.request_id or None,
        index=index,
        dropped=dropped,
        _source=source,
        **_read_detail_columns(reply),
    )


def read_models(reply: Any) -> list[ModelInfo]:
    def read(model: Any) -> ModelInfo:
        values = {name: getattr(model, name) for name in model.DESCRIPTOR.fields_by_name}
        values["labels"] = list(model.labels)
        values["details"] = read_details(model.details)
        return ModelInfo(**values)

    return [read(model) for model in reply.models]


def read_cameras(reply: Any) -> list[CameraInfo]:
    return [
        CameraInfo(name=one.name, model=one.model, connected=one.connected, error=one.error or None)
        for one in reply.cameras
    ]
