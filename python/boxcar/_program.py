"""Where the boxcar program is, and the `boxcar` command that pip installs to start it.

It imports nothing from the package, so that the command can run it without loading gRPC and NumPy.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

#: Where a wheel for Linux has the program. The client's own wheel has none.
BUNDLED = Path(__file__).resolve().parent / "_bundle/bin/boxcar"


def _runs(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _is_launcher(path: Path) -> bool:
    """Whether it is the script that pip makes, which would only look for the program again."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return False
    imports = b"from boxcar._program import", b"from _boxcar_launcher import"
    return start.startswith(b"#!") and any(line in start for line in imports)


def _on_path(name: str) -> Path | None:
    for folder in os.get_exec_path():
        path = Path(folder, name)
        if _runs(path) and not _is_launcher(path):
            return path.absolute()
    return None


def named(name: str | os.PathLike[str], source: str) -> Path:
    """The program at a path, or of a name on the PATH. `source` is who gave the name."""
    name = os.fspath(name)
    if os.path.dirname(name):
        if _runs(Path(name)):
            return Path(name).absolute()
    elif path := _on_path(name):
        return path
    elif name == "boxcar" and _runs(BUNDLED):
        return BUNDLED
    raise FileNotFoundError(
        f"there is no program {name!r}, which {source} names; give the program's path or "
        "its name on the PATH there, or leave it unset"
    )


def find() -> Path:
    """The program: $BOXCAR_EXECUTABLE, else the one in this package, else `boxcar` on the PATH.

    Raises:
        FileNotFoundError: There is none. The message says how to get one.
    """
    if given := os.environ.get("BOXCAR_EXECUTABLE"):
        chosen = named(given, "BOXCAR_EXECUTABLE")
        if not _is_launcher(chosen):
            return chosen
    if _runs(BUNDLED):
        return BUNDLED
    if os.path.exists(BUNDLED):
        raise FileNotFoundError(
            f"{BUNDLED} may not be run; install boxcar-detect again with pip, on a file system "
            "that is not mounted noexec"
        )
    if path := _on_path("boxcar"):
        return path
    if sys.platform == "linux":
        cure = (
            "install its manylinux wheel, which has the program, or put a built boxcar on the "
            "PATH or in BOXCAR_EXECUTABLE"
        )
    else:
        cure = (
            "the program runs only on Linux, so start it in its container or on another machine, "
            "and call it with boxcar.Client"
        )
    raise FileNotFoundError(
        f"there is no program 'boxcar', since this install of boxcar-detect is the client alone; "
        f"{cure}"
    )


def launch() -> NoReturn:
    """Becomes the program, which keeps this process's id, signals and streams."""
    try:
        program = find()
        # Python ignores these, and an ignored signal stays ignored across exec.
        for name in "SIGPIPE", "SIGXFSZ":
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.execv(program, [os.fspath(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"boxcar: {error}")
