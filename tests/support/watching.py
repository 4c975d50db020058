"""A server with cameras on loopback, and a reader of its server-sent events."""

import contextlib
import io
import json

import numpy as np
from PIL import Image

from support.cameras import MjpegCamera
from support.server import serve

# The served models take a tenth of the time at this size.
SMALL_INPUT = ["--set", "min_size=160", "--set", "max_size=224"]


def noise_jpeg(side=800):
    """A frame whose picture is large, and so soon fills a connection's buffers."""
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@contextlib.contextmanager
def serve_cameras(model, frames, *flags, fps=10):
    """`frames` has each camera's JPEGs, by name. The server's `cameras` has each MjpegCamera."""
    with contextlib.ExitStack() as stack:
        cameras = {name: stack.enter_context(MjpegCamera(one, fps)) for name, one in frames.items()}
        named = [f"--camera={name}={camera.url}" for name, camera in cameras.items()]
        server = stack.enter_context(serve(model, *named, *flags))
        server.cameras = cameras
        yield server


def data_of(lines):
    """The JSON of each event among a response's lines."""
    return (json.loads(line[len("data:") :]) for line in lines if line.startswith(b"data:"))


@contextlib.contextmanager
def event_stream(server, target, headers=None):
    """The response, which yields its lines."""
    with server.http_connection() as connection:
        connection.timeout = 60
        connection.request("GET", target, None, headers or {})
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            yield response
