"""The quick checks of how the wheels are made. check_wheel.py installs them on clean systems."""

import importlib
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.command import run
from support.paths import BOXCAR, ROOT

UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def part(monkeypatch):
    """part(NAME) is a module of deploy/wheel."""
    monkeypatch.syspath_prepend(ROOT / "deploy/wheel")
    return importlib.import_module


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def install(wheel, folder):
    """The folder of commands, in a new environment without gRPC or NumPy."""
    run(UV, "venv", "--python", sys.executable, folder)
    run(UV, "pip", "install", "--offline", "--no-deps", "--python", folder / "bin/python", wheel)
    return folder / "bin"


def test_a_gpl_or_unknown_library_stops_the_build_before_anything_is_copied(part, tmp_path):
    # An ordinary build has Debian's libtiff, which brings JBIG.
    with pytest.raises(SystemExit, match=r"libjbig\.so\.0 is under GPL-2"):
        part("bundle").make(BOXCAR, {}, tmp_path)
    assert not any(tmp_path.iterdir())
    with pytest.raises(
        SystemExit, match=r"(?s)libnew\.so\.1 has no known.*libx265\S+ is under GPL"
    ):
        part("licences").check(["libz.so.1", "libx265.so.199", "libnew.so.1"])


def test_each_library_that_the_program_links_has_an_allowed_licence(part):
    needed = re.findall(r"NEEDED.*\[(.+)\]", run("readelf", "--dynamic", BOXCAR).stdout)
    own = {name for name in needed if not part("bundle").SYSTEM.match(name)}
    assert len(own) > 20
    assert part("licences").check(own).keys() == own


def test_the_installed_command_becomes_the_bundled_program(part, tmp_path):
    script(
        tmp_path / "bundle/bin/boxcar",
        'echo "$PPID" "$#" "$1"; grep SigIgn /proc/$$/status; exit 7',
    )
    archive = part("archive")
    client = archive.client_wheel(tmp_path)
    wheel = archive.repack(client, tmp_path, tmp_path / "bundle", part("backend").own_platform())
    command = install(wheel, tmp_path / "my venv") / "boxcar"
    # A variable that names the launcher itself must not send it round in circles.
    for given in "", command:
        printed = run(command, "a 'b'", "", status=7, env={"BOXCAR_EXECUTABLE": given}, timeout=60)
        arguments, ignored = printed.stdout.splitlines()
        assert arguments == f"{os.getpid()} 2 a 'b'"
        assert not int(ignored.split()[1], 16) >> signal.SIGPIPE - 1 & 1

    other = script(tmp_path / "other", "echo other")
    assert run(command, env={"BOXCAR_EXECUTABLE": other}).stdout == "other\n"
    said = run(command, env={"BOXCAR_EXECUTABLE": tmp_path / "absent"}, status=1).stderr
    assert re.fullmatch(r"boxcar: there is no program .*absent.*BOXCAR_EXECUTABLE.*\n", said)


def test_the_clients_command_starts_the_next_boxcar_on_the_path(part, tmp_path):
    archive = part("archive")
    (tmp_path / "out").mkdir()
    wheel = archive.repack(archive.client_wheel(tmp_path), tmp_path / "out")
    assert re.fullmatch(r"boxcar_detect-[\d.]+-py3-none-any\.whl", wheel.name)
    assert wheel.name.split("-")[1] == run(BOXCAR, "--version").stdout.split()[1]
    commands = install(wheel, tmp_path / "venv")
    env = {"PYTHONPATH": os.pathsep.join(p for p in sys.path if p.endswith("site-packages"))}
    env |= {"BOXCAR_EXECUTABLE": "", "PATH": f"{commands}:{tmp_path}/real"}
    said = run(commands / "boxcar", env=env, status=1, timeout=60).stderr
    assert "client alone" in said and "manylinux wheel" in said
    script(tmp_path / "real/boxcar", 'echo real "$1"')
    for command in [commands / "boxcar"], [commands / "python", "-m", "boxcar"]:
        assert run(*command, "serve", env=env, timeout=60).stdout == "real serve\n"


@pytest.mark.parametrize(
    ("has_apt", "words"),
    [(True, "apt-get install libdnnl-dev\n"), (False, "It has no c++")],
)
def test_an_install_from_the_root_names_what_is_missing(
    part, has_apt, words, tmp_path, monkeypatch
):
    for tool in "bash", "grep", "fold", "sed":
        (tmp_path / tool).symlink_to(shutil.which(tool))
    if has_apt:
        script(tmp_path / "apt-get", "echo it must install nothing >&2")
        script(tmp_path / "dpkg-query", '[ "$3" = libdnnl-dev ] || echo installed')
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=f"(?s){re.escape(words)}.*#subdirectory=python") as caught:
        part("backend").build_wheel(str(tmp_path))
    assert "must install nothing" not in str(caught.value)
