"""Draws labelled boxes, with Pillow."""

from __future__ import annotations

import colorsys
import io
from collections.abc import Sequence
from typing import NamedTuple

from boxcar._client.images import Pixels, Source, to_source

try:
    from PIL import Image, ImageDraw, ImageFont, ImageOps
except ImportError as error:
    raise ImportError("drawing needs Pillow: pip install pillow") from error

# Steps of the golden ratio around the hues keep neighbouring ids far apart.
_HUE_STEP = 0.618034


class LabelledBox(NamedTuple):
    corners: Sequence[float]
    score: float
    label_id: int
    label: str


def _colour(label_id: int) -> tuple[int, ...]:
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(label_id * _HUE_STEP % 1, 0.65, 1))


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


def draw(
    source: Source, size: tuple[int, int], boxes: Sequence[LabelledBox], longest_side: int | None
) -> Image.Image:
    """`boxes` are best first, in pixels of an image whose width and height are `size`."""
    picture = _open(source, size)
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    scales = [picture.width / size[0], picture.height / size[1]] * 2
    line = max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(6 * line)
    canvas = ImageDraw.Draw(picture)

    for box in reversed(boxes):  # The best goes on top.
        colour = _colour(box.label_id)
        x1, y1, x2, y2 = (at * scale for at, scale in zip(box.corners, scales, strict=True))
        canvas.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        text = f"{box.label} {box.score:.2f}"
        _, _, right, bottom = canvas.textbbox((line, 0), text, font=font)
        width, height = right + line, bottom + line
        x, y = max(0, min(x1, picture.width - width)), max(0, y1 - height)
        canvas.rectangle((x, y, x + width, y + height), fill=colour)
        canvas.text((x + line, y), text, fill="black", font=font)
    return picture
