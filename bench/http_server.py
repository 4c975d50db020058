"""`boxcar serve` on loopback, called with the standard library alone, as a bare GPU machine has."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class ServerError(Exception):
    pass


class HttpServer:
    """Each thread that calls it keeps a connection of its own."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._threads = threading.local()
        self._name = json.loads(self._call("GET", "/v1/models"))["models"][0]["name"]

    def _call(self, method: str, target: str, body: bytes | None = None) -> bytes:
        # The server closes one that has been idle for long.
        if time.monotonic() > getattr(self._threads, "fresh_until", 0):
            self._threads.connection = http.client.HTTPConnection(self._address)
        self._threads.connection.request(method, target, body)
        reply = self._threads.connection.getresponse()
        text: bytes = reply.read()
        self._threads.fresh_until = time.monotonic() + 2
        if reply.status != 200:
            raise ServerError(f"{target} gave {reply.status}: {text.decode()}")
        return text

    def detect(self, image: bytes) -> dict[str, Any]:
        return dict(json.loads(self._call("POST", f"/v1/models/{self._name}/detect", image)))

    def metric(self, name: str) -> float:
        """The sum over its labels."""
        text = self._call("GET", "/metrics").decode()
        values = re.findall(rf"^{name}(?:\{{.*\}})? (\S+)$", text, re.MULTILINE)
        if not values:
            raise ServerError(f"there is no metric {name}")
        return sum(map(float, values))


@contextmanager
def serve(program: Path, *arguments: object, seconds: float) -> Iterator[HttpServer]:
    """After `seconds` the server is killed, so one that hangs fails its callers."""
    command = [str(word) for word in (program, "serve", *arguments)]
    variables = os.environ | {"BOXCAR_GRPC_PORT": "0", "BOXCAR_HTTP_PORT": "0"}
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as process,
    ):
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            while "Ready" not in (text := Path(log.name).read_text()):
                if process.poll() is not None:
                    raise ServerError(f"the server did not start:\n{text}")
                time.sleep(0.02)
            yield HttpServer(re.findall(r"HTTP is on (\S+:\d+)", text)[0])
        finally:
            timer.cancel()
            process.kill()
