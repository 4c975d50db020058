"""What `pip install` runs at the repository's root: it compiles the program for this machine.

That wheel uses the machine's libraries where they are. `make wheel` makes one to give to others.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import archive
from tools import ROOT, BuildError

BUILD = ROOT / "build/pip"

CLIENT_ALONE = 'To install only the Python client, add "#subdirectory=python" to the URL.'
PREBUILT = "The manylinux wheel of a release needs none of this; see docs/installing.md."


class UnsupportedOperation(Exception):
    """Tells an installer to build the wheel straight from the checkout."""


def _check_system() -> None:
    if sys.platform != "linux":
        raise BuildError(f"The boxcar program runs only on Linux. {CLIENT_ALONE}")
    check = subprocess.run(
        [ROOT / "scripts/install-packages", "--check"], capture_output=True, text=True
    )
    if check.returncode != 0:
        raise BuildError(f"{check.stderr}{PREBUILT}\n{CLIENT_ALONE}")


def _cmake(*arguments: object) -> None:
    # pip hides the environment's packages this way, and cuDNN may be among them.
    hiding = "PYTHONPATH", "PYTHONNOUSERSITE"
    env = {key: value for key, value in os.environ.items() if key not in hiding}
    if subprocess.run(["cmake", *map(str, arguments)], cwd=ROOT, env=env).returncode != 0:
        needs = subprocess.check_output(
            [ROOT / "scripts/install-packages", "--libraries"], text=True
        )
        raise BuildError(
            "CMake failed, and says why above. Boxcar needs a C++20 compiler, CMake 3.25, and "
            f"these libraries as new as Debian 12 has them: {' '.join(needs.split())}\n"
            f"{PREBUILT}\n{CLIENT_ALONE}"
        )


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("Boxcar's source is its repository; build only the wheel")


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets an installer choose versions, or stop, before the long build."""
    _check_system()
    with tempfile.TemporaryDirectory() as name:
        # It needs no program, only a wheel of the same kind.
        empty = Path(name, "bundle")
        empty.mkdir()
        made = archive.repack(archive.client_wheel(Path(name)), Path(name), empty, own_platform())
        with zipfile.ZipFile(made) as wheel:
            files = [n for n in wheel.namelist() if ".dist-info/" in n and "/RECORD" not in n]
            wheel.extractall(metadata_directory, files)
    return files[0].partition("/")[0]


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    _check_system()
    flags = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    _cmake("--preset", "release", "-B", BUILD, f"-DBOXCAR_PYTHON={sys.executable}", *flags)
    _cmake("--build", BUILD, "--target", "boxcar")
    with tempfile.TemporaryDirectory() as name:
        bundle = Path(name, "bundle")
        _cmake("--install", BUILD, "--prefix", bundle, "--strip")
        shutil.rmtree(bundle / "share")
        client = archive.client_wheel(Path(name))
        return archive.repack(client, Path(wheel_directory), bundle, own_platform()).name


def own_platform() -> str:
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
