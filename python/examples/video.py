"""Streams a video file, a URL or a camera through a model, and draws what it finds.

pip install pillow av opencv-python
python python/examples/video.py 0 --load best.pt            # the first camera, in a window
python python/examples/video.py street.mp4 --server localhost:8001 --track --output boxes.mp4
"""

import argparse
import contextlib
import itertools
import statistics
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import boxcar

Picture = NDArray[Any]

# Writing repeats drops more frames, so without a limit a slow disk would fall ever further behind.
MOST_REPEATS = 60
FASTEST_RATE = 240


def read(capture: cv2.VideoCapture) -> Iterator[Picture]:
    while True:
        ok, frame = capture.read()
        if not ok:
            return
        yield frame


def draw(found: boxcar.Detections) -> Picture:
    picture: Picture = cv2.cvtColor(np.asarray(found.draw()), cv2.COLOR_RGB2BGR)
    return picture


def rate_of(results: list[boxcar.Detections]) -> float:
    """The frames a second that were taken, whether or not they were dropped."""
    steps = [
        ((after.time or 0) - (before.time or 0)) / (after.dropped + 1)
        for before, after in itertools.pairwise(results)
    ]
    step = statistics.median(steps) if steps else 0
    return round(min(1 / step, FASTEST_RATE), 2) if step > 0 else 25


def at_full_rate(results: Iterable[boxcar.Detections]) -> Iterator[Picture]:
    """A picture also stands for the frames dropped before it, or a recording would play fast."""
    for found in results:
        yield from [draw(found)] * min(found.dropped + 1, MOST_REPEATS)


def show(pictures: Iterable[Picture]) -> None:
    for picture in pictures:
        cv2.imshow("Boxcar (q quits)", picture)
        if cv2.waitKey(1) == ord("q"):
            return


def write(pictures: Iterable[Picture], path: Path, rate: float) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for picture in pictures:
            if writer is None:
                codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
                writer = cv2.VideoWriter(str(path), codec, rate, picture.shape[1::-1])
                stack.callback(writer.release)
                if not writer.isOpened():
                    sys.exit(f"cannot write {path}; name an .mp4 or .avi in a folder that exists")
            writer.write(picture)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", help="a video file, a URL, or a camera's number")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--load", metavar="MODEL", help="a model to run here, with no server")
    where.add_argument("--server", default="localhost:8001", help="the gRPC address")
    parser.add_argument("--model", help="the model's name, if the server has several")
    parser.add_argument("--threshold", type=float, help="the score to beat")
    parser.add_argument("--track", action="store_true", help="give each object an id")
    parser.add_argument("--every", type=int, default=1, help="take every Nth frame of a video")
    parser.add_argument("--output", type=Path, help="a video to write, in place of a window")
    arguments = parser.parse_args()
    if arguments.output and arguments.output.resolve() == Path(arguments.source).resolve():
        parser.error("--output would overwrite the source")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    source, track = arguments.source, arguments.track
    options = boxcar.Options(model=arguments.model, threshold=arguments.threshold, keep_image=True)

    with contextlib.ExitStack() as stack:
        client = boxcar.load(arguments.load) if arguments.load else boxcar.Client(arguments.server)
        stack.callback(client.close)
        if source.isdigit():
            capture = cv2.VideoCapture(int(source))
            stack.callback(capture.release)
            if not capture.isOpened():
                sys.exit(f"cannot open camera {source}")
            options["bgr"] = True
            results = client.stream(read(capture), track=track, latest_only=True, **options)
        else:
            results = client.video(source, track=track, every=arguments.every, **options)
        stack.callback(results.close)
        if arguments.output:
            first = list(itertools.islice(results, 10))
            write(at_full_rate(itertools.chain(first, results)), arguments.output, rate_of(first))
        else:
            show(map(draw, results))


if __name__ == "__main__":
    try:
        main()
    except (boxcar.LoadError, boxcar.RequestError, ImportError, OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
