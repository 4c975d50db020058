"""The `boxcar` command. It starts the program without importing the package, which is slow."""

import os
import runpy


def launch() -> None:
    runpy.run_path(os.path.join(os.path.dirname(__file__), "boxcar", "_program.py"))["launch"]()
