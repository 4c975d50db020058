"""`make package-test`: each way to install, on a clean system that debootstrap made. Needs root."""

import json
import platform
import shutil

import pytest
from support.command import run
from support.paths import BUILD, ROOT
from support.server import as_dicts, running
from support.system import APT, System

PACKAGES = BUILD / "packages"
SERVE = "exec boxcar serve /data/cells.pth --grpc-port 0 --http-port 0"
CLIENT = """
import boxcar, json, sys
found = boxcar.Client(sys.argv[1]).detect(sys.argv[2])
columns = found.boxes.tolist(), found.scores.tolist(), found.label_ids.tolist()
print(json.dumps([dict(zip(("box", "score", "label_id"), row)) for row in zip(*columns)]))
"""


def serves(system, check_boxes):
    with running(*system.command(SERVE)) as server:
        check_boxes(lambda photo: as_dicts(server.detect(photo)))


@pytest.fixture
def system(seeded_checkpoint, tmp_path, request):
    """Of the release that this machine builds for, unless a test names another."""
    suite = getattr(request, "param", platform.freedesktop_os_release()["VERSION_CODENAME"])
    made = System(suite, tmp_path / "root")
    shutil.copytree(PACKAGES, made.root / "data")
    shutil.copy(seeded_checkpoint, made.root / "data/cells.pth")
    yield made
    shutil.rmtree(made.root)


def test_the_deb_serves_and_the_client_calls_it(system, check_boxes):
    system.run(f"{APT} /data/*.deb")
    serves(system, check_boxes)

    system.run(f"{APT} bash-completion man-db python3-venv systemd")
    assert "--drain-delay" in system.run("man boxcar")
    completion = ". /usr/share/bash-completion/bash_completion; _completion_loader boxcar || true"
    assert "_boxcar" in system.run(f"{completion}; complete -p boxcar")
    assert system.run("systemd-analyze verify boxcar.service 2>&1") == ""

    shutil.copytree(ROOT / "python", system.root / "data/python")
    system.pip_install("/data/python")
    (system.root / "data/client.py").write_text(CLIENT)
    with running(*system.command(SERVE)) as server:

        def detect(photo):
            shutil.copy(photo, system.root / "data/photo")
            client = f"/venv/bin/python /data/client.py {server.address} /data/photo"
            return json.loads(system.run(client))

        check_boxes(detect)

    system.run("apt-get purge -y -qq boxcar")
    assert system.run("find /etc /usr /lib/systemd -iname '*boxcar*'") == ""


def test_what_cmake_installs_serves(system, check_boxes):
    run("cmake", "--install", BUILD, "--prefix", "/usr/local", env={"DESTDIR": system.root})
    needs = "$(dpkg-deb --field /data/boxcar_*.deb Depends)"
    system.run(f'{APT.replace("install", "satisfy", 1)} "{needs}"')
    serves(system, check_boxes)


@pytest.mark.parametrize("system", ["trixie"], indirect=True)
def test_a_clone_installs_what_it_needs_builds_and_serves(system, check_boxes):
    run("git", "clone", "--bare", "--no-local", ROOT, system.root / "data/boxcar.git")
    system.run(f"{APT} git make; git clone file:///data/boxcar.git /src; make -C /src build")
    system.run("cmake --install /src/build; rm -r /src")
    serves(system, check_boxes)
