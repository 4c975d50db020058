"""The contestants, each a running process that detects in photos when it is told to."""

import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from support.server import as_dicts, pb, serve

from bench.cases import ROOT
from bench.peers import Setup

BOXCAR = "Boxcar"
# The settings of each peer that may be its best.
VARIANTS = {
    "PyTorch": ["channels-last", "eager"],
    "ONNX Runtime": ["all optimisations"],
    "OpenVINO": ["dynamic shapes", "static shapes"],
}
# Those that may start sooner or take less memory.
LIGHT_VARIANTS = {
    "PyTorch": ["eager"],
    "ONNX Runtime": ["all optimisations", "no arena"],
    "OpenVINO": ["static shapes", "cached"],
}

# The slowest peer takes a tenth of this on one core.
PATIENCE = 90

Detections = list[dict[str, Any]]


class PeerHungError(Exception):
    """OpenVINO with several streams now and then deadlocks."""


class PeerFailedError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    seconds: float
    found: list[Detections]


class Side(Protocol):
    engine: str
    settings: str
    pid: int

    def detect(self, photos: list[Path]) -> Answer:
        """Takes the photos as many at a time as it can."""


def memory_of(pid: int, field: str = "VmHWM") -> int:
    """In bytes: the peak, or with VmRSS, the present."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024


class Peer:
    def __init__(self, setup: Setup, process: subprocess.Popen[str]) -> None:
        self.engine = setup.engine
        self.settings = setup.variant + (f", {setup.streams} streams" if setup.streams > 1 else "")
        self.pid = process.pid
        self._process = process

    def detect(self, photos: list[Path]) -> Answer:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([str(photo.resolve()) for photo in photos]), file=self._process.stdin)
        self._process.stdin.flush()
        if not select.select([self._process.stdout], [], [], PATIENCE + 10 * len(photos))[0]:
            self._process.kill()
            raise PeerHungError(f"{self.engine} ({self.settings}) stopped answering")
        line = self._process.stdout.readline()
        if not line:
            raise PeerFailedError(f"{self.engine} ({self.settings}) failed; its error is above")
        reply = json.loads(line)
        found = [
            [
                {"box": box, "score": score, "label_id": label}
                for box, score, label in zip(*columns.values(), strict=True)
            ]
            for columns in reply["found"]
        ]
        return Answer(reply["seconds"], found)


@contextmanager
def peer(setup: Setup) -> Iterator[Peer]:
    command = [sys.executable, "-m", "bench.peers", json.dumps(asdict(setup))]
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(ROOT)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables) as process:
        yield Peer(setup, process)


class Boxcar:
    """`boxcar serve`, timed at its gRPC client."""

    def __init__(self, server: Any, threshold: float | None) -> None:
        self.engine = BOXCAR
        self.settings = "defaults, through gRPC"
        self.pid: int = server.process.pid
        self.server = server
        self._threshold = threshold

    def detect(self, photos: list[Path]) -> Answer:
        requests = [
            pb.DetectRequest(image=photo.read_bytes(), threshold=self._threshold)
            for photo in photos
        ]
        start = time.perf_counter()
        calls = [self.server.stub.Detect.future(request) for request in requests]
        replies = [call.result() for call in calls]
        return Answer(time.perf_counter() - start, [as_dicts(reply) for reply in replies])


@contextmanager
def boxcar(
    model: str, threads: int, *flags: object, threshold: float | None = None
) -> Iterator[Boxcar]:
    with serve(model, "--threads", threads, *flags) as server:
        yield Boxcar(server, threshold)
