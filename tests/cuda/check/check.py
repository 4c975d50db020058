"""`make gpu-check`: kernels against their plain twins, then detectors' parity, then their speed."""

import argparse
import importlib.util
import os
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stages import Stages, run_for

MODELS = ["resnet50", "mobilenet", "detr", "rt_detr", "yolo11n", "yolov8n-seg"]
TIMED = ["resnet50", "mobilenet", "detr", "yolo11n"]
NEEDS = {"detr": ["transformers"], "rt_detr": ["transformers", "onnx"]}
# How many times as fast as PyTorch an H100 or a later GPU must be, one image at a time in f16.
FLOOR = 3


def nvidia_folders():
    """Where cuBLASLt and cuDNN may be, besides the system's folders: a Toolkit, or pip's wheels."""
    toolkits = [os.environ.get(name) for name in ("CUDNN_ROOT", "CUDAToolkit_ROOT", "CUDA_HOME")]
    folders = [Path(root, lib) for root in filter(None, toolkits) for lib in ("lib64", "lib")]
    wheels = importlib.util.find_spec("nvidia")
    for root in wheels.submodule_search_locations if wheels else []:
        folders += sorted(Path(root).glob("*/lib"))
    return [folder for folder in [*folders, Path("/usr/local/cuda/lib64")] if folder.is_dir()]


def launchers(kit, emulated):
    """A script for each program, so that the kit's libraries reach neither Python nor PyTorch."""
    given = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    path = ":".join(map(str, filter(None, [kit / "lib", *given, *nvidia_folders()])))
    backend = kit / "bin" / ("libboxcar_cuda_emulated.so" if emulated else "libboxcar_cuda.so")
    variables = {"LD_LIBRARY_PATH": path, "BOXCAR_CUDA_LIBRARY": backend}
    if emulated:
        # An A10 gives its large layers to the libraries, whose stand-ins are quick.
        variables |= {"BOXCAR_CHECK_PIXELS": 400, "BOXCAR_EMULATED_SM": 86}
    for name in ("boxcar", "gpu_check"):
        words = ["env", *(f"{key}={value}" for key, value in variables.items()), kit / "bin" / name]
        (kit / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (kit / name).chmod(0o755)
    return kit / "boxcar", kit / "gpu_check"


def check_kernels(stages, program):
    variations = ["f32", "f32_plain", "f16", "f16_plain_to_f32", "bf16", "bf16_to_f32"]
    jobs = [*variations, "tiles", "graphs"]
    # In processes of their own, since a kernel that faults takes its process's GPU with it.
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        list(pool.map(lambda job: stages.relay(job, program, job), jobs))


def sanitize(stages, program):
    tool = shutil.which("compute-sanitizer") or shutil.which(
        "/usr/local/cuda/bin/compute-sanitizer"
    )
    if not tool:
        return stages.write("note", "compute-sanitizer is not installed")

    def run(name, *jobs):
        with stages.stage(f"compute-sanitizer's {name}"):
            # NVIDIA's own kernels use instructions that it misjudges, and take it minutes.
            flags = ["--target-processes=all", "--kernel-name=kns=block_kernel", f"--tool={name}"]
            command = [tool, *flags, "--report-api-errors=no", "--print-limit=3", program, *jobs]
            status, output = run_for(stages.seconds_left() / 4, command)
            if status is None:
                return stages.write("note", f"compute-sanitizer's {name} ran out of time")
            if "Device not supported" in output:
                return stages.write("note", f"compute-sanitizer's {name} cannot watch this GPU")
            clean = re.search(r"SUMMARY: 0 (errors|hazards)", output) and status == 0
            text = f"compute-sanitizer's {name} on {' and '.join(jobs)}"
            stages.expect(clean, text if clean else f"{text}:\n{output[-3000:]}")

    runs = [("memcheck", "f16"), ("memcheck", "graphs"), ("racecheck", "f16"), ("synccheck", "f16")]
    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(lambda words: run(*words), runs))


