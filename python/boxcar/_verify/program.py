"""Boxcar's side: the boxcar program, on one model."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Far below any limit on the length of a command line.
_FILES_AT_ONCE = 200


class Program:
    def __init__(
        self, executable: str | os.PathLike[str] | None, model: str | os.PathLike[str]
    ) -> None:
        name = os.fspath(executable or os.environ.get("BOXCAR_EXECUTABLE") or "boxcar")
        if not (path := shutil.which(name)):
            raise FileNotFoundError(
                f"there is no program {name!r}; put boxcar on the PATH, or give its path as "
                "`executable` or in BOXCAR_EXECUTABLE"
            )
        self._path = path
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

    def detect(self, files: list[Path], threshold: float) -> list[NDArray[np.float64]]:
        """For each file, rows of x1, y1, x2, y2, score and label id."""
        # The last NMS across classes is no part of the model.
        flags = ["--threshold", threshold, "--set", "class_agnostic_nms_thresh=null"]
        found = []
        for first in range(0, len(files), _FILES_AT_ONCE):
            some = files[first : first + _FILES_AT_ONCE]
            for line in self._run("detect", "--model", self._model, *flags, *some):
                rows = [
                    [*d["box"], d["score"], d["label_id"]] for d in json.loads(line)["detections"]
                ]
                found.append(np.array(rows, np.float64).reshape(-1, 6))
        return found

    def stages(self, file: Path, output: Path) -> dict[str, NDArray[Any]]:
        self._run("stages", self._model, file, "--output", output)
        return {path.stem: np.load(path) for path in output.glob("*.npy")}
