"""The frames of a stream that have no result yet."""

import dataclasses
from collections import deque
from typing import Any

from boxcar._client.frames import Frame, Request
from boxcar._client.results import Detections, read_detections
from boxcar._client.track_ids import TrackIds

# Time for a source to finish the read that it is in, so that its owner can then release it.
SOURCE_GRACE = 1.0


class Window:
    """A stream's state, for both clients. Each brings its own way to lock and to wait.

    An exception among the frames stands for an image that could not be sent.
    """

    live = False

    def __init__(self, size: int) -> None:
        self._size = size
        self._frames: deque[Frame | Exception] = deque()
        self._sent = 0
        self._accounted = 0  # The images that the caller has a result for, or knows are dropped.
        self._track_ids = TrackIds()
        self._ended = False
        self._failure: BaseException | None = None

    def has_room(self) -> bool:
        return len(self._frames) < self._size

    def add(self, frame: Frame | Exception) -> None:
        self._frames.append(frame)

    def end(self, failure: BaseException | None = None) -> None:
        """The source has no more, or has raised `failure`."""
        self._ended = True
        self._failure = failure

    def can_send(self) -> bool:
        return self._ended or self._has_unsent()

    def _has_unsent(self) -> bool:
        return any(isinstance(frame, Frame) for frame in list(self._frames)[self._sent :])

    def next_request(self) -> Request | None:
        """Once `can_send`: a request that the current call has not had, or None at the end."""
        while self._sent < len(self._frames):
            frame = self._frames[self._sent]
            self._sent += 1
            if isinstance(frame, Frame):
                return frame.request
        return None

    def lone_request(self) -> Request:
        """What to send through Detect, for the result that is due."""
        return self._answered().lone_request()

    def rewind(self) -> None:
        """A new call starts from the oldest frame."""
        self._sent = 0
        self._track_ids.start_call()

    def resume(self) -> None:
        """The caller is back for another result."""

    def has_oldest(self) -> bool:
        return self._ended or bool(self._frames)

    def oldest(self) -> Frame | Exception | None:
        """Once `has_oldest`: the frame whose result is due, or None at the end."""
        if self._frames:
            return self._frames[0]
        if self._failure is not None:
            raise self._failure
        return None

    def pass_over(self, reply: Any) -> bool:
        """Drops the oldest frame, if its reply should give way to a newer frame's."""
        return False

    def settle(self, outcome: Any) -> Detections | Exception:
        """Drops the oldest frame, and makes its result from its reply or its exception."""
        result: Detections | Exception = outcome
        if not isinstance(outcome, Exception):
            frame = self._answered()
            dropped = frame.index - self._accounted
            result = dataclasses.replace(
                read_detections(outcome, frame.source, frame.index, dropped),
                frame=frame.number,
                time=frame.time,
                track_ids=self._track_ids.read(outcome) if frame.track else None,
            )
            self._accounted += dropped
        self._accounted += 1
        self._drop_oldest()
        return result

    def _answered(self) -> Frame:
        frame = self._frames[0]
        assert isinstance(frame, Frame)
        return frame

    def _drop_oldest(self) -> None:
        self._frames.popleft()
        self._sent = max(0, self._sent - 1)
