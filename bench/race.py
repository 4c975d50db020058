"""Times sides in interleaved rounds."""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bench.sides import Side, Start, is_busy

PAUSE = 0.05
LONGEST_PAUSE = 0.5
TRIALS = 2


@dataclass
class Timing:
    """Seconds an image, one figure for each round."""

    settings: str
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def ratio(theirs: Timing, ours: Timing) -> float:
    """The median over the rounds of their time over ours."""
    return statistics.median(a / b for a, b in zip(theirs.seconds, ours.seconds, strict=True))


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _settle(running: list[Side]) -> None:
    """Waits for idle threads to stop spinning, so that they take nothing from the next side."""
    deadline = time.monotonic() + LONGEST_PAUSE
    time.sleep(PAUSE)
    while any(map(is_busy, running)) and time.monotonic() < deadline:
        time.sleep(PAUSE / 5)


def _interleaved(running: list[Side], loads: list[list[Path]]) -> list[Timing]:
    """A round for each load. The order rotates, so that no side always follows another."""
    timings = [Timing(side.settings) for side in running]
    for number, photos in enumerate(loads):
        for place in range(len(running)):
            index = (number + place) % len(running)
            _settle(running)
            timings[index].seconds.append(running[index].detect(photos).seconds / len(photos))
    return timings


def race(
    starts: list[Start],
    warm: Callable[[Side], None],
    trial: list[Path],
    loads: list[list[Path]],
) -> dict[str, Timing]:
    """Each engine's timing, in the variant that was quickest on the trial's photos."""
    with ExitStack() as stack:
        running = [stack.enter_context(start()) for start in starts]
        for side in running:
            warm(side)
        engines = [side.engine for side in running]
        rivals = [side for side in running if engines.count(side.engine) > 1]
        times = zip(_interleaved(rivals, [trial] * TRIALS), rivals, strict=True)
        best = {side.engine: side for side in running}
        best |= {side.engine: side for _, side in sorted(times, key=lambda t: -min(t[0].seconds))}
        return dict(zip(best, _interleaved(list(best.values()), loads), strict=True))
