"""Times Boxcar on a GPU in f16, beside whichever of its peers are installed."""

import functools
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench import frameworks, yolo_exports
from bench.gpu_peers import PEERS, Model, UnavailableError
from bench.http_server import HttpServer, serve
from bench.peers import YOLO_CHECKPOINTS

BOXCAR = "Boxcar"
CLIENTS = 32
LARGEST_BATCH = 8

# From a photo's bytes to its number of boxes.
Side = Callable[[bytes], int]


@dataclass
class Race:
    title: str
    # By engine.
    seconds: dict[str, list[float]] = field(default_factory=dict)
    boxes: dict[str, int] = field(default_factory=dict)
    absences: dict[str, str] = field(default_factory=dict)
    # Boxcar's own.
    stages: dict[str, float] = field(default_factory=dict)
    images_a_second: float = 0

    def lead(self, engine: str) -> float:
        """The median over the rounds of that engine's time over Boxcar's."""
        rounds = zip(self.seconds[engine], self.seconds[BOXCAR], strict=True)
        return statistics.median(theirs / ours for theirs, ours in rounds)

    def lines(self) -> list[str]:
        stages = ", ".join(f"{name} {time:.2f}" for name, time in self.stages.items())
        lines = [
            f"{BOXCAR}: {self._time(BOXCAR)}, of which {stages}",
            f"{BOXCAR} with {CLIENTS} clients: {self.images_a_second:.0f} images a second",
        ]
        for engine in self.seconds.keys() - {BOXCAR}:
            lines.append(f"{engine}: {self._time(engine)}; {BOXCAR} leads {self.lead(engine):.2f}x")
        return lines + [f"{engine}: not timed, as {why}" for engine, why in self.absences.items()]

    def _time(self, engine: str) -> str:
        milliseconds = 1000 * statistics.median(self.seconds[engine])
        return f"{milliseconds:.2f} ms for {self.boxes[engine]} boxes"


def _seconds(side: Side, photos: list[bytes]) -> float:
    start = time.perf_counter()
    for photo in photos:
        side(photo)
    return (time.perf_counter() - start) / len(photos)


def _best_variant(engine: str, model: Model, photos: list[bytes], trials: int) -> Side:
    load, variants = PEERS[engine]
    timed, failure = [], None
    for variant in variants:
        try:
            detect = load(model, variant)

            def side(photo: bytes, detect: Callable = detect) -> int:  # type: ignore[type-arg]
                return len(detect(photo)["scores"])

            timed.append((min(_seconds(side, photos) for _ in range(trials)), side))
        except Exception as error:  # Each engine refuses a graph in its own way.
            failure = error
    if not timed:
        raise UnavailableError((str(failure).strip() or repr(failure)).splitlines()[0])
    return min(timed, key=lambda pair: pair[0])[1]


def _saturated(server: HttpServer, photos: list[bytes], count: int) -> float:
    with ThreadPoolExecutor(CLIENTS) as clients:
        rates = []
        for _ in range(3):  # The first rounds record the graphs of the larger batches.
            start = time.perf_counter()
            list(clients.map(server.detect, (photos[n % len(photos)] for n in range(count))))
            rates.append(count / (time.perf_counter() - start))
    return rates[-1]


def describe(program: Path, source: str, photos: list[Path], work: Path, device: str) -> Model:
    """`device` is the peers'. An export for them goes into `work`."""
    inspect = [str(program), "inspect", source, "--json"]
    reply = subprocess.run(inspect, capture_output=True, check=True).stdout
    described = json.loads(reply)
    architecture = described["architecture"]

    @functools.cache
    def onnx() -> Path:
        if architecture.startswith("onnx:"):
            return Path(source)
        path = work / f"{architecture}-gpu.onnx"
        if architecture in YOLO_CHECKPOINTS:
            padded = yolo_exports.padded_shape(photos, described["settings"])
            yolo_exports.export(Path(source), padded, path)
        else:
            frameworks.export(source, architecture, photos, path)
        return path

    return Model(source, architecture, onnx, device)


def race(
    title: str, program: Path, model: Model, paths: list[Path], rounds: int, seconds: float = 3600
) -> Race:
    """One image at a time, from a JPEG's bytes to boxes. Boxcar is timed at its HTTP client."""
    photos = [path.read_bytes() for path in paths]
    result = Race(title)
    flags = ["--device", "cuda", "--precision", "f16", "--max-batch-size", LARGEST_BATCH]
    with serve(program, model.source, *flags, seconds=seconds) as server:
        timings = []

        def boxcar(photo: bytes) -> int:
            reply = server.detect(photo)
            timings.append(reply["timings"])
            return len(reply["detections"])

        sides: dict[str, Side] = {BOXCAR: boxcar}
        for engine in PEERS:
            try:
                sides[engine] = _best_variant(engine, model, photos, min(rounds, 3))
            except UnavailableError as error:
                result.absences[engine] = str(error)
        result.boxes = {name: sum(map(side, photos)) for name, side in sides.items()}
        names = list(sides)
        for number in range(rounds):
            for name in names[number % len(names) :] + names[: number % len(names)]:
                result.seconds.setdefault(name, []).append(_seconds(sides[name], photos))
        for stage in ("decode", "preprocess", "inference"):
            result.stages[stage] = statistics.median(each[f"{stage}_ms"] for each in timings)
        result.images_a_second = _saturated(server, photos, 20 * rounds)
    return result
