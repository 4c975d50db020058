"""What the machine is, its peak rate, and capping every side to AVX2."""

import json
import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from bench.cases import WORK

PACKAGES = {
    "PyTorch": "torch",
    "Ultralytics": "ultralytics-opencv-headless",
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "ncnn": "ncnn",
    "MNN": "mnn",
    "NNCF": "nncf",
}


def _cpu_info(key: str) -> str:
    match = re.search(rf"^{key}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else "unknown"


def describe(instruction_set: str, threads: int) -> str:
    # A virtual machine's name for its processor can be vague, and the numbers are not.
    cpu = (
        f"{_cpu_info('model name')} (family {_cpu_info('cpu family')}, model {_cpu_info('model')})"
    )
    return f"{cpu}, {instruction_set.upper()}, {threads} threads"


def has_vnni() -> bool:
    return "vnni" in _cpu_info("flags")


def has_bf16() -> bool:
    return "avx512_bf16" in _cpu_info("flags").split()


def peer_versions() -> str:
    return ", ".join(f"{name} {version(package)}" for name, package in PACKAGES.items())


def peak_rate(instruction_set: str, threads: int) -> float:
    """Billions of multiply-adds a second, from registers: the best of five."""
    flags = [f"--benchmark_filter=^peak/{instruction_set}/", "--benchmark_repetitions=5"]
    output = subprocess.run(
        [WORK / "kernels", *flags, "--benchmark_min_time=0.1", "--benchmark_format=json"],
        env=os.environ | {"BOXCAR_THREADS": str(threads)},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    runs = [run for run in json.loads(output)["benchmarks"] if run["run_type"] == "iteration"]
    return float(max(run["MAC/s"] for run in runs)) / 1e9


def cap_to_avx2() -> bool:
    """For every process that starts from now on. Returns whether there was anything to cap."""
    if "avx512f" not in _cpu_info("flags").split():
        return False
    os.environ["BOXCAR_INSTRUCTION_SET"] = "avx2"
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
    os.environ["MKL_ENABLE_INSTRUCTIONS"] = "AVX2"
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    return True
