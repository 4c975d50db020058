"""Times every side on one case, in float32 and at its default precision."""

import hashlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from support.command import boxcar as run_boxcar
from support.parity import agreement

from bench import machine, sides, yolo_exports
from bench.cases import WORK, Case
from bench.peers import YOLO_CHECKPOINTS, YOLO_EXPORT, Setup, is_detr, is_yolo, upright
from bench.race import Timing, log, race, ratio
from bench.sides import BOXCAR, BOXCAR_BF16, LIGHT_VARIANTS, Detections, Side, Start

STARTS = 3


@dataclass
class Result:
    title: str
    profile: dict[str, Any]
    peak_rate: float
    setup: Setup  # What its peers have in common.
    # The rest are by engine.
    latency: dict[str, Timing] = field(default_factory=dict)
    saturated: dict[str, Timing] = field(default_factory=dict)
    first_answer: dict[str, Timing] = field(default_factory=dict)
    peak_memory: dict[str, int] = field(default_factory=dict)
    agreement: dict[str, float] = field(default_factory=dict)
    default_latency: dict[str, Timing] = field(default_factory=dict)
    default_agreement: dict[str, float] = field(default_factory=dict)
    reference_detections: int = 0


def lead(timings: dict[str, Timing], ours: str = BOXCAR) -> tuple[str, float]:
    """The fastest peer, and the median over the rounds of its time over ours."""
    peers = (name for name in timings if not name.startswith(BOXCAR))
    fastest = min(peers, key=lambda name: timings[name].median)
    return fastest, ratio(timings[fastest], timings[ours])


def digest(*sources: str | Path) -> str:
    """It changes with the sources, and with the times of those that are files."""
    files = [path for path in map(Path, sources) if path.exists()]
    key = str([sources[0], *((path, path.stat().st_mtime) for path in files)])
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def _export(onnx: Path, module: str, *arguments: object) -> Path:
    if not onnx.exists():
        log("  exporting to ONNX")
        command = [sys.executable, "-m", module, *map(str, arguments)]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return onnx


def exported(case: Case, architecture: str) -> Path:
    if architecture == YOLO_EXPORT:
        return Path(case.model)
    if architecture in YOLO_CHECKPOINTS:
        width, height = yolo_exports.padded_shape(case.photos, _inspect(case.model)["settings"])
        onnx = WORK / f"{architecture}-{digest(case.model)}-{width}x{height}.onnx"
        return _export(onnx, "bench.yolo_exports", case.model, width, height, onnx)
    onnx = WORK / f"{architecture}-{digest(case.model, *case.photos)}.onnx"
    return _export(onnx, "bench.frameworks", case.model, architecture, onnx, *case.photos)


@cache
def _inspect(model: str) -> Any:
    return json.loads(run_boxcar("inspect", model, "--json").stdout)


def lone_loads(photos: list[Path], architecture: str, rounds: int) -> list[list[Path]]:
    """Each round's photos. One is too short a time for a YOLO, which gets them all in turn."""
    if is_yolo(architecture):
        return [photos] * rounds
    return [[photo] for photo in islice(cycle(photos), rounds)]


def _for_checking(photos: list[Path], setup: Setup) -> list[Path]:
    """A DETR's are resized beforehand.

    The peers without PyTorch resize with Pillow. It rounds some pixels unlike transformers, which
    is enough to move a few scores past the tolerance.
    """
    if not is_detr(setup.architecture):
        return photos
    sizes = json.loads(Path(setup.onnx).with_suffix(".json").read_text())["sizes"]
    copies = [WORK / f"resized-{number}.png" for number in range(len(photos))]
    for photo, copy in zip(photos, copies, strict=True):
        image = upright(photo.read_bytes())
        image.resize(sizes[f"{image.width}x{image.height}"]).save(copy)
    return copies


def _time_starts(starts: list[Start], photo: Path, result: Result) -> None:
    """Each engine gets its quickest variant's time, and its leanest one's memory."""
    timings: dict[tuple[str, str], Timing] = {}
    peaks: dict[str, list[int]] = defaultdict(list)
    for number in range(STARTS):
        for start in starts:
            began = time.perf_counter()
            with start() as side:
                side.detect([photo])
                timing = timings.setdefault((side.engine, side.settings), Timing(side.settings))
                timing.seconds.append(time.perf_counter() - began)
                if number == STARTS - 1:  # By now, a variant with a cache has filled it.
                    side.detect([photo])
                    peaks[side.engine].append(sides.memory_of(side.pids[0]))
    for (engine, _), timing in sorted(timings.items(), key=lambda item: -item[1].median):
        result.first_answer[engine] = timing
        result.peak_memory[engine] = min(peaks[engine])


