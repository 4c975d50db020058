"""Quantizes one case with each side's own tool, then scores and times them all."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from support.command import boxcar as run_boxcar
from support.paths import BOXCAR as PROGRAM

from bench import sides
from bench.cases import WORK, Case
from bench.compare import Result, digest, exported, lead, lone_loads
from bench.labelled import Labelled
from bench.peers import Setup, is_yolo
from bench.race import Timing, log, race
from bench.sides import BOXCAR, Side, Start, named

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


def _quantized(setup: Setup, end: str, photos: list[Path]) -> Setup:
    """The file's name stands for the export and the photos, so this is done once."""
    source = Path(setup.onnx)
    output = source.with_name(f"{source.stem}-{digest(*photos)}-{end}")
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


def _our_quantized(model: str, onnx: Path, photos: list[Path], threads: int) -> Path:
    """It is made again for each new build."""
    folder = WORK / f"{onnx.stem}-int8"
    stamp, sources = folder.with_suffix(".stamp"), digest(PROGRAM, *photos)
    if not (folder.exists() and stamp.exists() and stamp.read_text() == sources):
        flags = ["--threads", threads, "--output", folder, "--force"]
        log(run_boxcar("quantize", model, *photos, *flags, timeout=None).stdout)
        stamp.write_text(sources)
    return folder


def _in_shape_of(onnx: Path) -> list[str]:
    """The flags that make Boxcar letterbox every photo as the peers do for a YOLO's export."""
    recipe = onnx.with_suffix(".json")
    if not recipe.exists():
        return []
    padded = json.loads(recipe.read_text())["padded"]
    return [f"--set=fixed_size={padded}", "--set=size_divisible=1"]


def _score(start: Start, photos: Labelled) -> float:
    with start() as side:
        return photos.map_of([side.detect([photo]).found[0] for photo in photos.scored])


def compare_int8(
    case: Case, photos: Labelled, in_float: Result, threads: int, rounds: int
) -> Int8Result:
    result = Int8Result(case.title)
    base = in_float.setup
    architecture = base.architecture
    scoring: list[str] = []
    if is_yolo(architecture):
        # Its time depends on the threshold, so it is timed at the usual one.
        scoring = [*_in_shape_of(Path(base.onnx)), f"--set=box_score_thresh={THRESHOLD}"]
    else:
        everything = replace(case, photos=case.photos + photos.calibration + photos.scored)
        base = replace(base, onnx=str(exported(everything, architecture)), threshold=THRESHOLD)

    log(f"  {OURS}")
    folder = _our_quantized(case.model, Path(base.onnx), photos.calibration, threads)
    starts: list[Start] = []
    for row, model in {OURS: str(folder), OWN_FLOAT: case.model}.items():
        boxcar = partial(sides.boxcar, model, threads, in_turn=True)
        result.map[row] = _score(partial(boxcar, *scoring, threshold=THRESHOLD), photos)
        starts.append(partial(named, row, partial(boxcar, threshold=base.threshold)))

    for engine, (row, end) in PEERS.items():
        if engine not in in_float.latency:
            continue
        log(f"  {row}")
        try:
            setup = _quantized(replace(base, engine=engine), end, photos.calibration)
            setups = [replace(setup, variant=v) for v in sides.variants_of(engine, architecture)]
            scored = replace(setups[0], threshold=THRESHOLD)
            result.map[row] = _score(partial(sides.peer, scored), photos)
            starts += [partial(named, row, partial(sides.peer, each)) for each in setups]
        except (sides.PeerFailedError, sides.PeerHungError) as error:
            result.failures[row] = str(error)

    engine = lead(in_float.latency)[0]
    fastest = replace(base, engine=engine, variant=in_float.latency[engine].settings)
    starts.append(partial(named, f"{engine} float32", partial(sides.peer, fastest)))

    def warm(side: Side) -> None:
        side.detect(case.photos)

    log("  one image at a time")
    loads = lone_loads(case.photos, architecture, rounds)
    result.latency = race(starts, warm, loads[0], loads)
    return result
