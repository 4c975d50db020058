"""The frames of a `latest_only` stream: those that are sent, and the newest."""

import math
import time
from collections import deque
from typing import Any

from boxcar._client.frames import Frame, Request
from boxcar._client.results import Detections
from boxcar._client.window import Window

# A caller that is back within this many seconds is keeping up, however quick the server is.
_SHORT_ABSENCE = 0.1


class LiveWindow(Window):
    """Frames could grow old in three places.

    In the client, a new frame replaces the one that is unsent. On the network, whose buffers take
    many frames at once, they are sent no faster than they have been crossing it. Behind a slow
    caller, results that waited for it are passed over.

    An exception never replaces a frame, since the caller may be waiting for a reply.
    """

    live = True

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._sent_at: deque[float] = deque()
        self._gap = math.inf  # Between sends. Until one is timed, a frame waits for the last reply.
        self._quickest_trip = math.inf
        self._left_at = -math.inf
        self._absence = math.inf
        self._stale_before = -math.inf

    def has_room(self) -> bool:
        return True

    def add(self, frame: Frame | Exception) -> None:
        while len(self._frames) > self._sent and (
            isinstance(frame, Frame) or isinstance(self._frames[-1], Exception)
        ):
            self._frames.pop()
        super().add(frame)

    def can_send(self) -> bool:
        if not self._has_unsent():
            return self._ended
        # No timer is needed: the next frame or the next reply asks again.
        return not self._sent_at or (
            len(self._sent_at) < self._size and time.monotonic() - self._sent_at[-1] >= self._gap
        )

    def next_request(self) -> Request | None:
        if (request := super().next_request()) is not None:
            self._sent_at.append(time.monotonic())
        return request

    def lone_request(self) -> Request:
        self.rewind()
        self.next_request()
        return super().lone_request()

    def rewind(self) -> None:
        """A new call starts from the newest frame."""
        while self._has_newer():
            self._frames.popleft()
        self._sent_at.clear()
        self._gap = math.inf
        super().rewind()

    def resume(self) -> None:
        now = time.monotonic()
        trip = self._quickest_trip if self._quickest_trip < math.inf else 0
        self._absence = now - self._left_at
        if self._absence > (allowed := max(trip, _SHORT_ABSENCE)):
            self._stale_before = now - allowed

    def oldest(self) -> Frame | Exception | None:
        if isinstance(oldest := super().oldest(), Exception):
            self._sent = max(self._sent, 1)  # The caller has it now, so nothing may replace it.
        return oldest

    def pass_over(self, reply: Any) -> bool:
        stale = not reply.error_code and self._answered().made_at < self._stale_before
        if passed := (reply.dropped or stale) and self._has_newer():
            self._drop_oldest()
        return passed

    def settle(self, outcome: Any) -> Detections | Exception:
        self._left_at = time.monotonic()
        if not isinstance(outcome, Exception):
            trip = self._left_at - self._sent_at[0]
            self._quickest_trip = min(self._quickest_trip, trip)
            self._gap = max(
                trip - outcome.timings.total_ms / 1000,  # It grows with any queue on the way.
                trip / self._size,  # A window spent early leaves the server an old frame to take.
                self._absence,  # Quicker results would queue for the caller.
            )
        return super().settle(outcome)

    def _has_newer(self) -> bool:
        return any(isinstance(frame, Frame) for frame in list(self._frames)[1:])

    def _drop_oldest(self) -> None:
        if isinstance(self._frames[0], Frame):
            self._sent_at.popleft()
        super()._drop_oldest()
