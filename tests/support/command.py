"""Runs the boxcar command, and others."""

import json
import os
import subprocess
from collections import Counter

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


def operators_run(model, image, *flags):
    """How many steps of each operator a run has."""
    result = boxcar("bench", model, image, "--runs=1", "--profile", "--json", *flags)
    return Counter(operator["op"] for operator in json.loads(result.stdout)["operators"])


def assert_bad_settings_are_refused(model, *flags):
    """Each of the model's settings, given a value that none takes, gets an error with its name."""
    settings = json.loads(boxcar("inspect", model, "--json", *flags).stdout)["settings"]
    assert len(settings) >= 10
    for key in settings.keys() - {"min_size", "max_size"}:  # A fixed size leaves those unread.
        assert key in boxcar("inspect", model, *flags, f"--set={key}={{a: 1}}", status=1).stderr
