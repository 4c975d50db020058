"""`make gpu-check` itself, on the emulated GPU."""

import os
import re
import subprocess
import sys

import pytest
from support.command import environment
from support.gpu import emulated
from support.paths import BUILD, ROOT


def run(*command, **variables):
    env = environment(variables)
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def check(*flags, **machine):
    script = (sys.executable, "tests/cuda/check/check.py", BUILD / "gpu_check", "--emulated")
    return run(*script, *flags, PYTHONPATH="tests", **emulated(**machine))


def test_it_compares_and_times_a_detector():
    status, output = check("--only", "mobilenet")
    assert status == 0, output
    assert len(re.findall(r"^ok +mobilenet", output, re.MULTILINE)) == 8
    assert re.search(r"f16 batch 8: [\d.]+ ms, PyTorch [\d.]+ ms", output)


def test_it_fails_with_the_gpu():
    status, output = check("--only", "kernels", fault=ROOT)
    assert (status, "FAILED kernels against the reference" in output) == (1, True), output


@pytest.mark.long
def test_it_builds_and_passes_with_every_other_library_hidden(tmp_path):
    if not (BUILD / "libboxcar_cuda.so").exists():
        pytest.skip("there is no CUDA Toolkit")
    toolchain = tmp_path / "bare.cmake"
    packages = [
        "PkgConfig",
        "GTest",
        "benchmark",
        "hwy",
        "dnnl",
        "OpenCV",
        "Protobuf",
        "gRPC",
        "Boost",
        "OpenMP",
    ]
    toolchain.write_text("".join(f"set(CMAKE_DISABLE_FIND_PACKAGE_{p} ON)\n" for p in packages))
    status, output = run(
        *("make", "gpu-check", "FLAGS=--emulated"),
        PYTHON=sys.executable,
        GPU_CHECK_BUILD=tmp_path / "build",
        CMAKE_TOOLCHAIN_FILE=toolchain,
    )
    print(output)
    assert (status, "All checks pass" in output) == (0, True)
    assert all(f"ok     {name} f32 batched" in output for name in ("resnet50", "detr"))

    headers = run("ninja", "-C", tmp_path / "build", "-t", "deps")[1].split()
    system = sorted({os.path.normpath(h) for h in headers if h.startswith("/usr/include/")})
    owners = {line.partition(":")[0] for line in run("dpkg", "-S", *system)[1].splitlines()}
    assert not [o for o in owners if not re.match(r"libc6-dev|libstdc\+\+|linux-libc|.*cu[db]", o)]
