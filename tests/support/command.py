"""Runs the boxcar command."""

import json
import os
import subprocess

from support.paths import BOXCAR


def boxcar(*arguments, status=0, env=None, timeout=1800):
    """Runs boxcar to its end and checks its exit status, unless `status` is None."""
    result = subprocess.run(
        [BOXCAR, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        timeout=timeout,
    )
    assert result.returncode >= 0, f"killed by signal {-result.returncode}\n{result.stderr}"
    assert status is None or result.returncode == status, result.stderr
    return result


def detect(model, images, *flags, **options):
    """One list of detections for each image."""
    result = boxcar("detect", "--model", model, *images, *flags, **options)
    return [json.loads(line)["detections"] for line in result.stdout.splitlines()]
