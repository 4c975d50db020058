"""Boxcar's side: the boxcar program, on one model."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxcar import _program
from boxcar._client.details import corners_of
from boxcar._client.masks import run_lengths
from boxcar._verify.parity import Found

# Far below any limit on the length of a command line.
_FILES_AT_ONCE = 200


def _found(detections: list[dict[str, Any]]) -> Found:
    rows = [[*d["box"], d["score"], d["label_id"]] for d in detections]
    first = detections[0] if detections else {}
    details: dict[str, Any] = {}
    if "mask" in first:
        ends = (np.cumsum(run_lengths(d["mask"]["counts"])) for d in detections)
        details["masks"] = [edges[: len(edges) // 2 * 2] for edges in ends]
    if "keypoints" in first:
        details["keypoints"] = np.array([d["keypoints"] for d in detections], np.float64)[..., :2]
    if "rotated_box" in first:
        boxes = np.array([d["rotated_box"] for d in detections], np.float64)
        details["rotated_boxes"] = corners_of(boxes)
    return Found(np.array(rows, np.float64).reshape(-1, 6), details)


class Program:
    def __init__(
        self, executable: str | os.PathLike[str] | None, model: str | os.PathLike[str]
    ) -> None:
        self._path = _program.named(executable, "`executable`") if executable else _program.find()
        self._model = os.path.abspath(model) if os.path.exists(model) else os.fspath(model)

    def _run(self, *arguments: object) -> list[str]:
        result = subprocess.run(
            [self._path, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        lines = result.stdout.split("\n")[:-1]
        if result.returncode != 0:
            problems = [line for line in lines if '"error":' in line] or result.stderr.splitlines()
            raise RuntimeError(f"boxcar {arguments[0]} failed: {''.join(problems[-1:])}")
        return lines

    def settings(self) -> dict[str, Any]:
        report = json.loads(self._run("inspect", self._model, "--json")[0])
        values = {key: setting["value"] for key, setting in report["settings"].items()}
        return values | {"architecture": report["architecture"]}

    def detect(self, files: list[Path], threshold: float) -> list[Found]:
        # The last NMS across classes is no part of the model.
        flags = ["--threshold", threshold, "--set", "class_agnostic_nms_thresh=null"]
        found = []
        for first in range(0, len(files), _FILES_AT_ONCE):
            some = files[first : first + _FILES_AT_ONCE]
            for line in self._run("detect", "--model", self._model, *flags, *some):
                found.append(_found(json.loads(line)["detections"]))
        return found

    def stages(self, file: Path, output: Path) -> dict[str, NDArray[Any]]:
        self._run("stages", self._model, file, "--output", output)
        return {path.stem: np.load(path) for path in output.glob("*.npy")}
