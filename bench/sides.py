"""The contestants, each a running process that detects in photos when it is told to."""

import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from support.server import as_dicts, pb, serve

from bench.cases import ROOT
from bench.peers import YOLO_CHECKPOINTS, YOLO_EXPORT, Setup, is_yolo

BOXCAR = "Boxcar"
BOXCAR_BF16 = "Boxcar bf16"
# The settings of each peer that may be its best. The first peer of a race, at its last settings,
# is the reference for the boxes.
VARIANTS = {
    "PyTorch": ["channels-last", "eager"],
    "Ultralytics": ["defaults"],  # It takes channels-last by itself.
    "ONNX Runtime": ["all optimisations"],
    "OpenVINO": ["dynamic shapes", "static shapes"],
    "ncnn": ["Winograd", "no Winograd"],
    "MNN": ["defaults"],
}
# Those that may start sooner or take less memory.
LIGHT_VARIANTS = VARIANTS | {
    "PyTorch": ["eager"],
    "ONNX Runtime": ["all optimisations", "no arena"],
    "OpenVINO": ["static shapes", "cached"],
}
# In threads, their streams would wait for Python's lock.
A_PROCESS_A_STREAM = ("Ultralytics", "ncnn", "MNN")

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
    pids: list[int]

    def detect(self, photos: list[Path]) -> Answer:
        """Takes the photos as many at a time as it was started for."""


Start = Callable[[], AbstractContextManager[Side]]


def peers_of(architecture: str, as_onnx: bool) -> list[str]:
    if as_onnx or architecture == YOLO_EXPORT:
        return ["ONNX Runtime", "OpenVINO"]
    if architecture in YOLO_CHECKPOINTS:
        return [name for name in VARIANTS if name != "PyTorch"]
    return ["PyTorch", "ONNX Runtime", "OpenVINO"]


def variants_of(engine: str, architecture: str) -> list[str]:
    """A YOLO's export has one shape."""
    return [v for v in VARIANTS[engine] if v != "dynamic shapes" or not is_yolo(architecture)]


@contextmanager
def named(name: str, start: Start) -> Iterator[Side]:
    with start() as side:
        side.engine = name
        yield side


def is_busy(side: Side) -> bool:
    """Whether any of its threads is running."""
    for pid in side.pids:
        for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
            with suppress(OSError):  # The thread has ended.
                if stat.read_text().rpartition(")")[2].split()[0] == "R":
                    return True
    return False


def memory_of(pid: int, field: str = "VmHWM") -> int:
    """In bytes: the peak, or with VmRSS, the present."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024


class Peer:
    """Its processes each take an equal run of the photos."""

    def __init__(self, setup: Setup, processes: list[subprocess.Popen[str]]) -> None:
        self.engine = setup.engine
        self.settings = setup.variant + (f", {setup.streams} streams" if setup.streams > 1 else "")
        self.pids = [process.pid for process in processes]
        self._processes = processes

    def _reply(self, process: subprocess.Popen[str], photos: int) -> Any:
        assert process.stdout
        if not select.select([process.stdout], [], [], PATIENCE + 10 * photos)[0]:
            process.kill()
            raise PeerHungError(f"{self.engine} ({self.settings}) stopped answering")
        if not (line := process.stdout.readline()):
            raise PeerFailedError(f"{self.engine} ({self.settings}) failed; its error is above")
        return json.loads(line)

    def detect(self, photos: list[Path]) -> Answer:
        each = -(-len(photos) // len(self._processes))
        for number, process in enumerate(self._processes):
            paths = [str(photo.resolve()) for photo in photos[number * each :][:each]]
            with suppress(BrokenPipeError):  # The missing reply tells of it.
                print(json.dumps(paths), file=process.stdin, flush=True)
        replies = [self._reply(process, each) for process in self._processes]
        found = [
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            for reply in replies
            for columns in reply["found"]
        ]
        return Answer(max(r["end"] for r in replies) - min(r["start"] for r in replies), found)


@contextmanager
def peer(setup: Setup) -> Iterator[Peer]:
    """It does not wait for the model to load, so peers that are started together load together."""
    count = setup.streams if setup.engine in A_PROCESS_A_STREAM else 1
    each = replace(setup, threads=setup.threads // count, streams=setup.streams // count)
    command = [sys.executable, "-m", "bench.peers", json.dumps(asdict(each))]
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(ROOT)}
    if setup.engine not in ("PyTorch", "Ultralytics"):
        variables["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's would spin beside the engine's.
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables)
            )
            for _ in range(count)
        ]
        yield Peer(setup, processes)


class Boxcar:
    """`boxcar serve`, timed at its gRPC client."""

    def __init__(self, server: Any, threshold: float | None, in_turn: bool) -> None:
        self.engine = BOXCAR
        self.settings = "defaults, through gRPC"
        self.pid: int = server.process.pid
        self.pids = [self.pid]
        self.server = server
        self._in_turn = in_turn
        self._threshold = threshold

    def detect(self, photos: list[Path]) -> Answer:
        requests = [
            pb.DetectRequest(image=photo.read_bytes(), threshold=self._threshold)
            for photo in photos
        ]
        start = time.perf_counter()
        if self._in_turn:
            replies = [self.server.stub.Detect(request) for request in requests]
        else:
            calls = [self.server.stub.Detect.future(request) for request in requests]
            replies = [call.result() for call in calls]
        return Answer(time.perf_counter() - start, [as_dicts(reply) for reply in replies])


@contextmanager
def boxcar(
    model: str, threads: int, *flags: object, threshold: float | None = None, in_turn: bool = False
) -> Iterator[Boxcar]:
    """With `in_turn`, a photo is sent only once the last has its answer."""
    with serve(model, "--threads", threads, *flags) as server:
        yield Boxcar(server, threshold, in_turn)
