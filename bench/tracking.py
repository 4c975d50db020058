"""Scores Boxcar's tracker beside the `trackers` package's ByteTrack, and prints tables.

PYTHONPATH=tests build/venv/bin/python -m bench.tracking
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from support import tracking
from support.paths import shared
from support.yolo import restored

# The tracker's constants were chosen on other seeds.
SEEDS = range(100, 110)
TRACKERS: dict[str, Callable[[Any], Any]] = {
    "Boxcar": partial(tracking.boxcar_tracks, threshold=0.25),
    "ByteTrack": tracking.bytetrack_tracks,
    "ByteTrack, told the times": partial(
        tracking.bytetrack_tracks, timed=True, frame_rate=tracking.MOT_RATE
    ),
}


def cases() -> Iterator[tuple[str, list[Any]]]:
    for name in tracking.MOT_SEQUENCES:
        sequence, truth = tracking.mot15(name)
        yield name, [(sequence, truth)]
        yield "  backwards", [([(-time, rows) for time, rows in sequence[::-1]], truth[::-1])]
        yield "  half dropped", [tracking.thinned(sequence, truth, 0.5, seed) for seed in SEEDS]
        for every in (5, 12):
            starts = range(every)
            yield f"  every {every}th", [(sequence[i::every], truth[i::every]) for i in starts]
    for rate in (25, 5, 2):
        yield f"Simulated, {rate} a second", [tracking.simulated_street(s, rate) for s in SEEDS]


def main() -> None:
    print("| MOTA / IDF1 |", " | ".join(TRACKERS), "|")
    for name, runs in cases():
        means = (
            np.mean([tracking.mota_and_idf1(track(boxes), truth) for boxes, truth in runs], axis=0)
            for track in TRACKERS.values()
        )
        print(f"| {name} |", " | ".join(f"{mota:.1f} / {idf1:.1f}" for mota, idf1 in means), "|")

    print("\n| Ids / boxes with one | Boxcar | ByteTrack |")
    for video in sorted(shared("data/video").glob("*.mp4")):
        found = partial(tracking.detect_in_video, restored("yolo11n"), video)
        tracked = [one for frame in found("--track") for one in frame["detections"]]
        ours = [one["track_id"] for one in tracked if "track_id" in one]
        theirs = tracking.bytetrack_tracks(tracking.sequence_of(found()))
        ids, boxes = tracking.ids_and_boxes(theirs)
        print(f"| {video.name} | {len(set(ours))} / {len(ours)} | {ids} / {boxes} |")


if __name__ == "__main__":
    main()
