"""Makes videos with FFmpeg, and reads them with Boxcar's reader and with OpenCV."""

import contextlib
import functools
import http.server
import io
import json
import ssl
import subprocess
import threading
from typing import NamedTuple

import cv2
import numpy as np

from support.command import environment, run
from support.paths import BUILD, program

PROBE = BUILD / "tests/server/video/video_probe"
H264 = ["-c:v", "libx264", "-preset", "veryfast"]
H265 = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=error"]


def ffmpeg(*arguments):
    """Returns the last argument, which is the output."""
    run(program("ffmpeg"), "-nostdin", "-v", "error", "-y", *arguments)
    return arguments[-1]


def pattern(path, *flags, size="160x120", frames=30):
    """FFmpeg's moving test picture, at ten frames a second."""
    source = ["-f", "lavfi", "-i", f"testsrc2=size={size}:rate=10", "-frames:v", frames]
    return ffmpeg(*source, *(flags or H264), path)


@functools.cache
def uneven(more_filters="null"):
    """Flags that put frame n at 3 * n * n milliseconds."""
    newer = "-fps_mode" in run(program("ffmpeg"), "-h", "long").stdout
    filters = f"settb=1/1000,setpts=N*N*3,{more_filters}"
    keep = "-fps_mode" if newer else "-vsync"
    return "-vf", filters, "-enc_time_base", "1:1000", keep, "passthrough"


def slides(photos, path, *flags):
    """A frame for each of the photos, which are alike in size, at ten frames a second."""
    joined = path.with_name(f"{path.name}.jpegs")
    joined.write_bytes(b"".join(photo.read_bytes() for photo in photos))
    return ffmpeg("-f", "mjpeg", "-framerate", 10, "-i", joined, *flags, path)


def describe(path):
    """What ffprobe says of the video stream, and its frames' times."""
    entries = ["-show_streams", "-show_entries", "frame=best_effort_timestamp_time"]
    flags = ["-v", "error", "-select_streams", "v", *entries, "-of", "json"]
    result = run(program("ffprobe"), *flags, path)
    assert not result.stderr
    told = json.loads(result.stdout)
    return told["streams"][0], [float(f["best_effort_timestamp_time"]) for f in told["frames"]]


@contextlib.contextmanager
def web_server(folder, pair=None):
    """The URL of a folder's files, with TLS if there is a certificate and its key."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*pair)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https://localhost' if pair else 'http://127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()


class Frame(NamedTuple):
    index: int
    time: float
    pixels: np.ndarray


def probe_command(every=1, stall=30, most=10**6):
    return [str(part) for part in (PROBE, every, stall, most)]


def next_frame(stream):
    """From the probe's output; None at its end."""
    if not (line := stream.readline()):
        return None
    index, time, width, height = line.split()
    shape = int(height), int(width), 3
    pixels = np.frombuffer(stream.read(np.prod(shape)), np.uint8).reshape(shape)
    return Frame(int(index), float(time), pixels)


def read(source, env=None, cwd=None, **options):
    """The frames that Boxcar's reader gives, and its error or ""."""
    variables = environment({"SOURCE": source} | (env or {}))
    result = subprocess.run(
        probe_command(**options), env=variables, cwd=cwd, capture_output=True, timeout=120
    )
    assert result.returncode == (1 if result.stderr else 0), result.stderr
    stream = io.BytesIO(result.stdout)
    return list(iter(lambda: next_frame(stream), None)), result.stderr.decode()


def whole(source, **options):
    frames, error = read(source, **options)
    assert not error, error
    return frames


def opencv_frames(path):
    """In RGB."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    frames = []
    while (bgr := capture.read()[1]) is not None:
        frames.append(bgr[..., ::-1])
    return frames


def distance(one, other):
    """The mean difference between two pictures' levels."""
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other).mean()
