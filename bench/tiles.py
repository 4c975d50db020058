"""`boxcar detect --tile` against SAHI, on a mosaic of the shared COCO photos.

Run it as `PYTHONPATH=tests build/venv/bin/python -m bench.tiles`.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from support import yolo
from support.command import detect
from support.mosaic import load_sahi, mean_average_precision, write_mosaic

ROUNDS = 3
TILE = 640
THRESHOLD = 0.25


def main() -> None:
    model = yolo.restored("yolo11n")
    sahi = load_sahi(model, THRESHOLD)
    with tempfile.TemporaryDirectory() as folder:
        mosaic = Path(folder) / "mosaic.jpg"
        truth = write_mosaic(mosaic, 10, 10)
        sides: dict[str, Callable[[], object]] = {
            "SAHI, loaded and warm": lambda: sahi(mosaic, TILE),
            "Boxcar, the whole command": lambda: detect(model, [mosaic], "--tile", TILE)[0],
        }
        scores = {name: mean_average_precision(truth, run()) for name, run in sides.items()}
        torch.set_num_threads(len(os.sched_getaffinity(0)))  # Ultralytics leaves a core idle.
        times: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(ROUNDS):
            for name, run in sides.items():
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
    for name in sides:
        print(f"{name}: mAP {100 * scores[name]:.1f}, {statistics.median(times[name]):.2f} s")
    leads = [theirs / ours for theirs, ours in zip(*times.values(), strict=True)]
    print(f"Boxcar's lead: {statistics.median(leads):.2f} ({min(leads):.2f} to {max(leads):.2f})")


if __name__ == "__main__":
    main()
