"""A stream's track ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_TRACK = -1


def read_track_ids(reply: Any) -> NDArray[np.int64]:
    return np.array([one.track_id or NO_TRACK for one in reply.detections], np.int64)


class TrackIds:
    """The server counts from 1 in each call. This counts on, so no id ever names two objects."""

    def __init__(self) -> None:
        self._highest = 0
        self._offset = 0

    def start_call(self) -> None:
        self._offset = self._highest

    def read(self, reply: Any) -> NDArray[np.int64]:
        ids = read_track_ids(reply)
        ids[ids != NO_TRACK] += self._offset
        self._highest = int(ids.max(initial=self._highest))
        return ids
