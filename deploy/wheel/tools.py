"""What the wheels' builders share: the checkout, their one error, and running a command."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class BuildError(SystemExit):
    """Ends the build with a message for the user, and no traceback."""


def output(*command: object, cwd: Path | None = None, **variables: object) -> str:
    """What the command prints. If it fails, the error has the end of that."""
    words = list(map(str, command))
    env = os.environ | {"LC_ALL": "C"} | {key: str(value) for key, value in variables.items()}
    result = subprocess.run(
        words, cwd=cwd, env=env, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode != 0:
        printed = result.stdout[-3000:] + result.stderr[-3000:]
        raise BuildError(f"`{' '.join(words)}` failed:\n{printed}")
    return result.stdout
