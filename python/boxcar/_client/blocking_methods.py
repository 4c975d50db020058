"""The methods that `Client` and a loaded `Model` share."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Literal, cast, overload

from typing_extensions import Unpack

from boxcar._client.blocking_calls import Detector, Stream, call
from boxcar._client.frames import FrameMaker, check_stream
from boxcar._client.images import ImageLike
from boxcar._client.live_window import LiveWindow
from boxcar._client.metadata import trace_metadata
from boxcar._client.options import Options
from boxcar._client.results import (
    Detections,
    read_detections,
)
from boxcar._client.retries import Attempts, Patience
from boxcar._client.timing import Clock, Shot
from boxcar._client.video import VideoLike, is_live, shots_of
from boxcar._client.window import Window


class BlockingMethods:
    _connection: Detector
    _patience: Patience
    _splits = False
    """Whether the connection takes a `SplitRequest`."""

    def detect(self, image: ImageLike, **options: Unpack[Options]) -> Detections:
        """Finds the objects in one image.

        Args:
            image: A path, a file's bytes, a Pillow image, an array or a tensor.
            **options: Such as `model`, `threshold` and `labels`. `boxcar.Options` has them all.

        Raises:
            RequestError: The request was refused, or the server could not be reached.
        """
        maker = FrameMaker(options, stream=False, split=self._splits)
        frame = maker.make(image)
        metadata = trace_metadata(options)
        attempts = Attempts(self._patience)
        reply = call(self._connection.detect, lambda: frame.request, attempts, metadata)
        return read_detections(reply, frame.source)

    @overload
    def stream(
        self,
        images: Iterable[ImageLike],
        *,
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: Literal[False] = False,
        **options: Unpack[Options],
    ) -> Generator[Detections, None, None]: ...

    @overload
    def stream(
        self,
        images: Iterable[ImageLike],
        *,
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool,
        **options: Unpack[Options],
    ) -> Generator[Detections | Exception, None, None]: ...

    def stream(
        self,
        images: Iterable[ImageLike],
        *,
        track: bool = False,
        times: Iterable[float] | None = None,
        fps: float | None = None,
        latest_only: bool = False,
        max_in_flight: int = 8,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> Generator[Detections | Exception, None, None]:
        """Yields one result for each image, in order. A broken stream is reopened.

        It takes the options of `detect`, and:

        Args:
            images: Any iterable. Another thread reads it.
            track: Gives the results `track_ids`, which last from frame to frame.
            times: When each image was taken, in seconds. One is read after each image.
            fps: In place of `times`, a steady rate. With neither, the tracker assumes 30, or with
                `latest_only` goes by when the images come.
            latest_only: For a live camera. Takes images as fast as they come, and drops all but
                the newest rather than fall behind. See a result's `index` and `dropped`.
            max_in_flight: The most images that are taken ahead of their results, or with
                `latest_only`, that are sent.
            return_exceptions: Yields the exception of an image that fails, and goes on.
        """
        check_stream(images, max_in_flight)
        clock = Clock(times, fps, live=latest_only)
        maker = FrameMaker(
            options,
            stream=True,
            latest_only=latest_only,
            track=track,
            clock=clock,
            split=self._splits,
        )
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
    ) -> Generator[Detections, None, None]:
        """Yields one result for each frame of a video, with its `frame` and `time`.

        The video is decoded here, with PyAV. It takes the options of `detect`, and:

        Args:
            video: A path, or a URL such as `rtsp://...`.
            track: Gives the results `track_ids`.
            every: Takes only the frames whose number is a multiple of this.
            latest_only: As for `stream`. It is the default for a live protocol, such as RTSP.
            max_in_flight: As for `stream`.

        Raises:
            OSError: The video cannot be opened or, after the frames before that, is damaged.
        """
        live = is_live(video) if latest_only is None else latest_only
        shots = shots_of(video, every, live)
        check_stream(shots, max_in_flight)
        maker = FrameMaker(options, stream=True, latest_only=live, track=track, split=self._splits)
        results = self._stream(shots, maker, live, max_in_flight, False, options)
        return cast("Generator[Detections, None, None]", results)

    def _stream(
        self,
        images: Iterable[ImageLike | Shot],
        maker: FrameMaker,
        latest_only: bool,
        max_in_flight: int,
        return_exceptions: bool,
        options: Options,
    ) -> Generator[Detections | Exception, None, None]:
        window = (LiveWindow if latest_only else Window)(max_in_flight)
        stream = Stream(self._connection, self._patience, window, trace_metadata(options))
        return stream.results(map(maker.try_make, images), return_exceptions)
