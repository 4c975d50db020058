"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from typing import Literal, overload

import grpc
from typing_extensions import Unpack

from boxcar._client.aio_calls import Stream, call
from boxcar._client.aio_sources import frames_of
from boxcar._client.connection import Connection, Endpoint
from boxcar._client.frames import FrameMaker, check_stream
from boxcar._client.images import ImageLike
from boxcar._client.live_window import LiveWindow
from boxcar._client.metadata import trace_metadata
from boxcar._client.options import Options
from boxcar._client.results import Detections, ModelInfo, read_detections, read_models
from boxcar._client.retries import Attempts, Patience
from boxcar._client.tls import Tls
from boxcar._client.window import Window


class AsyncClient:
    """`Client` for asyncio, with the same arguments. The tasks of one event loop may share one."""

    def __init__(
        self,
        address: str = "localhost:8001",
        *,
        timeout: float | None = None,
        retries: int = 8,
        credentials: grpc.ChannelCredentials | None = None,
        tls: Tls | bool | None = None,
        api_key: str | None = None,
    ) -> None:
        self._endpoint = Endpoint(address, credentials, tls, api_key)
        self._patience = Patience(retries, timeout)
        self._connection: Connection | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    def _connect(self) -> Connection:
        """A channel belongs to one loop, and a client may be made before its loop is."""
        if self._closed:
            raise ValueError("the client is closed")
        loop = asyncio.get_running_loop()
        if self._connection is None or self._loop is not loop:
            self._connection = Connection(grpc.aio, self._endpoint)
            self._loop = loop
        return self._connection

    async def detect(self, image: ImageLike, **options: Unpack[Options]) -> Detections:
        """Finds the objects in one image. See `Client.detect`."""
        maker = FrameMaker(options, stream=False)
        frame = await asyncio.to_thread(maker.make, image)
        metadata = trace_metadata(options)
        attempts = Attempts(self._patience)
        reply = await call(self._connect().detect, lambda: frame.request, attempts, metadata)
        return read_detections(reply, frame.source)

    @overload
    def stream(
        self,
        images: Iterable[ImageLike] | AsyncIterable[ImageLike],
        *,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: Literal[False] = False,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections, None]: ...

    @overload
    def stream(
        self,
        images: Iterable[ImageLike] | AsyncIterable[ImageLike],
        *,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections | Exception, None]: ...

    def stream(
        self,
        images: Iterable[ImageLike] | AsyncIterable[ImageLike],
        *,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections | Exception, None]:
        """Yields one result for each image, in order. See `Client.stream`."""
        check_stream(images, max_in_flight)
        maker = FrameMaker(options, stream=True, latest_only=latest_only)
        window = (LiveWindow if latest_only else Window)(max_in_flight)
        stream = Stream(self._connect, self._patience, window, trace_metadata(options))
        return stream.results(frames_of(images, maker, latest_only), return_exceptions)

    async def list_models(self) -> list[ModelInfo]:
        """The models that the server has."""
        attempts = Attempts(self._patience)
        return read_models(await call(self._connect().list_models, lambda: b"", attempts))

    async def close(self) -> None:
        """Closes the connection, and cancels the calls that are on it."""
        self._closed = True
        if self._connection is not None and self._loop is asyncio.get_running_loop():
            await self._connection.channel.close()
        self._connection = None

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
