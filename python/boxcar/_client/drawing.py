"""Draws detections, with Pillow."""

from __future__ import annotations

import colorsys
import io
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from boxcar._client.details import Details, corners_of
from boxcar._client.images import Pixels, Source, to_source
from boxcar._client.track_ids import NO_TRACK

try:
    from PIL import Image, ImageDraw, ImageFont, ImageOps
except ImportError as error:
    raise ImportError("drawing needs Pillow: pip install pillow") from error

if TYPE_CHECKING:
    from boxcar._client.results import Detections

_MASK_OPACITY = 0.45
# Steps of the golden ratio around the hues keep neighbouring ids far apart.
_HUE_STEP = 0.618034


def _colour(label_id: int) -> tuple[int, ...]:
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(label_id * _HUE_STEP % 1, 0.65, 1))


def _track_id(found: Detections, i: int) -> int | None:
    if found.track_ids is None or found.track_ids[i] == NO_TRACK:
        return None
    return int(found.track_ids[i])


def _colour_of(found: Detections, i: int) -> tuple[int, ...]:
    """A tracked object has a colour of its own, and any other has its label's."""
    return _colour(_track_id(found, i) or int(found.label_ids[i]))


def _open(source: Source, size: tuple[int, int]) -> Image.Image:
    if not isinstance(source, Pixels):
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as stored:
            upright = ImageOps.exif_transpose(stored) or stored
            # The size is the only sign that a model has `exif_orientation: ignore`.
            return _open(to_source(upright if upright.size == size else stored, bgr=False), size)
    if (source.width, source.height) != size:
        raise ValueError(
            f"the boxes are for an image of {size[0]}x{size[1]}, "
            f"but this one is {source.width}x{source.height}"
        )
    array = source.as_array()
    return Image.fromarray(array[..., 0] if source.format == "GRAY" else array).convert("RGB")


def _with_masks(picture: Image.Image, found: Detections) -> Image.Image:
    """Tints each pixel once, by the best mask that has it. Only one is decoded at a time."""
    tints = picture.copy()
    for i in reversed(range(len(found))):
        mask = Image.fromarray(found.mask(i)).resize(picture.size, Image.Resampling.NEAREST)
        tints.paste(_colour_of(found, i), mask=mask)
    return Image.blend(picture, tints, _MASK_OPACITY)


def _draw_keypoints(
    canvas: ImageDraw.ImageDraw,
    keypoints: NDArray[Any],
    details: Details,
    colour: tuple[int, ...],
    line: int,
) -> None:
    """Limbs have the box's colour, and each keypoint one of its own."""
    shown = {
        k: (x, y)
        for k, (x, y, score) in enumerate(keypoints.tolist())
        if score >= details.keypoint_threshold
    }
    for start, end in details.skeleton:
        if start in shown and end in shown:
            canvas.line([shown[start], shown[end]], fill=colour, width=line)
    radius = line + 1
    for k, (x, y) in shown.items():
        canvas.ellipse((x - radius, y - radius, x + radius, y + radius), fill=_colour(k + 1))


def draw(source: Source | None, found: Detections, longest_side: int | None) -> Image.Image:
    """Without a source, it draws on the camera's picture, at whatever size that has."""
    if source is None:
        picture = Image.open(io.BytesIO(found.picture or b"")).convert("RGB")
    else:
        picture = _open(source, (found.width, found.height))
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    if found.rles or found.polygons:
        picture = _with_masks(picture, found)
    scales = [picture.width / found.width, picture.height / found.height]
    line = max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(6 * line)
    canvas = ImageDraw.Draw(picture)
    rotated = None if found.rotated_boxes is None else corners_of(found.rotated_boxes) * scales

    for i in reversed(range(len(found))):  # The best goes on top.
        colour = _colour_of(found, i)
        if rotated is None:
            x1, y1, x2, y2 = (found.boxes[i] * (scales * 2)).tolist()
            canvas.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        else:
            corners = [(x, y) for x, y in rotated[i].tolist()]
            canvas.line(corners + corners[:2], fill=colour, width=line, joint="curve")
            x1, y1 = min(corners, key=lambda corner: corner[::-1])
        if found.keypoints is not None:
            _draw_keypoints(canvas, found.keypoints[i] * [*scales, 1], found.details, colour, line)
        text = f"{found.labels[i]} {found.scores[i]:.2f}"
        if (track_id := _track_id(found, i)) is not None:
            text = f"#{track_id} {text}"
        _, _, right, bottom = canvas.textbbox((line, 0), text, font=font)
        width, height = right + line, bottom + line
        x, y = max(0, min(x1, picture.width - width)), max(0, y1 - height)
        canvas.rectangle((x, y, x + width, y + height), fill=colour)
        canvas.text((x + line, y), text, fill="black", font=font)
    return picture
