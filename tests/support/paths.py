"""Where the tests find the programs and the shared photos and models."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BOXCAR_TEST_BUILD", ROOT / "build"))
BOXCAR = BUILD / "boxcar"
SHARED = ROOT.parent / "shared"


def _missing(reason):
    import pytest  # Not at the top, since `make gpu-check` does without it.

    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    """A path under ../shared. Without it the test is skipped, or in CI fails."""
    path = SHARED / relative
    if not path.exists():
        _missing(f"../shared/{relative} is missing")
    return path


def program(name):
    """One that `make test` installs, with the same rule."""
    folders = [str(ROOT / "build/tools/bin"), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or _missing(f"{name} is missing")
