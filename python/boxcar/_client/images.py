"""Turns the things that people call an image into a file's bytes or into 8-bit pixels."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray


class _Array(Protocol):
    def __array__(self) -> Any: ...


class _PillowImage(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


ImageLike: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | _Array | _PillowImage
)
"""A path, a file's bytes, a Pillow image, an array or a tensor."""

_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Pixels:
    """A copy, because a camera's driver may fill the same buffer with its next frame."""

    width: int
    height: int
    format: str
    data: bytes

    def as_array(self) -> NDArray[np.uint8]:
        """[height, width, channels], in RGB or grey."""
        array = np.frombuffer(self.data, np.uint8).reshape(self.height, self.width, -1)
        return array[..., ::-1] if self.format == "BGR" else array


Source: TypeAlias = Path | bytes | Pixels


def to_source(image: Any, bgr: bool) -> Source:
    if isinstance(image, str | os.PathLike):
        return Path(image).absolute()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if _is_instance(image, "PIL.Image", "Image"):
        return _from_array(array_of_pillow(image), bgr=False, channels_first=False)
    if _is_instance(image, "torch", "Tensor"):
        tensor = image.detach().cpu()
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return _from_array(array, bgr, channels_first=True)
    if hasattr(image, "__array__") or hasattr(image, "__array_interface__"):
        return _from_array(np.asarray(image), bgr, channels_first=False)
    raise TypeError(
        "expected a path, a file's bytes, a Pillow image, an array or a tensor, "
        f"got {type(image).__name__}"
    )


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Whoever holds an object of a library has imported it, so we need not.

    A module that another thread is still importing is listed before it has its classes.
    """
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def array_of_pillow(image: Any) -> NDArray[Any]:
    if image.mode.startswith("I;16"):  # Scaled, as the server does. Pillow would clip it.
        return np.asarray(np.asarray(image) >> 8, np.uint8)
    if image.mode in ("I", "F"):
        raise ValueError(
            f"a Pillow image of mode {image.mode} has no fixed range; scale it to 8 bits first"
        )
    return np.asarray(image if image.mode in ("RGB", "L") else image.convert("RGB"))


def _from_array(array: NDArray[Any], bgr: bool, channels_first: bool) -> Source:
    if array.ndim == 1 and array.dtype == np.uint8:  # From cv2.imencode or torchvision's read_file.
        return array.tobytes()
    array = _as_bytes(_channels_last(array, channels_first)[..., :3])
    height, width, channels = array.shape
    order = "GRAY" if channels == 1 else "BGR" if bgr else "RGB"
    return Pixels(width, height, order, array.tobytes())


def _channels_last(array: NDArray[Any], prefer_first: bool) -> NDArray[Any]:
    if array.ndim == 2 and array.size:
        return array[..., None]
    if array.ndim == 3 and array.size:
        first, last = array.shape[0] in _CHANNELS, array.shape[2] in _CHANNELS
        if first and (prefer_first or not last):
            return array.transpose(1, 2, 0)
        if last:
            return array
    raise ValueError(
        "expected one image, as [height, width], [height, width, channels] or [channels, height, "
        f"width] with 1, 3 or 4 channels, got the shape {list(array.shape)}"
    )


def _as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind != "f":
        raise ValueError(f"expected pixels of uint8, or floats from 0 to 1, got {array.dtype}")
    scaled: NDArray[Any] = np.rint(array.astype(np.float32) * 255)
    if not (scaled.min() >= 0 and scaled.max() <= 255):
        raise ValueError(
            f"expected floats from 0 to 1, got {array.min():.4g} to {array.max():.4g}; "
            "send the image as it was before normalising, which the server does"
        )
    return scaled.astype(np.uint8)
