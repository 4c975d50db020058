"""Cameras on loopback: one that serves MJPEG over HTTP, and MediaMTX for RTSP."""

import base64
import contextlib
import http.server
import itertools
import json
import socket
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

from support.command import run
from support.paths import program
from support.server import free_ports, pb, wait_until

USER = "viewer"


def _login(password):
    return f"{USER}:{quote(password, safe='')}@" if password else ""


class MjpegCamera:
    """A context manager that sends `jpegs`, paths or bytes, over and over to each client of `url`.

    `url` has the password, if there is one. `connections` counts the clients that were let in,
    `attempts` all of them, and `sent` the frames.
    """

    def __init__(self, jpegs, fps=10, password=None):
        self.jpegs = [one.read_bytes() if isinstance(one, Path) else one for one in jpegs]
        self.fps = fps
        self.password = password
        self.attempts = self.connections = self.sent = 0
        self._stalled = self._refusing = False
        self._dropped = threading.Event()
        camera = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                with contextlib.suppress(OSError):
                    camera._answer(self)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://{_login(password)}127.0.0.1:{self._server.server_port}/video"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.drop(refuse=True)
        self._server.shutdown()
        self._server.server_close()

    def stall(self):
        """Keeps the connections open and sends nothing, until resume()."""
        self._stalled = True

    def drop(self, refuse=False):
        """Closes the connections. With `refuse`, new ones get 503 until resume()."""
        self._refusing = refuse
        dropped, self._dropped = self._dropped, threading.Event()
        dropped.set()

    def resume(self):
        self._stalled = self._refusing = False

    def _answer(self, client):
        dropped = self._dropped
        self.attempts += 1
        if self._refusing:
            return client.send_error(503)
        login = base64.b64encode(f"{USER}:{self.password}".encode()).decode()
        if self.password and client.headers["Authorization"] != f"Basic {login}":
            client.send_response(401)
            client.send_header("WWW-Authenticate", 'Basic realm="camera"')
            client.send_header("Content-Length", "0")
            return client.end_headers()
        self.connections += 1
        client.send_response(200)
        client.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        client.end_headers()
        for jpeg in itertools.cycle(self.jpegs):
            if not self._stalled:
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                client.wfile.write(head.encode() + jpeg + b"\r\n")
                self.sent += 1
            if dropped.wait(1 / self.fps):
                return None


def encode_clip(source, path, size=(320, 240), fps=5, seconds=4, start=0):
    """A small H.264 clip of a photo or of part of a video, with a key frame each second."""
    still = Path(source).suffix in {".jpg", ".png"}
    run(
        *(program("ffmpeg"), "-v", "error", "-y", *(["-loop", 1] if still else ["-ss", start])),
        *("-i", source, "-t", seconds, "-an", "-vf", f"fps={fps},scale={size[0]}:{size[1]}"),
        *("-c:v", "libx264", "-preset", "ultrafast", "-pix_fmt", "yuv420p", "-g", fps, path),
    )
    return path


class RtspCameras:
    """A context manager in which MediaMTX plays `clip` over and over at url(NAME), for each name.

    kill() and start() take it away and bring it back on the same port.
    """

    def __init__(self, clip, folder, names=("door",), password=None):
        self._clip, self._names, self._password = clip, names, password
        self._config, self._log = Path(folder, "mediamtx.yml"), Path(folder, "mediamtx.log")
        self._processes = []
        (self.port,) = free_ports(1)
        viewer = {"user": USER, "pass": password} if password else {"user": "any"}
        others = ["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"]
        config = dict.fromkeys(others, False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                viewer | {"permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self._config.write_text(json.dumps(config))

    def url(self, name="door"):
        return f"rtsp://{_login(self._password)}127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Returns once every name can be read."""
        with self._log.open("w") as log:
            self._spawn(log, program("mediamtx"), self._config)
            wait_until(self._listens)
            feed = [program("ffmpeg"), "-v", "error", "-re", "-stream_loop", -1, "-i", self._clip]
            for name in self._names:
                feed += ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp"]
                feed += [f"rtsp://127.0.0.1:{self.port}/{name}"]
            self._spawn(log, *feed)
        wait_until(lambda: self._running_log().count("is publishing to") >= len(self._names))

    def kill(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._processes = []

    def _spawn(self, log, *command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(list(map(str, command)), cwd=self._log.parent, **streams)
        self._processes.append(process)

    def _running_log(self):
        log = self._log.read_text()
        assert all(process.poll() is None for process in self._processes), log
        return log

    def _listens(self):
        self._running_log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def watching(server, camera="", timeout=120, stub=None, **fields):
    """An iterator over a camera's responses, by gRPC."""
    call = (stub or server.stub).Watch(pb.WatchRequest(camera=camera, **fields), timeout=timeout)
    try:
        call.initial_metadata()
        yield call
    finally:
        call.cancel()


def next_frames(watch, count=1):
    """The next responses that are not errors."""
    return list(itertools.islice((one for one in watch if not one.error), count))


def next_error(watch):
    return next(one for one in watch if one.error)


def children_of(process):
    """Their ids, zombies too."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == process.pid:
                found.append(int(stat.parent.name))
    return found
