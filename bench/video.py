"""How near a video comes to the model's saturated rate, and its memory over an hour of video.

Run it as `PYTHONPATH=tests build/venv/bin/python -m bench.video [rate] [memory]`.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image
from support.cameras import children_of
from support.paths import BOXCAR, shared
from support.videos import H264, ffmpeg, opencv_frames, pattern

# A run's first and last lines are left out of its rate, since the queues then fill and drain.
MARGIN = 20
HOUR_AT_TEN_A_SECOND = 36_000


def _detect(*arguments: object) -> subprocess.Popen[bytes]:
    command = [str(part) for part in (BOXCAR, "detect", "--model", *arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _lines_a_second(*arguments: object) -> float:
    with _detect(*arguments) as process:
        assert process.stdout
        times = [time.perf_counter() for _ in process.stdout][MARGIN:-MARGIN]
    assert process.returncode == 0
    return (len(times) - 1) / (times[-1] - times[0])


def rate(model: Path, folder: Path, rounds: int, frames: int, size: str | None) -> None:
    """The saturated side gets the same frames as BMP files, which need next to no decoding."""
    clip = shared("data/video/one-by-one-person-detection.mp4")
    codec = ["-s", size, *H264] if size else ["-c", "copy"]
    video = ffmpeg("-i", clip, "-frames:v", frames, *codec, folder / "clip.mp4")
    (folder / "frames").mkdir()
    for number, pixels in enumerate(opencv_frames(video)):
        Image.fromarray(pixels).save(folder / f"frames/{number:05}.bmp")
    sides: dict[str, list[object]] = {
        "Saturated": [folder / "frames"],
        "The video": [video],
        "With --track": [video, "--track"],
        "With --draw": [video, "--draw", folder / "drawn"],
    }
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            rates[name].append(_lines_a_second(model, *sides[name]))
        print(f"Round {number + 1}:", *(f"{ours[-1]:.1f}" for ours in rates.values()), flush=True)
    for name, ours in rates.items():
        shares = [one / full for one, full in zip(ours, rates["Saturated"], strict=True)]
        print(
            f"{name}: {statistics.median(ours):.1f} frames a second, "
            f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
        )


def _resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def memory(model: Path, folder: Path) -> None:
    """The frames and the network's input are small, so that the hour takes minutes."""
    minute = pattern(folder / "minute.mp4", size="96x64", frames=600)
    hour = ffmpeg("-stream_loop", 59, "-i", minute, "-c", "copy", folder / "hour.mp4")
    flags = ["--set", "fixed_size=[96, 64]", "--threshold", 0.01, "--track", "--draw", folder / "d"]
    marks = {600 * minutes: minutes for minutes in (1, 5, 15, 30, 45, 59)}
    count = boxes = 0
    with _detect(model, hour, *flags) as process:
        assert process.stdout
        for count, line in enumerate(process.stdout, 1):
            boxes += line.count(b'"box"')
            if count in marks:
                children = sum(map(_resident_mib, children_of(process)))
                print(
                    f"After {marks[count]} min: Boxcar {_resident_mib(process.pid):.1f} MiB, "
                    f"FFmpeg's decoder and encoder {children:.1f} MiB"
                )
    assert (process.returncode, count) == (0, HOUR_AT_TEN_A_SECOND)
    print(f"{count} frames and {boxes} boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=["rate", "memory"], help="rate, memory")
    parser.add_argument("--model", type=Path, help="a YOLO's file; the default is YOLO11n")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--frames", type=int, default=300, help="in each run")
    parser.add_argument("--size", help="such as 1920x1080; the default is the clip's 768x432")
    options = parser.parse_args()
    model = options.model
    if not model:
        from support import yolo  # It brings in torch, which takes seconds.

        model = yolo.restored("yolo11n")
    with tempfile.TemporaryDirectory() as folder:
        if "rate" in options.measures:
            rate(model, Path(folder), options.rounds, options.frames, options.size)
        if "memory" in options.measures:
            memory(model, Path(folder))


if __name__ == "__main__":
    main()