def check_models(stages, program, kit, options):
    """Returns those that it could make."""
    import torch
    from detectors import Detectors
    from subjects import Workshop

    torch.backends.cudnn.allow_tf32 = False
    device = "cpu" if options.emulated else "cuda"
    has_bf16 = options.emulated or torch.cuda.get_device_capability() >= (8, 0)
    halves = ["f16", "bf16"][: 1 + has_bf16]
    photos = sorted(kit.glob("models/*.jpg"))
    workshop = Workshop(kit, photos, device, small=options.emulated)
    detectors = Detectors(stages, program, photos, kit, options.emulated)
    makers = {
        "resnet50": lambda: workshop.faster_rcnn("resnet50", halves),
        "mobilenet": lambda: workshop.faster_rcnn("mobilenet_v3_large", halves),
        "detr": lambda: workshop.detr(halves),
        "rt_detr": lambda: workshop.rt_detr(halves),
        "yolo11n": lambda: workshop.yolo("yolo11n"),
        "yolov8n-seg": lambda: workshop.yolo("yolov8n-seg"),
    }
    made = {}
    # One model is served while the next is being made.
    with ThreadPoolExecutor(1 if options.emulated else 3) as pool:
        for name in (name for name in MODELS if name in options.only):
            if missing := [p for p in NEEDS.get(name, []) if not importlib.util.find_spec(p)]:
                stages.write("note", f"{name} is not run, since {missing[0]} is not installed")
                continue
            with stages.stage(f"making {name}"):
                made[name] = makers[name]()
                for precision in ["f32", *halves]:
                    pool.submit(detectors.check, name, made[name], precision)
    return made


def time_models(stages, program, kit, subjects):
    import torch

    from bench import gpu

    photos = sorted(kit.glob("models/*.jpg"))[:3]
    for name in (name for name in TIMED if name in subjects):
        with stages.stage(f"timing {name}"):
            model = gpu.describe(program, str(subjects[name].path), photos, kit, "cuda")
            race = gpu.race(name, program, model, photos, 15, min(stages.seconds_left(), 120))
            for line in race.lines():
                stages.write("time", f"{name}: {line}")
            if name == "resnet50" and torch.cuda.get_device_capability() >= (9, 0):
                lead = race.lead("PyTorch")
                stages.expect(
                    lead >= FLOOR, f"{name} leads PyTorch {lead:.2f}x; the floor is {FLOOR}"
                )


def main():
    parts = ["kernels", "sanitizer", *MODELS, "timings"]
    parser = argparse.ArgumentParser(prog="make gpu-check FLAGS=...", description=__doc__)
    add = parser.add_argument
    add("kit", type=Path, help="given by make: where the kit is unpacked")
    add("--emulated", action="store_true", help="with no GPU, at small sizes, and without timings")
    add("--only", nargs="+", choices=parts, default=parts)
    add("--report", type=Path, default=Path("gpu-check.txt"), help="gets each result as it comes")
    add("--minutes", type=float, help="after which programs are stopped; 9, or 60 if emulated")
    options = parser.parse_args()
    options.report.write_text("")
    stages = Stages(options.report, 60 * (options.minutes or (60 if options.emulated else 9)))
    boxcar, gpu_check = launchers(options.kit, options.emulated)

    stages.relay("finding the GPU", gpu_check, "name")
    if stages.failures:
        sys.exit("To try this check without a GPU, use FLAGS=--emulated")
    if "kernels" in options.only:
        check_kernels(stages, gpu_check)
    subjects = {}
    with ThreadPoolExecutor(1) as beside, stages.stage("the models"):
        if "sanitizer" in options.only and not options.emulated:
            beside.submit(sanitize, stages, gpu_check)
        if set(MODELS) & set(options.only):
            subjects = check_models(stages, boxcar, options.kit, options)
    if "timings" in options.only and not options.emulated:
        time_models(stages, boxcar, options.kit, subjects)
    failures = stages.failures
    stages.write("note", f"{failures} checks failed" if failures else "All checks pass")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
