"""When a stream's frames were taken, which the server's tracker goes by."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from boxcar._client.images import ImageLike

# For tracking frames whose times nobody knows. When they are sent says nothing of a recording.
ASSUMED_FPS = 30


@dataclass(frozen=True)
class Shot:
    """An image that knows its place in a video."""

    image: ImageLike
    frame: int
    time: float


class Clock:
    """Gives each of a stream's images its seconds, if they are known."""

    def __init__(
        self, times: Iterable[float] | None = None, fps: float | None = None, live: bool = False
    ) -> None:
        if times is not None and fps is not None:
            raise ValueError("give times or fps, and not both")
        if fps is not None and not 0 < fps < math.inf:
            raise ValueError(f"fps must be a number of frames a second, or None, got {fps}")
        if not isinstance(times, Iterable | None):
            raise TypeError(f"times must be an iterable of seconds, got {type(times).__name__}")
        self._times = None if times is None else iter(times)
        self._fps = fps
        self._live = live
        self._start: float | None = None

    def time_of(self, index: int) -> float | None:
        """To be asked once for each image, as it is taken."""
        if self._times is not None:
            if (seconds := next(self._times, None)) is None:
                raise ValueError(f"times has none for image {index}; give one for each image")
            if not math.isfinite(seconds):
                raise ValueError(f"the time of image {index} must be seconds, got {seconds}")
            return float(seconds)
        if self._fps is not None:
            return index / self._fps
        if not self._live:
            return None
        now = time.monotonic()
        if self._start is None:
            self._start = now
        return now - self._start
