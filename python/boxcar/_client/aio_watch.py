"""Follows a server's camera, for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any

import grpc

from boxcar._client.connection import Connection, Method
from boxcar._client.errors import RequestError
from boxcar._client.results import Detections
from boxcar._client.retries import Attempts, Patience
from boxcar._client.watching import Inbox, Watcher


class _Call:
    """One call of Watch, and the task that reads it."""

    def __init__(self, method: Method, request: bytes) -> None:
        self._method = method
        self._inbox = Inbox()
        self._changed = asyncio.Event()
        self._call = method(request)
        self._reader = asyncio.create_task(self._read())

    async def _read(self) -> None:
        failure = None
        try:
            async for reply in self._call:
                self._inbox.replies.append(reply)
                self._changed.set()
        except grpc.RpcError as failed:
            failure = self._method.error_of(failed)
        finally:
            self._inbox.end(failure)
            self._changed.set()

    async def receive(self, timeout: float | None) -> Any:
        """A reply, or None if there is none in time."""
        if not self._inbox.has_news():
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), timeout)
            except asyncio.TimeoutError:
                return None
        return self._inbox.take()

    def cancel(self) -> None:
        self._reader.cancel()
        self._call.cancel()


async def watch(
    connect: Callable[[], Connection], patience: Patience, watcher: Watcher
) -> AsyncGenerator[Detections | Exception, None]:
    attempts = Attempts(patience)
    while True:
        call = _Call(connect().watch, watcher.request)
        try:
            while (reply := await call.receive(attempts.time_left())) is not None:
                attempts.renew_retries()
                if (result := watcher.result_of(reply)) is not None:
                    yield result
                    attempts = Attempts(patience)
        except RequestError as broken:
            await asyncio.sleep(attempts.pause_after_stream(broken))
        else:
            raise watcher.timed_out(attempts)
        finally:
            call.cancel()
