"""Makes requests from images."""

import itertools
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from boxcar._client import messages
from boxcar._client.images import ImageLike, Pixels, Source, to_source
from boxcar._client.options import Options, request_without_image
from boxcar._client.png import encode_png
from boxcar._client.timing import ASSUMED_FPS, Clock, Shot

# The server's default --max-image-bytes, which the pixels of a 24-megapixel photo exceed.
_MOST_RAW_BYTES = 64 << 20


class SplitRequest(NamedTuple):
    """A request without its file's bytes or its pixels, and those. It saves copying them."""

    message: bytes
    image: bytes


Request: TypeAlias = bytes | SplitRequest


def _untracked(message: bytes) -> bytes:
    request = messages.DetectRequest.FromString(message)
    request.ClearField("track")
    request.ClearField("time")
    return bytes(request.SerializeToString())


@dataclass(frozen=True)
class Frame:
    request: Request
    source: Source | None
    """What its result will be drawn on."""
    index: int
    made_at: float
    number: int = 0
    """Its place in its video, where `index` counts only the frames that are taken."""
    time: float | None = None
    track: bool = False

    def lone_request(self) -> Request:
        """For Detect, which does not track."""
        if not self.track:
            return self.request
        if isinstance(self.request, SplitRequest):
            return SplitRequest(_untracked(self.request.message), self.request.image)
        return _untracked(self.request)


class FrameMaker:
    """Holds the options of one call of `detect` or `stream`. `split` makes `SplitRequest`s."""

    def __init__(
        self,
        options: Options,
        *,
        stream: bool,
        latest_only: bool = False,
        track: bool = False,
        clock: Clock | None = None,
        split: bool = False,
    ) -> None:
        self._split = split
        self._clock = clock or Clock()
        self._indices = itertools.count()
        self._bgr = options.get("bgr", False)
        self._keep_image = options.get("keep_image", not stream)
        self._options = request_without_image(options)
        self._options.latest_only = bool(latest_only)
        self._options.track = bool(track)

    def make(self, image: ImageLike | Shot) -> Frame:
        index = next(self._indices)  # An image that fails has one too.
        seconds: float | None
        if isinstance(image, Shot):
            source, number, seconds = to_source(image.image, bgr=False), image.frame, image.time
        else:
            number, seconds = index, self._clock.time_of(index)
            source = to_source(image, self._bgr)
        request = messages.DetectRequest()
        request.CopyFrom(self._options)
        if request.track:
            request.time = index / ASSUMED_FPS if seconds is None else seconds
        if not isinstance(source, Pixels):
            data = source.read_bytes() if isinstance(source, Path) else source
        elif len(source.data) > _MOST_RAW_BYTES and not self._split:
            data = encode_png(source.as_array())
        else:
            data = source.data
            request.pixels.width = source.width
            request.pixels.height = source.height
            order = messages.PixelFormat.values_by_name[f"PIXEL_FORMAT_{source.format}"]
            request.pixels.format = order.number
        kept = source if self._keep_image or isinstance(source, Path) else None
        sent = self._serialise(request, data)
        return Frame(sent, kept, index, time.monotonic(), number, seconds, request.track)

    def _serialise(self, request: Any, image: bytes) -> Request:
        if self._split:
            return SplitRequest(request.SerializeToString(), image)
        if request.HasField("pixels"):
            request.pixels.data = image
        else:
            request.image = image
        return bytes(request.SerializeToString())

    def try_make(self, image: ImageLike | Shot) -> Frame | Exception:
        """For a stream, where an image that cannot be sent fails in its turn."""
        try:
            return self.make(image)
        except (OSError, TypeError, ValueError) as error:
            return error


def check_stream(images: object, max_in_flight: int) -> None:
    # These would pass for sequences of letters, numbers or rows.
    one_array = getattr(images, "ndim", None) in (2, 3)
    if one_array or isinstance(images, str | bytes | bytearray | os.PathLike):
        raise TypeError(
            "stream takes an iterable of images; for one image, use detect, and for a video, video"
        )
    if max_in_flight < 1:
        raise ValueError(f"max_in_flight must be 1 or more, got {max_in_flight}")
