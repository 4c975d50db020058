"""Follows a server's camera, blocking."""

import sys
import threading
import time
from collections.abc import Generator
from typing import Any

import grpc

from boxcar._client.connection import Method
from boxcar._client.errors import RequestError
from boxcar._client.results import Detections
from boxcar._client.retries import Attempts, Patience
from boxcar._client.watching import Inbox, Watcher


class _Call:
    """One call of Watch, and the thread that reads it."""

    def __init__(self, method: Method, request: bytes) -> None:
        self._method = method
        self._inbox = Inbox()
        self._changed = threading.Condition()
        self._call = method(request)
        threading.Thread(target=self._read, name="boxcar", daemon=True).start()

    def _read(self) -> None:
        failure = None
        try:
            for reply in self._call:
                with self._changed:
                    self._inbox.replies.append(reply)
                    self._changed.notify()
        except grpc.RpcError as failed:
            failure = self._method.error_of(failed)
        finally:
            with self._changed:
                self._inbox.end(failure)
                self._changed.notify()

    def receive(self, timeout: float | None) -> Any:
        """A reply, or None if there is none in time."""
        with self._changed:
            has_news = self._changed.wait_for(self._inbox.has_news, timeout)
            return self._inbox.take() if has_news else None

    def cancel(self) -> None:
        if not sys.is_finalizing():  # Then the thread is frozen, perhaps with a lock in hand.
            self._call.cancel()


def watch(
    method: Method, patience: Patience, watcher: Watcher
) -> Generator[Detections | Exception, None, None]:
    attempts = Attempts(patience)
    while True:
        call = _Call(method, watcher.request)
        try:
            while (reply := call.receive(attempts.time_left())) is not None:
                attempts.renew_retries()
                if (result := watcher.result_of(reply)) is not None:
                    yield result
                    attempts = Attempts(patience)
        except RequestError as broken:
            time.sleep(attempts.pause_after_stream(broken))
        else:
            raise watcher.timed_out(attempts)
        finally:
            call.cancel()
