"""Where the tests find the built programs and the shared photos and models."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BOXCAR_TEST_BUILD", ROOT / "build"))
BOXCAR = BUILD / "boxcar"
SHARED = ROOT.parent / "shared"


def shared(relative):
    """A path under ../shared. Without it the test is skipped, or in CI fails."""
    path = SHARED / relative
    if not path.exists():
        import pytest  # Not at the top, since `make gpu-check` does without it.

        reason = f"../shared/{relative} is missing"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return path
