"""A result as JSON's values, and as a data frame."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxcar._client.rows import Detection

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]

    from boxcar._client.results import Detections


def _numbers(values: Any) -> Any:
    """With the fewest digits that give the same float32."""
    if np.ndim(values):
        return [_numbers(value) for value in values]
    return float(str(np.float32(values))) if math.isfinite(values) else None


def _record(one: Detection) -> dict[str, Any]:
    record = {"box": _numbers(one.box), "score": _numbers(one.score)}
    record |= {"label_id": one.label_id, "label": one.label}
    if one.rle is not None:
        record["mask"] = {"size": list(one.rle["size"]), "counts": one.rle["counts"]}
    if one.polygons is not None:
        record["polygons"] = [_numbers(piece.ravel()) for piece in one.polygons]
    if one.keypoints is not None:
        record["keypoints"] = _numbers(one.keypoints)
    if one.rotated_box is not None:
        record["rotated_box"] = _numbers(one.rotated_box)
    if one.track_id is not None:
        record["track_id"] = one.track_id
    return record


def _place(found: Detections) -> dict[str, Any]:
    return {} if found.time is None else {"frame": found.frame, "time": found.time}


def as_dict(found: Detections) -> dict[str, Any]:
    source = str(found._source) if isinstance(found._source, Path) else found.camera or ""
    return {
        "source": source,
        **_place(found),
        "width": found.width,
        "height": found.height,
        "detections": [_record(one) for one in found],
    }


def as_data_frame(found: Detections) -> pandas.DataFrame:
    """An empty one has the same columns and types, so that any of them can be concatenated."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("a data frame needs pandas: pip install pandas") from error

    columns: dict[str, Any] = dict(zip(("x1", "y1", "x2", "y2"), found.boxes.T, strict=True))
    columns |= {"score": found.scores, "label_id": found.label_ids}
    columns["label"] = pandas.Series(found.labels, dtype=str)
    optional = {
        "mask": found.rles,
        "polygons": found.polygons,
        "keypoints": found.keypoints,
        "rotated_box": found.rotated_boxes,
        "track_id": found.track_ids,
    }
    keys = [key for key, column in optional.items() if column is not None]
    records = [_record(one) for one in found] if keys else []
    for key in keys:
        kind = "Int64" if key == "track_id" else object
        columns[key] = pandas.Series([record.get(key) for record in records], dtype=kind)
    for key, value in _place(found).items():
        columns[key] = np.full(len(found), value)
    return pandas.DataFrame(columns, copy=True)
