"""The blocking client."""

from __future__ import annotations

from collections.abc import Generator
from typing import Literal, overload

import grpc

from boxcar._client.blocking_calls import call
from boxcar._client.blocking_methods import BlockingMethods
from boxcar._client.blocking_watch import watch
from boxcar._client.connection import Connection, Endpoint
from boxcar._client.results import (
    CameraInfo,
    Detections,
    ModelInfo,
    read_cameras,
    read_models,
)
from boxcar._client.retries import Attempts, Patience
from boxcar._client.tls import Tls
from boxcar._client.watching import Watcher


class Client(BlockingMethods):
    """A connection to a Boxcar server's gRPC port. Threads may share one.

    Args:
        address: `HOST:PORT`.
        timeout: The most seconds to wait for one result, retries included.
        retries: How often to try again for one result while the server is away or full.
        credentials: gRPC's own, in place of `tls`.
        tls: True to trust the system's authorities, or a `Tls` with files.
        api_key: For a server with `--api-keys`. The default is `$BOXCAR_API_KEY`, and "" is none.
    """

    _connection: Connection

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
        self._patience = Patience(retries, timeout)
        self._connection = Connection(grpc, Endpoint(address, credentials, tls, api_key))

    @overload
    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: Literal[False] = False,
    ) -> Generator[Detections, None, None]: ...

    @overload
    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: bool,
    ) -> Generator[Detections | Exception, None, None]: ...

    def watch(
        self,
        camera: str | None = None,
        *,
        track: bool = False,
        pictures: bool = False,
        return_exceptions: bool = False,
    ) -> Generator[Detections | Exception, None, None]:
        """Yields the results of one of the server's cameras, as they come, until it is closed.

        A slow caller loses old results. A broken stream is reopened.

        Args:
            camera: Its name, if the server has several.
            track: Gives the results `track_ids`.
            pictures: Gives each result its `picture`, so that it can be drawn.
            return_exceptions: Yields a `RequestError` when the camera is down. Otherwise that is
                logged. Either way the results go on when the camera is back.
        """
        watcher = Watcher(camera, track, pictures, return_exceptions)
        return watch(self._connection.watch, self._patience, watcher)

    def cameras(self) -> list[CameraInfo]:
        """The cameras that the server reads."""
        attempts = Attempts(self._patience)
        return read_cameras(call(self._connection.list_cameras, lambda: b"", attempts))

    def list_models(self) -> list[ModelInfo]:
        """The models that the server has."""
        attempts = Attempts(self._patience)
        return read_models(call(self._connection.list_models, lambda: b"", attempts))

    def close(self) -> None:
        """Closes the connection, and cancels the calls that are on it."""
        self._connection.channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
