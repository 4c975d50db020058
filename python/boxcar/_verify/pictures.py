"""Puts images where the boxcar program can read them, and opens them as Python users do."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from boxcar._client.images import Pixels, array_of_pillow, to_source


def _each(images: Any) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike) and Path(images).is_dir():
        readable = {
            end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN
        }
        files = (file for file in sorted(Path(images).rglob("[!.]*")) if file.is_file())
        return [file for file in files if file.suffix.lower() in readable]
    alone = isinstance(images, str | bytes | bytearray | memoryview)
    if alone or not isinstance(images, Iterable) or getattr(images, "ndim", 4) < 4:
        return [images]
    return list(images)


def as_files(images: Any, scratch: Path) -> list[Path]:
    files = []
    for number, image in enumerate(_each(images)):
        source = to_source(image, bgr=False)
        files.append(source if isinstance(source, Path) else scratch / f"{number}.png")
        if isinstance(source, bytes):
            files[-1].write_bytes(source)
        elif isinstance(source, Pixels):
            pixels = source.as_array()
            Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(files[-1])
    if not files:
        raise ValueError("there are no images to compare on")
    return files


def open_picture(file: Path, turn: bool) -> Any:
    with Image.open(file) as image:
        upright = ImageOps.exif_transpose(image) or image if turn else image
        return Image.fromarray(array_of_pillow(upright)).convert("RGB")
