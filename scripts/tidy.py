"""Runs clang-tidy on the release build's sources, and remembers which passed as they are."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = BUILD / "tidy"
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
# The flags are GCC's. Clang knows only some of its warnings, cannot read its precompiled headers,
# and finds its library deprecated.
QUIET = ["unknown-warning-option", "ignored-gch", "deprecated-declarations"]
CHANGED_CODE = re.compile(r"^[+-](?!#include |\s*$)", re.MULTILINE)


def output_of(*command: str) -> str:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    return result.stdout.strip() if result.returncode == 0 else ""


def translation_units() -> dict[Path, set[Path]]:
    """Each source, with the project's files that it reads, itself included."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    sources = {Path(command["file"]) for command in commands}
    units = {}
    for record in output_of("ninja", "-C", str(BUILD), "-t", "deps").split("\n\n"):
        files = [Path(os.path.normpath(BUILD / line.strip())) for line in record.splitlines()[1:]]
        if files and files[0] in sources and not files[0].is_relative_to(BUILD):
            units[files[0]] = {file for file in files if file.is_relative_to(ROOT)}
    if not units:
        sys.exit("nothing is built yet; run `make test`")
    return units


def with_new_code(diff: str) -> list[str]:
    """The files of a diff, less those that only moved or changed what they include."""
    parts = re.split(r"^diff --git .*\n", diff, flags=re.MULTILINE)
    edits = (re.search(r"^\+\+\+ b/(.*)\n((?s:.*))", part, re.MULTILINE) for part in parts)
    return [edit[1] for edit in edits if edit and CHANGED_CODE.search(edit[2])]


def changed_files() -> set[Path] | None:
    """What a branch changed, or on main, its last four hours did. None if git cannot tell."""
    head = output_of("git", "rev-parse", "HEAD")
    base = output_of("git", "merge-base", "HEAD", "origin/main")
    if head and base in ("", head):
        committed = int(output_of("git", "show", "--no-patch", "--format=%ct"))
        base = output_of("git", "rev-list", "-1", f"--before={committed - 4 * 3600}", "HEAD")
    if not base:
        return None
    flags = ["--find-renames", "-l0", "--unified=0", "--no-color", "--dst-prefix=b/"]
    names = with_new_code(output_of("git", "diff", *flags, base))
    names += output_of("git", "ls-files", "--others", "--exclude-standard").splitlines()
    return {ROOT / name for name in names}


def covering(units: dict[Path, set[Path]], files: set[Path]) -> list[Path]:
    """The sources among `files`, and one more for each header that those do not read."""
    chosen = [source for source in units if source in files]
    unread = files.difference(*(units[source] for source in chosen))
    for source, reads in units.items():
        if reads & unread:
            chosen.append(source)
            unread -= reads
    return chosen


@cache
def digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def check(source: Path, reads: set[Path]) -> bool:
    contents = b"".join(map(digest, [ROOT / ".clang-tidy", *sorted(reads)]))
    stamp = PASSED / hashlib.sha256(contents).hexdigest()
    if stamp.exists():
        return True
    command = [CLANG_TIDY, "--quiet", "-p", str(BUILD), str(source)]
    command += [f"--extra-arg=-Wno-{warning}" for warning in QUIET]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changed", action="store_true", help="only what is new")
    changed = changed_files() if parser.parse_args().changed else None
    units = translation_units()
    sources = list(units) if changed is None else covering(units, changed)
    print(f"clang-tidy: {len(sources)} of {len(units)} sources", flush=True)
    PASSED.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda source: check(source, units[source]), sources)).count(False)
    if failures:
        sys.exit(f"clang-tidy: {failures} sources have warnings")


if __name__ == "__main__":
    main()
