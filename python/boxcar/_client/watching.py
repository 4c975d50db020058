"""What the two clients share of following a server's camera."""

import dataclasses
import logging
from collections import deque
from typing import Any

from boxcar._client import messages
from boxcar._client.errors import RequestError, error_of_reply
from boxcar._client.results import Detections, read_detections
from boxcar._client.retries import Attempts, Code

# gRPC's buffers would hold minutes of results for a slow caller, so they are read as they come.
# This many wait for it, which rides out a hiccup.
_MOST_WAITING = 4

_log = logging.getLogger("boxcar")


class Inbox:
    """The newest replies of one call, and then why it ended."""

    def __init__(self) -> None:
        self.replies: deque[Any] = deque(maxlen=_MOST_WAITING)
        self.failure: RequestError | None = None

    def has_news(self) -> bool:
        return bool(self.replies) or self.failure is not None

    def end(self, failure: RequestError | None = None) -> None:
        self.failure = failure or RequestError(Code.UNAVAILABLE, "the server ended the stream")

    def take(self) -> Any:
        """Once `has_news`: the oldest reply."""
        if not self.replies and self.failure is not None:
            raise self.failure
        return self.replies.popleft()


class Watcher:
    """Turns a camera's replies into results, over as many calls as it takes."""

    def __init__(
        self, camera: str | None, track: bool, pictures: bool, return_exceptions: bool
    ) -> None:
        if not isinstance(camera, str | None):
            raise TypeError(f"camera must be a name from cameras(), got {type(camera).__name__}")
        request = messages.WatchRequest(camera=camera, track=bool(track), pictures=bool(pictures))
        self.request: bytes = request.SerializeToString()
        self._return_exceptions = return_exceptions
        self._last: Detections | None = None
        self._fault: RequestError | None = None

    def result_of(self, reply: Any) -> Detections | RequestError | None:
        """None if there is nothing for the caller."""
        if reply.error_code or reply.error:
            known, self._fault = self._fault, error_of_reply(reply)
            if self._return_exceptions:
                return self._fault
            if known is None or known.message != reply.error:
                _log.warning("waiting for the camera %r: %s", reply.camera, reply.error)
            return None
        index = dropped = 0
        if self._last is not None:
            # A server that has restarted counts from 0 again.
            dropped = max(0, reply.frame - self._last.frame - 1)
            index = self._last.index + dropped + 1
        self._fault = None
        self._last = dataclasses.replace(
            read_detections(reply, None, index, dropped),
            camera=reply.camera,
            frame=reply.frame,
            time=reply.time,
            picture=reply.picture or None,
        )
        return self._last

    def timed_out(self, attempts: Attempts) -> RequestError:
        error = attempts.timed_out()
        if self._fault is None:
            return error
        return RequestError(error.code, f"{error.message}: {self._fault.message}")
