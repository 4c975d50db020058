"""A YOLO in each peer's format: yolo_exports.py CHECKPOINT WIDTH HEIGHT OUTPUT.onnx"""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from bench.peers import import_ultralytics


def padded_shape(photos: list[Path], settings: dict[str, Any]) -> tuple[int, int]:
    """The width and height that the photos all pad to, by the settings of `boxcar inspect`."""
    most, stride = (settings[key]["value"] for key in ("fixed_size", "size_divisible"))
    shapes = set()
    for photo in photos:
        size = ImageOps.exif_transpose(Image.open(photo)).size
        gain = min(most[0] / size[0], most[1] / size[1])
        width, height = (-(-round(side * gain) // stride) * stride for side in size)
        shapes.add((width, height))
    if len(shapes) > 1:
        listed = " and ".join(f"{width}x{height}" for width, height in sorted(shapes))
        sys.exit(
            f"These photos pad to {listed}. A YOLO's peers take one shape; give photos of one."
        )
    return shapes.pop()


def export(checkpoint: Path, padded: tuple[int, int], onnx: Path) -> None:
    """Writes `onnx`, and beside it what its outputs hold.

    A YOLO26 keeps the head that needs NMS, which is the one that `predict` and Boxcar take.
    """
    with tempfile.TemporaryDirectory() as folder:
        yolo = import_ultralytics().YOLO(shutil.copyfile(checkpoint, Path(folder, "model.pt")))
        recipe: dict[str, Any] = {"padded": padded, "classes": len(yolo.names)}
        if yolo.task == "pose":
            recipe["keypoints"] = yolo.model.model[-1].kpt_shape
        onnx.with_suffix(".json").write_text(json.dumps(recipe))
        written = yolo.export(format="onnx", imgsz=padded[::-1], device="cpu")
        shutil.move(written, onnx.with_suffix(".part"))
    onnx.with_suffix(".part").rename(onnx)


def _run(command: list[str], folder: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}{command[0]} ended with status {done.returncode}")


def _to_ncnn(onnx: Path, folder: str) -> None:
    package = importlib.util.find_spec("pnnx")  # To import it would import PyTorch.
    assert package and package.origin
    shutil.copyfile(onnx, Path(folder, "model.onnx"))  # It writes beside its input.
    _run([str(Path(package.origin).with_name("pnnx")), "model.onnx", "fp16=0"], folder)
    for suffix in (".bin", ".param"):
        Path(folder, f"model.ncnn{suffix}").rename(onnx.with_suffix(suffix))


def _to_mnn(onnx: Path, folder: str) -> None:
    # This is the converter itself. Its wrapper, MNN.tools, installs a logger and reports usage.
    script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    flags = ["-f", "ONNX", "--modelFile", str(onnx), "--MNNModel", "model.mnn"]
    _run([sys.executable, "-c", script, *flags], folder)
    Path(folder, "model.mnn").rename(onnx.with_suffix(".mnn"))


def convert(onnx: Path, engines: list[str]) -> None:
    """Writes the files of ncnn and MNN beside the export, if they are wanted and missing."""
    for engine, suffix, converter in (("ncnn", ".param", _to_ncnn), ("MNN", ".mnn", _to_mnn)):
        if engine in engines and not onnx.with_suffix(suffix).exists():
            with tempfile.TemporaryDirectory(dir=onnx.parent) as folder:
                converter(onnx, folder)


if __name__ == "__main__":
    export(Path(sys.argv[1]), (int(sys.argv[2]), int(sys.argv[3])), Path(sys.argv[4]))
