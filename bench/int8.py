"""Quantizes one case with each side's own tool, then scores and times them all."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from support.command import boxcar as run_boxcar

from bench import sides
from bench.cases import WORK, Case
from bench.compare import Result, exported, lead
from bench.labelled import Labelled
from bench.peers import Setup
from bench.race import Start, Timing, log, race
from bench.sides import BOXCAR, VARIANTS, Side

OURS = f"{BOXCAR} int8"
OWN_FLOAT = f"{BOXCAR} float32"
# Each peer's row, and the end of its file's name.
PEERS = {
    "ONNX Runtime": ("ONNX Runtime int8", "ort.onnx"),
    "OpenVINO": ("OpenVINO int8 (NNCF)", "nncf.xml"),
}
MOST_DROP = 1
THRESHOLD = 0.05  # As for any published mAP.


@dataclass
class Int8Result:
    title: str
    # By row. A float32 peer finds the same boxes as Boxcar, and is not scored again.
    latency: dict[str, Timing] = field(default_factory=dict)
    map: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def is_accurate(self, row: str) -> bool:
        return row not in self.map or self.map[OWN_FLOAT] - self.map[row] <= MOST_DROP

    def rival(self) -> str:
        """The fastest peer that keeps its accuracy."""
        peers = [row for row in self.latency if row not in (OURS, OWN_FLOAT)]
        return min(filter(self.is_accurate, peers), key=lambda row: self.latency[row].median)


@contextmanager
def _as_row(row: str, start: Start) -> Iterator[Side]:
    with start() as side:
        side.engine = row
        yield side


def _quantized(setup: Setup, end: str, photos: list[Path]) -> Setup:
    """The export's name stands for the model and the photos, so this is done once."""
    source = Path(setup.onnx)
    output = source.with_name(f"{source.stem}-{end}")
    if not output.exists():
        command = [sys.executable, "-m", "bench.quantizers", json.dumps(asdict(setup))]
        done = subprocess.run([*command, output, *photos], capture_output=True, text=True)
        if done.returncode != 0:
            log(done.stderr)
            errors = [line for line in done.stderr.splitlines() if "Error" in line]
            raise sides.PeerFailedError(errors[-1] if errors else f"status {done.returncode}")
    if source.with_suffix(".json").exists():
        shutil.copy(source.with_suffix(".json"), output.with_suffix(".json"))
    return replace(setup, onnx=str(output))


def _score(start: Start, photos: Labelled) -> float:
    with start() as side:
        return photos.map_of([side.detect([photo]).found[0] for photo in photos.scored])


def compare_int8(
    case: Case, photos: Labelled, in_float: Result, threads: int, rounds: int
) -> Int8Result:
    result = Int8Result(case.title)
    architecture = in_float.profile["architecture"]
    everything = replace(case, photos=case.photos + photos.calibration + photos.scored)
    onnx = str(exported(everything, architecture))
    base = Setup("", "", case.model, architecture, onnx, threads, 1, THRESHOLD)

    log(f"  {OURS}")
    folder = WORK / f"{architecture}-int8"
    flags = ["--threads", threads, "--output", folder, "--force"]
    log(run_boxcar("quantize", case.model, *photos.calibration, *flags, timeout=None).stdout)
    starts: list[Start] = []
    for row, model in {OURS: str(folder), OWN_FLOAT: case.model}.items():
        start = partial(sides.boxcar, model, threads, threshold=THRESHOLD)
        result.map[row] = _score(start, photos)
        starts.append(partial(_as_row, row, start))

    for engine, (row, end) in PEERS.items():
        log(f"  {row}")
        try:
            setup = _quantized(replace(base, engine=engine), end, photos.calibration)
            variants = [partial(sides.peer, replace(setup, variant=v)) for v in VARIANTS[engine]]
            result.map[row] = _score(variants[0], photos)
            starts += [partial(_as_row, row, variant) for variant in variants]
        except (sides.PeerFailedError, sides.PeerHungError) as error:
            result.failures[row] = str(error)

    engine = lead(in_float.latency)[0]
    fastest = replace(base, engine=engine, variant=in_float.latency[engine].settings)
    starts.append(partial(_as_row, f"{engine} float32", partial(sides.peer, fastest)))

    def warm(side: Side) -> None:
        side.detect(case.photos)

    log("  one image at a time")
    loads = [[photo] for photo in islice(cycle(case.photos), rounds)]
    result.latency = race(starts, warm, case.photos[:1], loads)
    return result
