"""When to try again, for both clients."""

import random
import time
from dataclasses import dataclass

import grpc

from boxcar._client.errors import RequestError, trailers_of

Code = grpc.StatusCode

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0

# How a stream ends when its server stops, its connection drops or a proxy resets it. A fault in
# one frame never ends a stream, so none of these is the server's verdict on a frame.
_BROKEN_STREAM = {
    Code.UNAVAILABLE,
    Code.CANCELLED,
    Code.ABORTED,
    Code.DEADLINE_EXCEEDED,
    Code.INTERNAL,
    Code.UNKNOWN,
}
_ABOUT_STREAM = {
    Code.UNAVAILABLE,
    Code.DEADLINE_EXCEEDED,
    Code.UNAUTHENTICATED,
    Code.PERMISSION_DENIED,
}


@dataclass(frozen=True)
class Patience:
    """A client's limits on one result."""

    retries: int
    timeout: float | None

    def __post_init__(self) -> None:
        if self.retries < 0:
            raise ValueError(f"retries must be 0 or more, got {self.retries}")
        if self.timeout is not None and not 0 < self.timeout < 1e9:
            raise ValueError(f"timeout must be a number of seconds or None, got {self.timeout}")


class Attempts:
    """The tries at one result. A `pause_` method gives the seconds until the next, or raises."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._start = time.monotonic()
        self._failures = 0
        self._was_idle = False

    def time_left(self) -> float | None:
        if self._patience.timeout is None:
            return None
        return max(0.0, self._start + self._patience.timeout - time.monotonic())

    def renew_retries(self) -> None:
        """The server has answered, though not yet with the result."""
        self._failures = 0

    def timed_out(self) -> RequestError:
        return RequestError(Code.DEADLINE_EXCEEDED, f"no answer in {self._patience.timeout} s")

    def pause_after_call(self, call: grpc.RpcError, error: RequestError) -> float:
        busy = error.code == Code.RESOURCE_EXHAUSTED and not _is_too_large(call)
        return self._pause(error, busy or error.code == Code.UNAVAILABLE)

    def pause_after_stream(self, error: RequestError) -> float:
        # A quiet source is no fault. Twice for one result is, such as a frame too slow to arrive.
        if _is_idle(error) and not self._was_idle:
            self._was_idle = True
            return 0
        return self._pause(error, error.code in _BROKEN_STREAM)

    def _pause(self, error: RequestError, may_pass: bool) -> float:
        pause: float = min(_FIRST_PAUSE * 2 ** min(self._failures, 16), _LONGEST_PAUSE)
        # Clients that lost one server together should not all come back together.
        pause *= random.SystemRandom().uniform(0.8, 1.2)
        left = self.time_left()
        spent = self._failures >= self._patience.retries or (left is not None and left <= pause)
        if spent or not may_pass:
            raise error from None
        self._failures += 1
        return pause


def _is_too_large(call: grpc.RpcError) -> bool:
    """Boxcar says so in a trailer. gRPC, which refuses the very largest first, says it in words."""
    marked = trailers_of(call).get("grpc-retry-pushback-ms", "").startswith("-")
    return marked or "larger than max" in (call.details() or "")


def _is_idle(error: RequestError) -> bool:
    """Only its words tell this from the UNAVAILABLE of a server that is stopping."""
    return error.code == Code.UNAVAILABLE and "--idle-timeout" in error.message


def needs_own_call(error: RequestError) -> bool:
    """Whether a stream's oldest frame should go through Detect.

    A stream does not tell a full queue from an image that is too large, nor which frame was too
    large when gRPC ends it. And if a write meets the stream's end, grpc.aio puts a status of its
    own in place of the server's. Detect has none of these faults.
    """
    status_is_lost = (error.code, error.message) == (Code.INTERNAL, "Internal error from Core")
    return status_is_lost or bool(error.code == Code.RESOURCE_EXHAUSTED)


def is_about_frame(error: RequestError) -> bool:
    """Whether the frames after the one that got this error stand a chance."""
    return error.code not in _ABOUT_STREAM
