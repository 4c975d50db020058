"""`make image-test`: runs the image that `make image` built. With buildah it needs root."""

import json
import os
import shutil

import pytest
from support.cameras import MjpegCamera
from support.command import run
from support.paths import ROOT, shared
from support.server import as_dicts, free_ports, running, wait_until

TARGET = os.environ.get("TARGET", "cpu")
IMAGE = f"boxcar:{TARGET}"
HAS_FFMPEG = TARGET.endswith("video")
ENGINE = run(ROOT / "scripts/container-engine").stdout.strip()


class Engine:
    """Docker or Podman."""

    def __init__(self, models):
        self._models = models
        (described,) = json.loads(run(ENGINE, "image", "inspect", IMAGE).stdout)
        self.config = {"Healthcheck": described.get("Healthcheck")} | described["Config"]

    def command(self, program, *arguments, **variables):
        flags = ["--rm", "--read-only", "--network=host", f"--volume={self._models}:/models:ro"]
        flags += [f"--env={name}={value}" for name, value in variables.items()]
        return [ENGINE, "run", *flags, f"--entrypoint={program}", IMAGE, *arguments]


class Buildah:
    """`buildah run` has no read-only root, so this enters the root itself."""

    def __init__(self, models, cache, request):
        self._models, self._cache = models, cache
        buildah = ["env", f"STORAGE_DRIVER={os.environ.get('STORAGE_DRIVER', 'vfs')}", "buildah"]
        container = run(*buildah, "from", "--pull-never", IMAGE).stdout.strip()
        request.addfinalizer(lambda: run(*buildah, "rm", container))
        self._root = run(*buildah, "mount", container).stdout.strip()
        self.config = json.loads(run(*buildah, "inspect", container).stdout)["Docker"]["config"]
        (volume,) = self.config["Volumes"]
        run("cp", "-aT", self._root + volume, cache)

    def command(self, *words, **variables):
        flags = ["--read-only", "--user", self.config["User"], "--bind", f"{self._models}:/models"]
        flags += ["--bind", f"{self._cache}:/cache"]
        env = [*self.config["Env"], *(f"{name}={value}" for name, value in variables.items())]
        start = ["env", "-i", "-C", self.config["WorkingDir"], *env]
        return [ROOT / "scripts/in-root", *flags, self._root, *start, *words]


@pytest.fixture(scope="module")
def image(seeded_checkpoint, tmp_path_factory, request):
    models = tmp_path_factory.mktemp("models")
    models.chmod(0o755)
    shutil.copy(seeded_checkpoint, models / "cells.pth")
    # This machine may reach the hub through a company's proxy.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", models / "trusted.pem")
    if ENGINE != "buildah":
        return Engine(models)
    return Buildah(models, tmp_path_factory.mktemp("cache"), request)


def test_it_serves_the_frameworks_boxes_reports_its_health_and_stops(image, check_boxes):
    assert "BOXCAR_HOST=0.0.0.0" in image.config["Env"]
    http, grpc = free_ports(2)
    env = {"BOXCAR_HOST": "127.0.0.1", "BOXCAR_HTTP_PORT": http, "BOXCAR_GRPC_PORT": grpc}
    env |= {"BOXCAR_MODEL": "cells.pth", "BOXCAR_DEVICE": "cpu"}
    health = image.command(*image.config["Healthcheck"]["Test"][1:], **env)
    start = image.command(*image.config["Entrypoint"], *image.config["Cmd"], **env)
    with running(*start) as server:
        run(*health)
        check_boxes(lambda photo: as_dicts(server.detect(photo)))
        for kind in "heic", "avif", "webp", "gif", "png", "tiff":
            photo = min(shared(f"data/image-formats/{kind}").glob("hopper*"))
            assert server.detect(photo).width == 128
        assert server.stop() == 0
    run(*health, status=1)


def test_it_downloads_and_serves_the_default_model(image, sample_photos):
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("HF_HUB_") and name.endswith("_TIMEOUT")
    }
    env |= {"BOXCAR_HOST": "127.0.0.1", "BOXCAR_HTTP_PORT": 0, "BOXCAR_GRPC_PORT": 0}
    env |= {"BOXCAR_DEVICE": "cpu", "SSL_CERT_FILE": "/models/trusted.pem"}
    with running(*image.command(*image.config["Entrypoint"], *image.config["Cmd"], **env)) as hub:
        assert hub.detect(sample_photos[0], model="detr-resnet-50").detections


def test_it_is_not_root_and_holds_no_tools(image):
    assert run(*image.command("id", "-u")).stdout.strip() not in ("0", "")
    assert "Read-only" in run(*image.command("touch", "/var/file"), status=1).stderr
    names = "python python3* gcc* g++* cc cc1* clang* nvcc"
    if not HAS_FFMPEG:  # Debian's depends on OpenGL's drivers.
        names += " ffmpeg *_dri.so libLLVM* libgallium*"
    tests = [word for name in names.split() for word in ("-o", "-name", name)][1:]
    found = run(*image.command("find", "/usr", "-type", "f", "(", *tests, ")")).stdout
    assert found == ""


def test_it_reads_a_camera_or_says_what_it_lacks(image, photo):
    with MjpegCamera([photo]) as camera:
        env = {"BOXCAR_HOST": "127.0.0.1", "BOXCAR_HTTP_PORT": 0, "BOXCAR_GRPC_PORT": 0}
        env |= {"BOXCAR_DEVICE": "cpu", "BOXCAR_CAMERA": f"door={camera.url}"}
        start = image.command("boxcar", "serve", "cells.pth", **env)
        if not HAS_FFMPEG:
            assert "ffmpeg" in run(*start, status=1).stderr
            return
        with running(*start) as server:
            wait_until(lambda: server.metric("boxcar_camera_frames_total", status="ok"))


@pytest.mark.skipif(TARGET != "cpu", reason="FFmpeg's and NVIDIA's libraries are large")
def test_it_is_small(image):
    flags = ["-sx", "--block-size=1", "--apparent-size", "--exclude=/models", "/"]
    size = int(run(*image.command("du", *flags), status=None).stdout.split()[0])
    print(f"unpacked: {size / 1e6:.0f} MB")
    assert size < 250e6


@pytest.mark.skipif("cuda" not in TARGET, reason="it has no CUDA backend")
def test_its_backend_loads_with_all_that_it_needs_but_the_driver(image):
    needs = run(*image.command("sh", "-c", "ldd /usr/lib/boxcar/*.so*")).stdout
    assert {line.split()[0] for line in needs.splitlines() if "not found" in line} <= {
        "libcuda.so.1"
    }
    result = run(*image.command("boxcar", "inspect", "cells.pth", "--device=cuda"), status=None)
    assert result.returncode == 0 or "driver" in result.stderr, result.stderr
