"""The frames of a stream that have no result yet."""

from collections import deque

from boxcar._client.frames import Frame

# Time for a source to finish the read that it is in, so that its owner can then release it.
SOURCE_GRACE = 1.0


class Window:
    """A stream's state, for both clients. Each brings its own way to lock and to wait.

    An exception among the frames stands for an image that could not be sent.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._frames: deque[Frame | Exception] = deque()
        self._sent = 0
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
        return self._ended or any(isinstance(f, Frame) for f in list(self._frames)[self._sent :])

    def next_request(self) -> bytes | None:
        """Once `can_send`: a request that the current call has not had, or None at the end."""
        while self._sent < len(self._frames):
            frame = self._frames[self._sent]
            self._sent += 1
            if isinstance(frame, Frame):
                return frame.request
        return None

    def rewind(self) -> None:
        """A new call starts from the oldest frame."""
        self._sent = 0

    def has_oldest(self) -> bool:
        return self._ended or bool(self._frames)

    def oldest(self) -> Frame | Exception | None:
        """Once `has_oldest`: the frame whose result is due, or None at the end."""
        if self._frames:
            return self._frames[0]
        if self._failure is not None:
            raise self._failure
        return None

    def drop_oldest(self) -> None:
        self._frames.popleft()
        self._sent = max(0, self._sent - 1)
