"""Times every side on one case, in float32."""

import hashlib
import json
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from support.command import boxcar as run_boxcar
from support.parity import agreement

from bench import machine, sides
from bench.cases import WORK, Case
from bench.peers import YOLO, Setup, threshold_of
from bench.race import Start, Timing, log, race, ratio
from bench.sides import BOXCAR, LIGHT_VARIANTS, VARIANTS, Side

STARTS = 3


@dataclass
class Result:
    title: str
    profile: dict[str, Any]
    peak_rate: float
    # The rest are by engine.
    latency: dict[str, Timing] = field(default_factory=dict)
    saturated: dict[str, Timing] = field(default_factory=dict)
    first_answer: dict[str, Timing] = field(default_factory=dict)
    peak_memory: dict[str, int] = field(default_factory=dict)
    agreement: dict[str, float] = field(default_factory=dict)
    reference_detections: int = 0


def lead(timings: dict[str, Timing]) -> tuple[str, float]:
    """The fastest peer, and the median over the rounds of its time over Boxcar's."""
    fastest = min((name for name in timings if name != BOXCAR), key=lambda n: timings[n].median)
    return fastest, ratio(timings[fastest], timings[BOXCAR])


def exported(case: Case, architecture: str) -> Path:
    if architecture == YOLO:
        return Path(case.model)
    files = [path for path in [Path(case.model), *case.photos] if path.exists()]
    key = str([case.model, *((path, path.stat().st_mtime) for path in files)])
    onnx = WORK / f"{architecture}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.onnx"
    if not onnx.exists():
        log("  exporting to ONNX")
        command = [sys.executable, "-m", "bench.frameworks", case.model, architecture, str(onnx)]
        subprocess.run([*command, *case.photos], check=True, stdout=sys.stderr)
    return onnx


def _for_checking(photos: list[Path], onnx: Path) -> list[Path]:
    """A DETR's are resized beforehand.

    The peers without PyTorch resize with Pillow. It rounds some pixels unlike transformers, which
    is enough to move a few scores past the tolerance.
    """
    recipe = onnx.with_suffix(".json")
    if not recipe.exists():
        return photos
    from support.oracles import upright

    sizes = json.loads(recipe.read_text())["sizes"]
    copies = [WORK / f"resized-{number}.png" for number in range(len(photos))]
    for photo, copy in zip(photos, copies, strict=True):
        image = upright(photo)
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
                    peaks[side.engine].append(sides.memory_of(side.pid))
    for (engine, _), timing in sorted(timings.items(), key=lambda item: -item[1].median):
        result.first_answer[engine] = timing
        result.peak_memory[engine] = min(peaks[engine])


def compare(case: Case, threads: int, rounds: int, measures: list[str]) -> Result:
    log(case.title)
    architecture = json.loads(run_boxcar("inspect", case.model, "--json").stdout)["architecture"]
    onnx = str(exported(case, architecture))
    served = onnx if case.as_onnx else case.model
    flags = ["--threads", threads, "--runs", 2, "--profile", "--json"]
    profile = json.loads(run_boxcar("bench", served, *case.photos, *flags).stdout)
    result = Result(case.title, profile, machine.peak_rate(profile["instruction_set"], threads))
    base = Setup("", "", case.model, architecture, onnx, threads, 1)
    peers = [name for name in VARIANTS if name != "PyTorch" or not case.as_onnx]
    setups, light = (
        [replace(base, engine=name, variant=variant) for name in peers for variant in table[name]]
        for table in (VARIANTS, LIGHT_VARIANTS)
    )

    def starts(chosen: list[Setup]) -> list[Start]:
        return [
            partial(sides.boxcar, served, threads),
            *(partial(sides.peer, p) for p in chosen),
        ]

    found = {}
    checked = _for_checking(case.photos, Path(onnx))

    def check(side: Side) -> None:
        found[side.engine, side.settings] = side.detect(checked).found

    log("  one image at a time")
    loads = [[photo] for photo in islice(cycle(case.photos), rounds)]
    result.latency = race(starts(setups), check, case.photos[:1], loads)
    threshold = threshold_of(architecture)
    reference = (
        found["ONNX Runtime", "all optimisations"] if case.as_onnx else found["PyTorch", "eager"]
    )
    for engine, timing in result.latency.items():
        pair = found[engine, timing.settings], reference
        result.agreement[engine], result.reference_detections = agreement(*pair, threshold)

    if case.as_onnx:
        return result

    chosen = [s for s in setups if s.variant == result.latency[s.engine].settings]
    if "saturated" in measures:
        log("  saturated")
        # A stream for each thread, or for each four, or one for all.
        counts = sorted({1, max(threads // 4, 1), threads})
        streamed = [replace(setup, streams=count) for setup in chosen for count in counts]
        # Copies of one photo, so that a peer's streams end together and none stands idle.
        wave = case.photos[:1] * threads

        def warm(side: Side) -> None:
            side.detect(wave)

        saturate = partial(race, starts(streamed), warm, wave, [2 * wave] * max(rounds // 2, 1))
        try:
            result.saturated = saturate()
        except sides.PeerHungError as hung:
            log(f"  {hung}; starting these rounds again")
            result.saturated = saturate()
    if "start" in measures:
        log("  from start to the first answer")
        _time_starts(starts(light), case.photos[0], result)
    return result
