"""`make gpu-check` itself, on the emulated GPU."""

import os
import re
import shutil
import sys

import pytest
from PIL import Image
from support.command import run
from support.paths import BUILD, ROOT

CHECK = ROOT / "tests/cuda/check/check.py"


@pytest.fixture
def unpacked(tmp_path):
    """As much of a kit as the seeded models need."""
    for folder in ("bin", "models"):
        (tmp_path / folder).mkdir()
    for name in ("boxcar", "gpu_check", "libboxcar_cuda_emulated.so"):
        (tmp_path / "bin" / name).symlink_to(BUILD / name)
    for number in range(4):
        extent = (-2 + number / 4, -1, 0.5, 1 - number / 4)
        bands = [Image.effect_mandelbrot((160, 120), extent, steps) for steps in (10, 30, 90)]
        Image.merge("RGB", bands).save(tmp_path / f"models/{number}.jpg")
    return tmp_path


def check(kit, *parts, status, **variables):
    command = (sys.executable, CHECK, kit, "--emulated", "--report", kit / "report", "--only")
    printed = run(
        *command, *parts, status=status, env={"PYTHONPATH": f"{ROOT}:{ROOT}/tests"} | variables
    )
    assert printed.stdout == (kit / "report").read_text()
    return printed.stdout


def test_a_stage_that_fails_does_not_stop_the_next(unpacked):
    # This kit lacks the YOLO.
    report = check(unpacked, "yolo11n", "yolov8n-seg", status=1)
    assert re.findall(r"FAILED making (\S+):", report) == ["yolo11n", "yolov8n-seg"]


def test_it_fails_with_the_gpu(unpacked):
    report = check(unpacked, "kernels", status=1, BOXCAR_EMULATED_FAULT=ROOT)
    assert "FAILED f16: it ended with status 1" in report


def test_it_looks_for_nvidias_libraries_in_pips_wheels(unpacked):
    for wheel in ("cublas", "cudnn"):
        (unpacked / "site/nvidia" / wheel / "lib").mkdir(parents=True)
    path = f"{unpacked}/site:{ROOT}:{ROOT}/tests"
    check(unpacked, "timings", status=0, PYTHONPATH=path)
    assert (
        f"{unpacked}/site/nvidia/cublas/lib:{unpacked}/site/nvidia/cudnn/lib"
        in (unpacked / "boxcar").read_text()
    )


@pytest.mark.long
def test_a_kit_that_is_copied_elsewhere_passes_by_itself(tmp_path):
    run(
        sys.executable,
        CHECK.with_name("kit.py"),
        tmp_path / "made",
        env={"PYTHONPATH": ROOT / "tests"},
    )
    kit = shutil.move(tmp_path / "made", tmp_path / "copied")
    assert sum(file.stat().st_size for file in kit.iterdir()) <= 64 << 20
    parts = ("--only", "kernels", "mobilenet", "yolov8n-seg")
    variables = {"PYTHON": sys.executable, "PYTHONPATH": os.devnull}
    report = run(kit / "gpu-check", "--emulated", *parts, env=variables, cwd=tmp_path).stdout
    assert "All checks pass" in report
    for words in ("mobilenet f32 batched", "replay a graph", "masks differ", "two threads"):
        assert re.search(rf"ok .*{words}", report)
