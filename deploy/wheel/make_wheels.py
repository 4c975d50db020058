"""`make wheel`: makes the manylinux wheel from a built program, and the client's wheel."""

import argparse
import shutil
import tempfile
from pathlib import Path

import archive
import bundle
import rebuilt
from tools import ROOT, BuildError

# What PyPI accepts unless it is asked for more.
MOST_BYTES = 100_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/boxcar")
    parser.add_argument("--output", type=Path, default=ROOT / "build/packages")
    parser.add_argument(
        "--release",
        action="store_true",
        help="fail, and not only warn, if a library's source is older than Debian's build of it",
    )
    options = parser.parse_args()
    if not shutil.which("dpkg-query"):
        raise BuildError("this wheel is made of Debian's libraries; elsewhere, run `pip wheel .`")

    own = rebuilt.build_all(ROOT / "build/wheel", allow_older=not options.release)
    options.output.mkdir(parents=True, exist_ok=True)
    for old in options.output.glob("boxcar*.whl"):
        old.unlink()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        tag, licence = bundle.make(options.program, own, work / "bundle")
        client = archive.client_wheel(work)
        whole = archive.repack(client, work, work / "bundle", tag, licence)
        if (size := whole.stat().st_size) >= MOST_BYTES:
            raise BuildError(f"the wheel has {size:,} bytes, and must stay under {MOST_BYTES:,}")
        for path in (
            Path(shutil.move(whole, options.output)),
            archive.repack(client, options.output),
        ):
            print(f"{path} ({path.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
