"""Makes the folder that goes into the wheel: the program, its libraries and their licences."""

import platform
import re
import shutil
from pathlib import Path

import debian
import licences
from rebuilt import Rebuilt
from tools import ROOT, BuildError, output

# Every manylinux system has these. The C++ runtime must be the system's, since NVIDIA's driver and
# libraries load it too.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+))\.so")

# The first glibc of a manylinux policy that allows each version of the C++ runtime's symbols.
GLIBC_FOR_GLIBCXX = {29: 34, 30: 35, 31: 39, 32: 39, 33: 39}

NOTICE = """\
Boxcar is under the Apache License 2.0, which is in boxcar.txt. It comes with the libraries below.
Each one's copyright notices and terms are in the file here that is named after its source package.
Those are Debian's files, which also cover tools and packaging that are not in this wheel. The texts
that they point to in /usr/share/common-licenses are in common-licenses/.

The source of each is the Debian source package that is listed. `apt-get source NAME=VERSION`
fetches it, and Debian's snapshot archive keeps every version. A library with CMake settings was
built from that source with them, by deploy/wheel/rebuilt.py in Boxcar's repository, which also adds
deploy/wheel/curl to libcurl. The others are Debian's own builds, in which only the path to search
for libraries was changed.

The libraries under the LGPL are separate files in ../lib. You may replace any of them with your own
build of the same name, and the program will load that one.

This software is based in part on the work of the Independent JPEG Group.
"""


def libraries_of(program: Path, first: list[Path]) -> dict[str, Path]:
    """What the program loads, by name, less the system's. The folders `first` are preferred."""
    listing = output("ldd", program, LD_LIBRARY_PATH=":".join(map(str, first)), LD_PRELOAD="")
    if missing := re.findall(r"(\S+) => not found", listing):
        raise BuildError(f"{program} needs {', '.join(missing)}; run `make build` again")
    found = re.findall(r"^\s*(\S+) => (.+) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not SYSTEM.match(Path(name).name)}


def platform_tag(files: list[Path]) -> str:
    """The oldest manylinux that has every symbol which the files take from the system."""
    needed = "".join(
        output("readelf", "--wide", "--version-info", file).partition("Version needs")[2]
        for file in files
    )
    minors = [17, *map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needed))]
    glibcxx = max([29, *map(int, re.findall(r"Name: GLIBCXX_3\.4\.(\d+)", needed))])
    if glibcxx not in GLIBC_FOR_GLIBCXX:
        raise BuildError(f"no known manylinux has GLIBCXX_3.4.{glibcxx}; build on Debian 12")
    return f"manylinux_2_{max(*minors, GLIBC_FOR_GLIBCXX[glibcxx])}_{platform.machine()}"


def _copy(file: Path, to: Path, search_path: str) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    output("strip", "--strip-unneeded", "-o", to, file)
    # An RPATH, unlike a RUNPATH, comes before the user's LD_LIBRARY_PATH. And unlike that
    # variable, it does not reach FFmpeg.
    output("patchelf", "--force-rpath", "--set-rpath", search_path, to)
    to.chmod(0o755)


def _write_licences(folder: Path, rows: list[tuple[str, str, debian.Package, str]]) -> None:
    (folder / "common-licenses").mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "boxcar.txt")
    entries = []
    for name, licence, package, settings in rows:
        shutil.copyfile(package.copyright, folder / f"{package.source}.txt")
        # The LGPL is a set of permissions on top of the GPL, and asks for both texts.
        gpl = [debian.COMMON_LICENCES / "GPL-3"] if "LGPL-3" in licence else []
        for text in package.common_licences() + gpl:
            shutil.copyfile(text, folder / "common-licenses" / text.name)
        entries.append(
            f"{name}\n  Licence: {licence}\n  Source: {package.source}={package.version}"
        )
        if settings:
            entries[-1] += f"\n  CMake settings: {settings}"
    (folder / "README.txt").write_text("\n".join([NOTICE, *entries, ""]))


def make(program: Path, rebuilt: dict[str, Rebuilt], folder: Path) -> tuple[str, str]:
    """Fills `folder`. Returns the wheel's platform tag, and the SPDX expression of its licences."""
    libraries = libraries_of(program, [own.folder for own in rebuilt.values()])
    licence_of = licences.check(libraries)

    _copy(program, folder / "bin/boxcar", "$ORIGIN/../lib")
    rows = []
    for name, licence in licence_of.items():
        _copy(libraries[name], folder / "lib" / name, "$ORIGIN")
        own = rebuilt.get(name.partition(".so")[0])
        if own and libraries[name].parent != own.folder:
            raise BuildError(f"{own.folder} has no {name}, which the program was linked with")
        package = own.package if own else debian.owner_of(libraries[name])
        rows.append((f"lib/{name}", licence, package, own.settings if own else ""))
    for header, licence in licences.HEADERS.items():
        package = debian.owner_of(Path(header))
        rows.append((f"{package.source}, inside bin/boxcar", licence, package, ""))
    _write_licences(folder / "licenses", rows)

    output(folder / "bin/boxcar", "--version", LD_BIND_NOW=1)
    terms = {term for _, licence, _, _ in rows for term in licence.split(" AND ")}
    expression = " AND ".join(["Apache-2.0", *sorted(terms - {"Apache-2.0"})])
    return platform_tag([folder / "bin/boxcar", *(folder / "lib").iterdir()]), expression