def _saturated(
    case: Case, ours: Start, chosen: list[Setup], threads: int, rounds: int
) -> dict[str, Timing]:
    # A stream for each thread, or for each four, or one for all.
    counts = sorted({1, max(threads // 4, 1), threads})
    peers = [partial(sides.peer, replace(setup, streams=n)) for setup in chosen for n in counts]
    # The same photos for each stream, so that a peer's streams end together and none stands idle.
    wave = lone_loads(case.photos, chosen[0].architecture, 1)[0] * threads

    def warm(side: Side) -> None:
        side.detect(wave)

    saturate = partial(race, [*peers, ours], warm, wave, [2 * wave] * max(rounds // 2, 1))
    try:
        return saturate()
    except sides.PeerHungError as hung:
        log(f"  {hung}; starting these rounds again")
        return saturate()


def compare(
    case: Case, threads: int, rounds: int, measures: list[str], wanted: list[str]
) -> Result | None:
    """It gives nothing if none of the `wanted` peers runs this model."""
    log(case.title)
    architecture = _inspect(case.model)["architecture"]
    peers = [name for name in sides.peers_of(architecture, case.as_onnx) if name in wanted]
    if not peers:
        log("  left out, since none of --peers runs it")
        return None
    onnx = exported(case, architecture)
    yolo_exports.convert(onnx, peers)
    served = str(onnx) if case.as_onnx else case.model
    flags = ["--threads", threads, "--runs", 2, "--profile", "--json"]
    profile = json.loads(run_boxcar("bench", served, *case.photos, *flags).stdout)
    base = Setup("", "", case.model, architecture, str(onnx), threads, 1)
    peak_rate = machine.peak_rate(profile["instruction_set"], threads)
    result = Result(case.title, profile, peak_rate, base)
    boxcar = partial(sides.boxcar, served, threads)
    loads = lone_loads(case.photos, architecture, rounds)
    checked = _for_checking(case.photos, base)
    found: dict[tuple[str, str], list[Detections]] = {}

    def check(side: Side) -> None:
        found[side.engine, side.settings] = side.detect(checked).found

    def alone(setups: list[Setup], *others: Start) -> dict[str, Timing]:
        starts: list[Start] = [partial(sides.peer, setup) for setup in setups]
        return race([*starts, partial(boxcar, in_turn=True), *others], check, loads[0], loads)

    log("  one image at a time")
    variants = {name: sides.variants_of(name, architecture) for name in peers}
    result.latency = alone([replace(base, engine=n, variant=v) for n in peers for v in variants[n]])
    reference = found[peers[0], variants[peers[0]][-1]]

    def agreements(timings: dict[str, Timing]) -> dict[str, float]:
        return {
            engine: agreement(found[engine, timing.settings], reference, base.least_score)[0]
            for engine, timing in timings.items()
        }

    result.agreement = agreements(result.latency)
    result.reference_detections = agreement(reference, reference, base.least_score)[1]
    if case.as_onnx:
        return result

    chosen = [replace(base, engine=name, variant=result.latency[name].settings) for name in peers]
    if "defaults" in measures:
        log("  at each engine's default precision")
        in_bf16 = partial(boxcar, "--precision", "bf16", in_turn=True)
        has_bf16 = profile["instruction_set"] == "avx512" and machine.has_bf16()
        others = [partial(sides.named, BOXCAR_BF16, in_bf16)] if has_bf16 else []
        try:
            result.default_latency = alone([replace(s, in_float32=False) for s in chosen], *others)
        except (sides.PeerFailedError, sides.PeerHungError) as error:
            log(f"  {error}; this row is left out")
        result.default_agreement = agreements(result.default_latency)
    if "saturated" in measures:
        log("  saturated")
        result.saturated = _saturated(case, boxcar, chosen, threads, rounds)
    if "start" in measures:
        log("  from start to the first answer")
        light = (replace(base, engine=n, variant=v) for n in peers for v in LIGHT_VARIANTS[n])
        _time_starts([boxcar, *(partial(sides.peer, s) for s in light)], case.photos[0], result)
    return result
