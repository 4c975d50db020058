"""Runs the boxcar command, and others."""

import json
import os
import subprocess

from support.paths import BOXCAR


def environment(variables):
    return os.environ | {key: str(value) for key, value in (variables or {}).items()}


def run(*command, status=0, env=None, timeout=1800, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=environment(env),
        timeout=timeout,
        **options,
    )
    assert result.returncode >= 0, f"killed by signal {-result.returncode}\n{result.stderr}"
    assert status is None or result.returncode == status, result.stdout[-4000:] + result.stderr
    return result


def boxcar(*arguments, **options):
    return run(BOXCAR, *arguments, **options)


def detect(model, images, *flags, **options):
    """One list of detections for each image."""
    result = boxcar("detect", "--model", model, *images, *flags, **options)
    return [json.loads(line)["detections"] for line in result.stdout.splitlines()]
