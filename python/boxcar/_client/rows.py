"""One detection of a result, and a choice of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from boxcar._client.masks import Rle, decode, fill_polygons
from boxcar._client.track_ids import NO_TRACK

if TYPE_CHECKING:
    from boxcar._client.results import Detections

# The members of Detections that have a row for each detection.
_COLUMNS = (
    "boxes",
    "scores",
    "label_ids",
    "labels",
    "rles",
    "polygons",
    "keypoints",
    "rotated_boxes",
    "track_ids",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detection:
    """One object. What the model does not give is None."""

    box: tuple[float, float, float, float]
    """x1, y1, x2, y2, in pixels of the upright original."""
    score: float
    label_id: int
    label: str
    rle: Rle | None = None
    """Its mask as it came, which pycocotools reads. `mask` decodes it."""
    polygons: list[NDArray[np.float32]] | None = None
    """In place of that, with `masks="polygons"`: outlines of [P, 2]."""
    keypoints: NDArray[np.float32] | None = None
    """[K, 3]: x, y and score."""
    rotated_box: tuple[float, float, float, float, float] | None = None
    """The centre's x and y, the width, the height and radians."""
    track_id: int | None = None
    """With `track`: its id, from 1, once its track is confirmed."""
    _image_size: tuple[int, int] = field(default=(0, 0))

    @cached_property
    def mask(self) -> NDArray[np.bool_] | None:
        """[H, W], made when it is first read."""
        if self.rle is not None:
            return decode(self.rle)
        if self.polygons is not None:
            return fill_polygons(self.polygons, *self._image_size)
        return None

    def __repr__(self) -> str:
        track = "" if self.track_id is None else f"#{self.track_id} "
        box = ", ".join(f"{edge:.0f}" for edge in self.box)
        return f"<Detection {track}{self.label} {self.score:.2f} at ({box})>"


def one_of(found: Detections, i: int) -> Detection:
    track_id = NO_TRACK if found.track_ids is None else int(found.track_ids[i])
    return Detection(
        box=tuple(found.boxes[i].tolist()),
        score=float(found.scores[i]),
        label_id=int(found.label_ids[i]),
        label=found.labels[i],
        rle=None if found.rles is None else found.rles[i],
        polygons=None if found.polygons is None else found.polygons[i],
        keypoints=None if found.keypoints is None else found.keypoints[i],
        rotated_box=None if found.rotated_boxes is None else tuple(found.rotated_boxes[i].tolist()),
        track_id=None if track_id == NO_TRACK else track_id,
        _image_size=(found.width, found.height),
    )


def some_of(found: Detections, indices: NDArray[np.intp]) -> Detections:
    columns: dict[str, Any] = {}
    for name in _COLUMNS:
        if isinstance(column := getattr(found, name), list):
            columns[name] = [column[i] for i in indices]
        elif column is not None:
            columns[name] = column[indices]
    return dataclasses.replace(found, **columns)


def indices_of(found: Detections, which: Any) -> NDArray[np.intp]:
    """The rows that a subscript means, as NumPy reads it. An index gives no dimensions."""
    if not isinstance(which, str | tuple | bool | None):
        indices = np.asarray(np.arange(len(found))[which])
        if indices.ndim <= 1:
            return indices
    raise TypeError(
        f"expected an index, a slice, indices or a flag for each detection, got {which!r}; "
        "to choose by label, use filter"
    )


def passing(
    found: Detections, labels: Iterable[str | int] | str | int | None, threshold: float | None
) -> NDArray[np.bool_]:
    kept = np.ones(len(found), np.bool_)
    if threshold is not None:
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1, or None, got {threshold}")
        kept &= found.scores > np.float32(threshold)
    if labels is not None:
        several = isinstance(labels, Iterable) and not isinstance(labels, str)
        wanted = list(cast("Iterable[object]", labels)) if several else [labels]
        for label in wanted:
            if not isinstance(label, str | int | np.integer):
                raise TypeError(
                    f"a label is a name or an id, got {label!r}; give a score as threshold="
                )
        names = {label for label in wanted if isinstance(label, str)}
        ids = [int(label) for label in wanted if isinstance(label, int | np.integer)]
        named = np.array([label in names for label in found.labels], np.bool_)
        kept &= named | np.isin(found.label_ids, ids)
    return kept
