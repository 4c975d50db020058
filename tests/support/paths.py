"""Where the tests find the programs and the shared photos and models."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BOXCAR_TEST_BUILD", ROOT / "build"))
BOXCAR = BUILD / "boxcar"
SHARED = Path(os.environ.get("BOXCAR_TEST_SHARED", ROOT.parent / "shared"))

FROM_CONDA_FORGE = {"actionlint", "buf", "docker-compose", "helm", "mediamtx"}
GET_MICROMAMBA = "`make test` installs it if there is micromamba: https://mamba.readthedocs.io"


def _missing(reason):
    import pytest  # Not at the top, since `make gpu-check` does without it.

    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    """A path in the shared folder. Without it the test is skipped, or in CI fails."""
    path = SHARED / relative
    if not path.exists():
        _missing(f"{path} is missing")
    return path


def program(name):
    """One that `make test` installs, with the same rule."""
    folders = [str(ROOT / "build/tools/bin"), os.environ["PATH"], "/usr/sbin"]
    cure = f"; {GET_MICROMAMBA}" if name in FROM_CONDA_FORGE else ""
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found or _missing(f"{name} is missing{cure}")
