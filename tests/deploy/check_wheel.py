"""`make wheel-test`: the wheels and the git URLs, on clean systems without the build's packages."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image
from support import videos, yolo
from support.certificates import Authority
from support.command import detect, run
from support.parity import assert_parity
from support.paths import BUILD, ROOT
from support.server import as_dicts, running
from support.system import APT, System

PACKAGES = BUILD / "packages"
DETECT = "boxcar detect --model /data/best.pt"
LOAD = """
import boxcar, json, sys
with boxcar.load("/data/best.pt") as model:
    print(json.dumps(model.detect(sys.argv[1]).boxes.tolist()))
"""


@pytest.fixture(scope="module")
def wheel():
    (path,) = PACKAGES.glob("*manylinux*.whl")
    return path


@pytest.fixture(scope="module")
def photos(vga_photos):
    return vga_photos[:4]


@pytest.fixture(scope="module")
def best(photos, tmp_path_factory):
    return yolo.seeded_checkpoint("yolo11n.yaml", tmp_path_factory.mktemp("model"), photos)


@pytest.fixture(scope="module", params=["bookworm", "jammy"], ids=["debian12", "ubuntu22.04"])
def system(request, wheel, best, photos, tmp_path_factory):
    """It has only Python and the wheel."""
    made = System(request.param, tmp_path_factory.mktemp(request.param) / "root")
    (made.root / "data").mkdir()
    shutil.copy(wheel, made.root / "data")
    shutil.copy(best, made.root / "data/best.pt")
    shutil.copy(photos[0], made.root / "data/photo.jpg")
    made.run(f"{APT} python3-venv")
    made.pip_install("/data/*.whl")
    assert not re.search(r"lib(grpc|dnnl|gomp|heif|tiff|curl)", made.run("ldconfig --print-cache"))
    yield made
    shutil.rmtree(made.root)


def detections(printed):
    return [json.loads(line)["detections"] for line in printed.splitlines()]


def test_auditwheel_agrees_with_its_tag(wheel):
    said = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
    (found,) = re.findall(r'consistent with the following platform tag: "manylinux_2_(\d+)_', said)
    assert int(found) <= int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 35
    assert wheel.stat().st_size < 100e6


def test_each_library_has_its_licence_and_source_and_none_is_gpl(wheel):
    bundle = zipfile.Path(wheel, "boxcar/_bundle/")
    notice = (bundle / "licenses/README.txt").read_text()
    entries = re.findall(r"^lib/(\S+)\n  Licence: (.+)\n  Source: (\S+)=\S+$", notice, re.MULTILINE)
    assert {name for name, _, _ in entries} == {path.name for path in (bundle / "lib").iterdir()}
    for name, licence, source in entries:
        assert (bundle / f"licenses/{source}.txt").read_text()
        assert not re.search(r"\bGPL(?!.*GCC-exception)", licence), name
        assert not re.search("x26[45]|jbig|avcodec", name)
    assert (bundle / "licenses/common-licenses/LGPL-3").exists()


def test_it_serves_the_boxes_that_ultralytics_finds(system, best, photos):
    serve = "cd /data; exec boxcar serve best.pt --grpc-port 0 --http-port 0"
    with running(*system.command(serve)) as server:
        found = [as_dicts(server.detect(photo)) for photo in photos]
        # The launcher became the program, and that started itself again for OpenMP's sake.
        process = Path(f"/proc/{server.process.pid}")
        assert (process / "exe").readlink().parts[-3:] == ("_bundle", "bin", "boxcar")
        assert b"GOMP_SPINCOUNT=" in (process / "environ").read_bytes()
        system.run(f"boxcar health --http-port {server.http_address.rpartition(':')[2]}")
    assert_parity(found, yolo.ultralytics_detections(best, photos), 0.25)


def test_python_loads_a_model_with_the_bundled_program(system, best, photos):
    (system.root / "data/load.py").write_text(LOAD)
    found = json.loads(system.run("PATH=/usr/bin /venv/bin/python /data/load.py /data/photo.jpg"))
    (expected,) = detect(best, photos[:1])
    assert len(found) == len(expected) > 0
    assert found == [pytest.approx(each["box"], abs=0.01) for each in expected]


def test_it_reads_each_format_as_an_ordinary_build_does_and_draws(system, best, photos):
    pillow_heif.register_heif_opener()
    folder = system.root / "data/formats"
    folder.mkdir()
    with Image.open(photos[0]) as photo:
        for kind in "heic", "avif", "webp", "gif", "png", "bmp":
            photo.save(folder / f"photo.{kind}")
        for compression in "raw", "tiff_lzw", "tiff_adobe_deflate", "jpeg", "zstd":
            photo.save(folder / f"{compression}.tiff", compression=compression)
    files = sorted(folder.iterdir())
    names = " ".join(file.name for file in files)
    found = detections(system.run(f"cd /data/formats; {DETECT} {names} --draw /data/drawn"))
    assert all(found)
    assert found == detect(best, files)
    assert len(list((system.root / "data/drawn").iterdir())) == len(files)


def test_libraries_of_the_same_names_on_the_users_path_are_passed_over(system):
    system.run(
        "mkdir /decoys; for l in gomp.so.1 curl.so.4 webp.so.7; do echo >/decoys/lib$l; done"
    )
    assert detections(system.run(f"LD_LIBRARY_PATH=/decoys {DETECT} /data/photo.jpg"))[0]


@pytest.mark.parametrize(
    "place",
    [
        "ssl/certs/ca-certificates.crt",
        "pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "pki/tls/certs/ca-bundle.crt",
        "ssl/ca-bundle.pem",
    ],
)
def test_a_download_trusts_the_systems_certificates_and_no_others(system, place, tmp_path):
    trusted, stranger = Authority(tmp_path), Authority(tmp_path, "stranger")
    for folder in "ssl", "pki", Path(place).parent:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(trusted.ca, tmp_path / place)
    binds = [f"{tmp_path}/{folder}:/etc/{folder}" for folder in ("ssl", "pki")]
    for authority, words in (
        (trusted, "has no model.safetensors"),
        (stranger, "certificate problem"),
    ):
        with videos.web_server(tmp_path, authority.issue("hub")) as url:
            hub = url.replace("localhost", "127.0.0.1")
            assert words in system.run(f"HF_ENDPOINT={hub} boxcar inspect hf:a/b 2>&1", 1, binds)


def test_a_cuda_backend_is_added_with_a_variable(system):
    on_gpu = f"{DETECT} /data/photo.jpg --device cuda"
    assert "no CUDA backend" in system.run(f"{on_gpu} 2>&1", status=1)
    emulated = BUILD / "libboxcar_cuda_emulated.so"
    if not emulated.exists():
        pytest.skip("`make test` builds the emulated GPU")
    shutil.copy(emulated, system.root / "data/cuda.so")
    variables = "BOXCAR_CUDA_LIBRARY=/data/cuda.so BOXCAR_EMULATED_SM=86"
    (found,) = detections(system.run(f"{variables} {on_gpu}"))
    (expected,) = detections(system.run(f"{DETECT} /data/photo.jpg"))
    assert found[0]["box"] == pytest.approx(expected[0]["box"], abs=0.5)


# Those below install more packages, so they come last.


def test_git_urls_install_the_client_or_say_what_a_build_lacks(system):
    # pip asks for a partial clone, which older gits fetch without end from a shallow repository.
    assert run("git", "-C", ROOT, "rev-parse", "--is-shallow-repository").stdout == "false\n"
    run("git", "clone", "--bare", "--no-local", ROOT, system.root / "data/boxcar.git")
    run("git", "-C", system.root / "data/boxcar.git", "config", "uploadpack.allowFilter", "true")
    system.run(f"{APT} git")
    url = "git+file:///data/boxcar.git"
    said = system.pip_install(url, "/client", status=1)
    assert re.search(r"apt-get install .*cmake .*libgrpc\+\+-dev", said)
    assert "Traceback" not in said

    system.pip_install(f"'{url}#subdirectory=python'", "/client")
    assert "client alone" in system.run("/client/bin/boxcar --version 2>&1", status=1)
    given = "BOXCAR_EXECUTABLE=$(echo /venv/lib/*/site-packages/boxcar/_bundle/bin/boxcar)"
    assert system.run(f"{given} /client/bin/boxcar --version") == system.run("boxcar --version")


def test_videos_are_read_by_the_systems_ffmpeg_with_its_own_libraries(system, photos):
    videos.slides(photos, system.root / "data/video.mp4", *videos.H264)
    assert "ffmpeg" in system.run(f"{DETECT} /data/video.mp4 2>&1", status=1)
    system.run(f"{APT} ffmpeg")
    spy = system.root / "usr/local/bin/ffmpeg"
    spy.write_text('#!/bin/sh\nldd /usr/bin/ffmpeg >/data/loaded\nexec /usr/bin/ffmpeg "$@"\n')
    spy.chmod(0o755)
    frames = detections(system.run(f"{DETECT} /data/video.mp4"))
    assert len(frames) == len(photos) and all(frames)
    loaded = (system.root / "data/loaded").read_text()
    assert "libz.so.1" in loaded and "_bundle" not in loaded


@pytest.mark.long
def test_the_git_url_of_the_root_compiles_the_program(best, photos, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", f"git+{ROOT.as_uri()}", cwd=tmp_path, timeout=7200)
    printed = run(tmp_path / "bin/boxcar", "detect", "--model", best, *photos, cwd=tmp_path).stdout
    assert_parity(detections(printed), yolo.ultralytics_detections(best, photos), 0.25)
