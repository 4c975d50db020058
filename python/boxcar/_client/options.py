"""The keywords that `detect` and `stream` share."""

from collections.abc import Iterable
from typing import Any, Literal, TypedDict

from boxcar._client import messages

_FIELDS = frozenset(messages.DetectRequest.DESCRIPTOR.fields_by_name)


class Options(TypedDict, total=False):
    """One that is named as a field of the proto's DetectRequest is sent in that field."""

    model: str | None
    """The model's name, if the server has several."""
    threshold: float | None
    """The score to beat, in place of the model's."""
    nms_threshold: float | None
    """Of two boxes of a class whose IoU is above this, from 0 to 1, only the better is kept."""
    labels: Iterable[str | int] | None
    """Keeps only these classes, by name or id."""
    max_detections: int | None
    """Keeps only the best few."""
    masks: Literal["rle", "polygons", "none"] | None
    """For a model that has masks: "rle", the default, "polygons", or "none" to skip the work."""
    tile: int | None
    """Detects in tiles of this many pixels a side, for a large image. 0 is no tiles."""
    tile_overlap: float | None
    """The share of a tile's side that the next one covers too, from 0 to 0.9."""
    priority: int | None
    """Its place in the model's queue, from 1 (first) to 9. The default is 5."""
    request_id: str | None
    """What the server's log knows the call by, in place of a random id."""
    traceparent: str | None
    """A W3C Trace Context header, whose ids the server logs."""
    bgr: bool
    """Whether an array or a tensor has blue first, as OpenCV's do."""
    keep_image: bool
    """Whether the result holds on to the image, to draw itself. The default for `detect` only."""


def request_without_image(options: Options) -> Any:
    known = Options.__annotations__
    if "track" in options:
        raise TypeError("track follows objects from frame to frame; give it to stream or video")
    if unknown := sorted(options.keys() - known.keys()):
        raise TypeError(f"unexpected keyword {unknown[0]!r}; the options are {', '.join(known)}")
    sent = {name: value for name, value in options.items() if name in _FIELDS}

    if (threshold := options.get("threshold")) is not None:
        sent["threshold"] = float(threshold)
    if (iou := options.get("nms_threshold")) is not None:
        if not 0 <= iou <= 1:
            raise ValueError(f"nms_threshold must be from 0 to 1, or None, got {iou}")
        sent["nms_threshold"] = float(iou)
    # To the server, no labels and a limit of 0 both mean everything.
    if (labels := options.get("labels")) is not None:
        sent["labels"] = [labels] if isinstance(labels, str) else list(map(str, labels))
        if not sent["labels"]:
            raise ValueError("labels is empty; give None to keep every class")
    if (most := options.get("max_detections")) is not None and most < 1:
        raise ValueError(f"max_detections must be 1 or more, or None, got {most}")
    if (priority := options.get("priority")) is not None and not 1 <= priority <= 9:
        raise ValueError(f"priority must be from 1 (first) to 9, or None, got {priority}")
    if (tile := options.get("tile")) is not None:
        if isinstance(tile, bool) or not hasattr(tile, "__index__") or not 0 <= tile < 2**31:
            raise ValueError(f"tile must be a side in pixels, such as 640, or 0, got {tile!r}")
        sent["tile"] = int(tile)
    if (overlap := options.get("tile_overlap")) is not None:
        if not 0 <= overlap <= 0.9:
            raise ValueError(f"tile_overlap must be from 0 to 0.9, or None, got {overlap}")
        sent["tile_overlap"] = float(overlap)
    if (masks := options.get("masks")) not in (None, "rle", "polygons", "none"):
        raise ValueError(f"masks must be 'rle', 'polygons', 'none' or None, got {masks!r}")
    return messages.DetectRequest(**sent)
