"""What a call from Python adds to the program's own time, for a 640x480 array.

Run it as `PYTHONPATH=python:tests build/venv/bin/python -m bench.python_load MODEL`. It compares
`boxcar.load` with a client of a server on loopback, and fails if the first adds more than 1 ms.
"""

import argparse
import os
import statistics
import sys
import time
from typing import Any

import boxcar
import numpy as np
from PIL import Image
from support.paths import BOXCAR, shared
from support.server import serve

PHOTOS = 25
ROUNDS = 6
TARGET_MS = 1.0


def added_ms(detector: Any, array: Any) -> float:
    """The call's time, less the time from the request's arrival in the pipeline to its answer."""
    start = time.perf_counter()
    found = detector.detect(array)
    return float((time.perf_counter() - start) * 1000 - found.timings["total_ms"])


def main() -> None:
    os.environ["BOXCAR_EXECUTABLE"] = str(BOXCAR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as yolo11n.pt")
    weights = parser.parse_args().model
    photos = sorted(shared("data/coco/images").glob("*.jpg"))[:PHOTOS]
    arrays = [np.asarray(Image.open(photo).convert("RGB").resize((640, 480))) for photo in photos]
    with (
        boxcar.load(weights) as model,
        serve(weights) as server,
        boxcar.Client(server.address) as client,
    ):
        sides = {"boxcar.load": model, "boxcar.Client": client}
        added: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(ROUNDS):
            for name, detector in sides.items():
                detector.detect(arrays[0])
                added[name] += [added_ms(detector, array) for array in arrays]
    for name, times in added.items():
        median, high = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        print(f"{name} adds {median:.2f} ms; 90% of {len(times)} calls add under {high:.2f} ms")
    if statistics.median(added["boxcar.load"]) > TARGET_MS:
        sys.exit(f"boxcar.load is over its target of {TARGET_MS} ms")


if __name__ == "__main__":
    main()
