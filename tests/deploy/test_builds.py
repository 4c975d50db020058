"""What can be checked of the image, the install and the workflow without building a container."""

import json
import shutil

import pytest
from support.command import run
from support.gpu import ON_GPU, emulated
from support.paths import BUILD, ROOT, program


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_the_installed_program_finds_its_backend_and_its_protos_compile(
    prefix, small_model, vga_photos, tmp_path
):
    backend = prefix / "lib/boxcar/libboxcar_cuda.so"
    assert backend.exists() == (BUILD / backend.name).exists()
    backend.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(emulated()["BOXCAR_CUDA_LIBRARY"], backend)
    detect = [prefix / "bin/boxcar", "detect", "--model", small_model, vga_photos[0]]
    for flags in [], ON_GPU:
        assert json.loads(run(*detect, *flags, cwd=tmp_path).stdout)["detections"]

    protos = prefix / "share/boxcar/proto"
    run("protoc", "-I", protos, f"--python_out={tmp_path}", *protos.rglob("*.proto"))
    assert (tmp_path / "boxcar/v1/detector_pb2.py").exists()
    assert (prefix / "share/man/man1/boxcar.1").read_text().startswith(".TH BOXCAR")


@pytest.mark.parametrize(
    ("working", "chosen"),
    [("docker podman", "docker"), ("podman", "podman"), ("", "buildah")],
)
def test_make_image_takes_the_first_engine_that_works(working, chosen, tmp_path):
    for engine in "docker", "podman", "buildah":
        status = int(engine not in working)
        script = f'#!/bin/sh\n[ "$1" != info ] || exit {status}\necho {engine} "$@"\n'
        (tmp_path / engine).write_text(script)
        (tmp_path / engine).chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "ENGINE": "", "BASE": "mine"}
    words = run("scripts/image", "cuda", cwd=ROOT, env=env).stdout.split()
    assert words[:4] == [chosen, "build", "--target", "cuda"]
    assert "BASE=mine" in words
    assert ("--format" in words) == (chosen != "docker")


@pytest.mark.parametrize(("tag", "stage"), [("video", "video"), ("cuda-video", "cuda")])
def test_make_image_has_tags_with_ffmpeg(tag, stage):
    env = {"ENGINE": "echo", "BASE": "mine"}
    words = run("scripts/image", tag, cwd=ROOT, env=env).stdout.split()
    assert words[:5] == ["build", "--target", stage, "--tag", f"boxcar:{tag}"]
    assert f" AS {stage}\n" in (ROOT / "Dockerfile").read_text()
    assert ("CUDA_ON=video" in words) == (stage == "cuda")


def test_the_service_first_makes_a_node_for_each_gpu_where_there_is_a_driver(tmp_path):
    unit = (ROOT / "deploy/debian/boxcar.service").read_text()
    assert "ExecStartPre=-+/usr/lib/boxcar/make-gpu-nodes\n" in unit
    for address, minor in ("0000:17:00.0", 0), ("0000:65:00.0", 3):
        (tmp_path / address).mkdir()
        (tmp_path / address / "information").write_text(f"Model: \t T4\nDevice Minor: \t {minor}\n")
    script, env = ROOT / "deploy/debian/make-gpu-nodes", {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    assert run(script, tmp_path, env={"PATH": tmp_path}).stdout == ""
    (tmp_path / "nvidia-modprobe").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "nvidia-modprobe").chmod(0o755)
    calls = run(script, tmp_path, env=env).stdout.replace("--create-nvidia-device-file=", "")
    assert calls.splitlines() == ["255", "--unified-memory 0", "0", "3"]


@pytest.mark.parametrize("name", ["ci", "release"])
def test_the_workflow_is_valid(name):
    run(program("actionlint"), ROOT / f".github/workflows/{name}.yml")
