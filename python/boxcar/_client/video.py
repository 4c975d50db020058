"""Decodes a video file or a stream's URL, with PyAV."""

import os
import re
import ssl
from collections.abc import Generator, Iterator
from typing import Any, TypeAlias

import numpy as np

from boxcar._client.timing import ASSUMED_FPS, Shot

VideoLike: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_LIVE_URL = re.compile(r"(rtsps?|rtmps?|rtp|srt|udp)://", re.IGNORECASE)
# The most that a server may take to answer, or to send more.
_STALL_SECONDS = 20
# A whole file's last frame ends within this of the length that its header gives.
_SHORTFALL_SECONDS = 0.5
# What FFmpeg puts in the header of an AVI that it writes to a pipe.
_UNKNOWN_FRAMES = 1 << 30


def is_live(video: VideoLike) -> bool:
    return isinstance(video, str) and bool(_LIVE_URL.match(video))


def shots_of(video: VideoLike, every: int, live: bool) -> Generator[Shot, None, None]:
    """The arguments are checked at once, and the video is opened for the first frame."""
    if not isinstance(video, str | os.PathLike):
        raise TypeError(
            f"expected a video's path or URL, got {type(video).__name__}; for frames, use stream"
        )
    if not isinstance(every, int | np.integer) or every < 1:
        raise ValueError(f"every must be a whole number from 1, got {every!r}")
    try:
        import av
    except ImportError as error:
        raise ImportError("reading a video needs PyAV: pip install av") from error
    if int(av.__version__.partition(".")[0]) < 17:  # 15 gives BT.709 the wrong colours.
        raise ImportError(f"reading a video needs PyAV 17, not {av.__version__}: pip install -U av")
    return _shots(av, video, every, live)


def _without_secrets(url: str) -> str:
    """For messages. Some cameras take their password in the path, as `password=...`."""
    return re.sub(r"[?#;].*|[^/?#;]*=.*", "", re.sub(r"(?<=://).*@", "", url), count=1)


def _shots(av: Any, video: VideoLike, every: int, live: bool) -> Generator[Shot, None, None]:
    if isinstance(video, str) and _URL.match(video):
        address, name = video, _without_secrets(video)
    else:  # FFmpeg would take what comes before a colon for a protocol.
        address, name = os.path.abspath(video), os.fspath(video)
    options = {"rtsp_transport": "tcp"} if address.lower().startswith("rtsp") else {}
    if re.match(r"(https|rtsps|rtmps)://", address, re.IGNORECASE):
        options["tls_verify"] = "1"
        if trusted := ssl.get_default_verify_paths().cafile:  # $SSL_CERT_FILE, or the system's.
            options["ca_file"] = trusted
    try:
        container = av.open(
            address, options=options, timeout=_STALL_SECONDS, metadata_errors="replace"
        )
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, name) from None
        raise OSError(f"cannot open {name} as a video: {_reason(av, error)}") from None

    with container:
        if (stream := container.streams.best("video")) is None:
            raise OSError(f"{name} has no video in it")
        origin = (container.start_time or 0) / av.time_base
        step = 1 / float(stream.guessed_rate or ASSUMED_FPS)
        count, seconds, end = 0, -step, 0.0
        try:
            for frame in _frames(av, container, stream, live):
                seconds = seconds + step if frame.time is None else frame.time - origin
                end = seconds + max(step, float(frame.duration * stream.time_base))
                if count % every == 0:
                    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Shot(upright, count, seconds)
                count += 1
            if (
                not live
                and end < (length := _length(container, stream, count)) - _SHORTFALL_SECONDS
            ):
                raise EOFError(f"it is cut off, and should last {length:.2f} s")
        except (av.FFmpegError, EOFError) as error:
            place = f"frame {count}, at {end:.2f} s"
            raise OSError(f"cannot read {name} from {place}: {_reason(av, error)}") from None


def _frames(av: Any, container: Any, stream: Any, live: bool) -> Iterator[Any]:
    """A camera is joined between key frames and may lose packets, so its faults are passed over."""
    # MPEG-TS marks a sound packet as corrupt wherever two recordings were joined.
    trusts_marks = not live and container.format.name != "mpegts"
    for packet in container.demux(stream):
        if packet.is_corrupt and trusts_marks:
            raise EOFError("it is cut off or damaged there")
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if live:
                continue
            raise
        for frame in frames:
            if frame.is_corrupt and not live:
                raise EOFError("it is damaged there")
            yield frame


def _length(container: Any, stream: Any, count: int) -> float:
    """The seconds that the header promises, or 0. The sound may last longer, and many formats only
    guess, so it takes a header that lists more than `count` frames, or Matroska's own tag."""
    if stream.duration and count < stream.frames < _UNKNOWN_FRAMES:
        return float(stream.duration * stream.time_base)
    clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    if clock and "matroska" in container.format.name:
        start = float((stream.start_time or 0) * stream.time_base)
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]) - start
    return 0


def _reason(av: Any, error: Any) -> str:
    if isinstance(error, av.ExitError):
        return f"nothing came for {_STALL_SECONDS} s"
    return str(error.strerror if isinstance(error, av.FFmpegError) else error)
