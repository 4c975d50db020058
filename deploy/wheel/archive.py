"""Makes the client's wheel, and from it a wheel that has the program too."""

import base64
import hashlib
import re
import stat
import sys
import zipfile
from pathlib import Path

from tools import HERE, ROOT, output

# A date that zip files can hold, so that the same files make the same wheel.
DATE = (2020, 1, 1, 0, 0, 0)


def client_wheel(folder: Path) -> Path:
    """As `pip install ./python` makes it."""
    hook = "import sys, flit_core.buildapi as flit; print(flit.build_wheel(sys.argv[1]))"
    name = output(sys.executable, "-c", hook, folder.absolute(), cwd=ROOT / "python").strip()
    return folder / name


def _replaced(text: bytes, pattern: str, replacement: str) -> bytes:
    changed, count = re.subn(pattern, replacement, text.decode(), count=1, flags=re.MULTILINE)
    assert count == 1, f"the client's wheel has no line {pattern}"
    return changed.encode()


def _record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def repack(
    client: Path, folder: Path, bundle: Path | None = None, tag: str = "any", licence: str = ""
) -> Path:
    """Writes into `folder` the client's wheel with Boxcar's licence, and the `bundle` if given."""
    with zipfile.ZipFile(client) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    (record,) = (name for name in files if name.endswith(".dist-info/RECORD"))
    info = record.removesuffix("/RECORD")
    del files[record]

    def change(name: str, pattern: str, replacement: str) -> None:
        files[f"{info}/{name}"] = _replaced(files[f"{info}/{name}"], pattern, replacement)

    files[f"{info}/licenses/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    change("METADATA", r"^License-Expression: .*", r"\g<0>\nLicense-File: LICENSE")
    if licence:
        change("METADATA", r"^License-Expression: .*", f"License-Expression: {licence}")

    executable = set()
    if bundle:
        for path in filter(Path.is_file, bundle.rglob("*")):
            name = f"boxcar/_bundle/{path.relative_to(bundle)}"
            files[name] = path.read_bytes()
            if path.stat().st_mode & stat.S_IXUSR:
                executable.add(name)
        files["_boxcar_launcher.py"] = (HERE / "_boxcar_launcher.py").read_bytes()
        change("entry_points.txt", r"boxcar\._program:", "_boxcar_launcher:")
        change("WHEEL", r"^Root-Is-Purelib: true", "Root-Is-Purelib: false")
        change("WHEEL", r"^Tag: .*", f"Tag: py3-none-{tag}")

    names = sorted(files, key=lambda name: (name.startswith(info), name))
    files[record] = ("".join(_record_line(n, files[n]) for n in names) + f"{record},,\n").encode()
    path = folder / client.name.replace("-any.whl", f"-{tag}.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name in *names, record:
            entry = zipfile.ZipInfo(name, DATE)
            entry.external_attr = (stat.S_IFREG | (0o755 if name in executable else 0o644)) << 16
            wheel.writestr(entry, files[name], zipfile.ZIP_DEFLATED)
    return path
