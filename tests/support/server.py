"""Runs `boxcar serve` on free loopback ports, and talks to it."""

import contextlib
import functools
import http.client
import importlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import grpc
import pytest
from grpc_tools import protoc
from prometheus_client.parser import text_string_to_metric_families

from support.command import environment
from support.paths import BOXCAR, ROOT


@functools.cache
def _generated():
    source = ROOT / "proto/boxcar/v1"
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{source}", f"--python_out={out}", f"--grpc_python_out={out}"]
        assert protoc.main(["protoc", *flags, str(source / "detector.proto")]) == 0
        sys.path.insert(0, out)
        try:
            return [importlib.import_module(name) for name in ("detector_pb2", "detector_pb2_grpc")]
        finally:
            sys.path.remove(out)


pb, pb_grpc = _generated()
_PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def wait_until(condition, timeout=60):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(0.01)
    return value


def as_dicts(reply):
    """A gRPC reply's detections in the form that `boxcar detect` prints."""

    def as_dict(d):
        found = {"box": list(d.box), "score": d.score, "label_id": d.label_id, "label": d.label}
        details = {
            "mask": d.HasField("mask") and {"size": list(d.mask.size), "counts": d.mask.counts},
            "polygons": [list(polygon.points) for polygon in d.polygons],
            "keypoints": [[point.x, point.y, point.score] for point in d.keypoints],
            "rotated_box": list(d.rotated_box),
        }
        return found | {key: value for key, value in details.items() if value}

    return list(map(as_dict, reply.detections))


def failure(call, *arguments, **keywords):
    """The status code and message of a gRPC call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return caught.value.code(), caught.value.details()


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=60)


class HttpReply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Server:
    """A running server: `stub` and `channel` for gRPC at `address`, `http()` for `url`."""

    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        self.address = self.wait_for_log(r"gRPC is on (\S+:\d+)")[1]
        self.http_address = self.wait_for_log(r"HTTP is on (\S+:\d+)")[1]
        self.url = f"http://{self.http_address}"
        self.channel = self.new_channel()
        self.stub = pb_grpc.DetectorStub(self.channel)

    def new_channel(self):
        """A channel with a connection of its own."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        return grpc.insecure_channel(self.address, options)

    def log(self):
        return self._log_path.read_text()

    def records(self, message):
        """With --log-format json: the lines that have this message."""
        lines = map(json.loads, self.log().rpartition("\n")[0].splitlines())
        return [line for line in lines if line["message"] == message]

    def wait_for_log(self, pattern, timeout=600):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log())
            assert match or not ended, f"exit status {self.process.returncode}\n{self.log()}"
            return match

        return wait_until(found, timeout)

    def wait_until_ready(self):
        self.wait_for_log("Ready")

    def detect(self, image, timeout=600, **fields):
        """Detect, on a path or on encoded bytes."""
        data = image.read_bytes() if isinstance(image, Path) else image
        return self.stub.Detect(pb.DetectRequest(image=data, **fields), timeout=timeout)

    def http_socket(self):
        return connect(self.http_address)

    def http_connection(self):
        return contextlib.closing(http.client.HTTPConnection(self.http_address, timeout=600))

    def http(self, method, target, body=None, headers=None):
        with self.http_connection() as connection:
            connection.request(method, target, body, headers or {})
            reply = connection.getresponse()
            return HttpReply(reply.status, reply.headers, reply.read())

    def samples(self):
        families = text_string_to_metric_families(self.http("GET", "/metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        return sum(
            s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()
        )

    def in_progress(self):
        """Requests that are queued or running."""
        names = ("boxcar_queue_depth", "boxcar_requests_running")
        return sum(sample.value for sample in self.samples() if sample.name in names)

    def start_detects(self, image, count, stub=None, **fields):
        """Futures for `count` calls of Detect."""
        request = pb.DetectRequest(image=image, **fields)
        return [(stub or self.stub).Detect.future(request, timeout=600) for _ in range(count)]

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def stop(self, how=signal.SIGTERM):
        """Signals the server and returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(120)


def free_ports(count):
    """For a program that cannot pick its own, or must come back on the same ones."""
    # Below those that the kernel hands out, so that no connection takes one meanwhile.
    ports = []
    while len(ports) < count:
        port = next(_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
    return ports


@contextlib.contextmanager
def background(*command, env=None):
    """Runs another program for as long as the block does."""
    with subprocess.Popen(list(map(str, command)), env=environment(env)) as process:
        try:
            yield process
        finally:
            process.kill()


def serve(*arguments, env=None, ready=True, launcher=()):
    """Runs `boxcar serve ARGUMENTS`, through `launcher` if given. See running()."""
    variables = {"BOXCAR_GRPC_PORT": 0, "BOXCAR_HTTP_PORT": 0} | (env or {})
    return running(*launcher, BOXCAR, "serve", *arguments, env=variables, ready=ready)


@contextlib.contextmanager
def running(*command, env=None, ready=True):
    """Runs a command that serves, and yields a Server.

    Unless the test stops it, it gets SIGTERM at the end and must exit with status 0.
    """
    with tempfile.NamedTemporaryFile("w", suffix=".log") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=environment(env)
        )
        try:
            server = Server(process, Path(log.name))
            with server.channel:
                if ready:
                    server.wait_until_ready()
                yield server
            if process.returncode is None:
                assert server.stop() == 0, server.log()
        finally:
            process.kill()
            process.wait()
