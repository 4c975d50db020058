"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from typing import Literal, cast, overload

import grpc
from typing_extensions import Unpack

from boxcar._client.aio_calls import Stream, call
from boxcar._client.aio_sources import frames_of
from boxcar._client.aio_watch import watch
from boxcar._client.connection import Connection, Endpoint
from boxcar._client.frames import FrameMaker, check_stream
from boxcar._client.images import ImageLike
from boxcar._client.live_window import LiveWindow
from boxcar._client.metadata import trace_metadata
from boxcar._client.options import Options
from boxcar._client.results import (
    CameraInfo,
    Detections,
    ModelInfo,
    read_cameras,
    read_detections,
    read_models,
)
from boxcar._client.retries import Attempts, Patience
from boxcar._client.timing import Clock, Shot
from boxcar._client.tls import Tls
from boxcar._client.video import VideoLike, is_live, shots_of
from boxcar._client.watching import Watcher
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
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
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
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections | Exception, None]: ...

    def stream(
        self,
        images: Iterable[ImageLike] | AsyncIterable[ImageLike],
        *,
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections | Exception, None]:
        """Yields one result for each image, in order. See `Client.stream`."""
        check_stream(images, max_in_flight)
        clock = Clock(times, fps, live=latest_only)
        maker = FrameMaker(options, stream=True, latest_only=latest_only, track=track, clock=clock)
        return self._stream(images, maker, latest_only, max_in_flight, return_exceptions, options)

    def video(
        self,
        video: VideoLike,
        *,
        track: bool = False,
        every: int = 1,
        latest_only: bool | None = None,
        max_in_flight: int = 8,
        **options: Unpack[Options],
    ) -> AsyncGenerator[Detections, None]:
        """Yields one result for each frame of a video file or URL. See `Client.video`."""
        live = is_live(video) if latest_only is None else latest_only
        shots = shots_of(video, every, live)
        check_stream(shots, max_in_flight)
        maker = FrameMaker(options, stream=True, latest_only=live, track=track)
        results = self._stream(shots, maker, live, max_in_flight, False, options)
        return cast("AsyncGenerator[Detections, None]", results)

    def _stream(
        self,
        images: Iterable[ImageLike | Shot] | AsyncIterable[ImageLike],
        maker: FrameMaker,
        latest_only: bool,
        max_in_flight: int,
        return_exceptions: bool,
        options: Options,
    ) -> AsyncGenerator[Detections | Exception, None]:
        window = (LiveWindow if latest_only else Window)(max_in_flight)
        stream = Stream(self._connect, self._patience, window, trace_metadata(options))
        return stream.results(frames_of(images, maker, latest_only), return_exceptions)

    @overload
    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: Literal[False] = False,
    ) -> AsyncGenerator[Detections, None]: ...

    @overload
    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: bool,
    ) -> AsyncGenerator[Detections | Exception, None]: ...

    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: bool = False,
    ) -> AsyncGenerator[Detections | Exception, None]:
        """Yields the results of one of the server's cameras. See `Client.watch`."""
        watcher = Watcher(camera, track, pictures, return_exceptions)
        return watch(self._connect, self._patience, watcher)

    async def cameras(self) -> list[CameraInfo]:
        """The cameras that the server reads."""
        attempts = Attempts(self._patience)
        return read_cameras(await call(self._connect().list_cameras, lambda: b"", attempts))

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
