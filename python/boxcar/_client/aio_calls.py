"""asyncio calls and streams that outlast a server's restart."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Any

import grpc

from boxcar._client.connection import Connection, Method
from boxcar._client.errors import RequestError, error_of_reply
from boxcar._client.frames import Frame, Request
from boxcar._client.metadata import Metadata
from boxcar._client.results import Detections
from boxcar._client.retries import Attempts, Code, Patience, is_about_frame, needs_own_call
from boxcar._client.window import Window


async def call(
    method: Method, request: Callable[[], Request], attempts: Attempts, metadata: Metadata = ()
) -> Any:
    """Each try asks for its request, since a live stream has a newer one by then."""
    while True:
        try:
            return await method(request(), metadata=metadata, timeout=attempts.time_left())
        except grpc.RpcError as failed:
            await asyncio.sleep(attempts.pause_after_call(failed, method.error_of(failed)))


class Stream:
    """Three tasks share the window: one fills it, one sends, and the caller's receives."""

    def __init__(
        self,
        connect: Callable[[], Connection],
        patience: Patience,
        window: Window,
        metadata: Metadata,
    ) -> None:
        self._connect = connect
        self._patience = patience
        self._window = window
        self._metadata = metadata
        self._changed = asyncio.Event()
        self._call: Any = None
        self._sender: asyncio.Task[None] | None = None

    async def results(
        self, frames: AsyncGenerator[Frame | Exception, None], return_exceptions: bool
    ) -> AsyncGenerator[Detections | Exception, None]:
        filler = asyncio.create_task(self._fill(frames))
        try:
            while (frame := await self._oldest()) is not None:
                outcome = await self._answer() if isinstance(frame, Frame) else frame
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                result = self._window.settle(outcome)
                self._changed.set()
                yield result
        finally:
            self._end_call()
            filler.cancel()
            await asyncio.wait([filler])

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _fill(self, frames: AsyncGenerator[Frame | Exception, None]) -> None:
        try:
            async with contextlib.aclosing(frames):
                async for frame in frames:
                    self._window.add(frame)
                    self._changed.set()
                    await self._until(self._window.has_room)
            self._window.end()
        except (Exception, asyncio.CancelledError) as error:
            self._window.end(error)
        self._changed.set()

    async def _send(self, call: Any) -> None:
        # What stops a write stops the next read too, which reports it.
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            while True:
                await self._until(self._window.can_send)
                if (request := self._window.next_request()) is None:
                    break
                await call.write(request)
            await call.done_writing()

    async def _oldest(self) -> Frame | Exception | None:
        self._window.resume()
        await self._until(self._window.has_oldest)
        return self._window.oldest()

    async def _answer(self) -> Any:
        """Returns a reply or an error for the oldest frame. Raises one that ends the stream."""
        attempts = Attempts(self._patience)
        while True:
            try:
                reply = await self._receive(attempts)
            except RequestError as broken:
                error = broken
                self._end_call()
            else:
                if self._window.pass_over(reply):
                    self._changed.set()
                    continue
                if not reply.error_code:
                    return reply
                error = error_of_reply(reply)
                if not is_about_frame(error):
                    self._end_call()
                elif not needs_own_call(error):
                    return error
            if needs_own_call(error):
                return await self._answer_alone(attempts)
            await asyncio.sleep(attempts.pause_after_stream(error))

    async def _answer_alone(self, attempts: Attempts) -> Any:
        if self._window.live:  # It skips to its newest frame, past the replies that are due.
            self._end_call()
        try:
            return await call(
                self._connect().detect, self._window.lone_request, attempts, self._metadata
            )
        except RequestError as error:
            if is_about_frame(error):
                return error
            raise

    async def _receive(self, attempts: Attempts) -> Any:
        connection = self._connect()
        if self._call is None:
            self._call = connection.detect_stream(metadata=self._metadata)
            self._sender = asyncio.create_task(self._send(self._call))
        try:
            reply = await asyncio.wait_for(self._call.read(), attempts.time_left())
        except asyncio.TimeoutError:
            raise attempts.timed_out() from None
        except grpc.RpcError as failed:
            raise connection.detect_stream.error_of(failed) from None
        if reply is grpc.aio.EOF:
            raise RequestError(Code.UNAVAILABLE, "the server ended the stream early")
        return reply

    def _end_call(self) -> None:
        if self._sender is not None:
            self._sender.cancel()
            self._call.cancel()
        self._call = self._sender = None
        self._window.rewind()
