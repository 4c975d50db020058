"""Times Boxcar beside other engines, and writes a report and a chart."""

import argparse
import sys
from pathlib import Path

import joblib
from support.parity import LEAST_DETECTIONS, LEAST_SHARE
from support.paths import BOXCAR

from bench import machine, report
from bench.cases import STOCK, WORK, find_case
from bench.compare import Result, compare
from bench.int8 import OURS, compare_int8
from bench.labelled import split, stock_photos
from bench.serving import serving_figures
from bench.sides import VARIANTS, PeerFailedError

PEERS = {name.lower().replace(" ", ""): name for name in VARIANTS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench FLAGS=...", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=list(STOCK),
        help=f"{', '.join(STOCK)}, a YOLO's or a Faster R-CNN's file, a DETR's folder, "
        "hf: or torchvision:",
    )
    add("--photos", nargs="+", type=Path, default=[], help="image files, used in turn")
    add(
        "--peers",
        nargs="+",
        type=str.lower,
        choices=PEERS,
        default=list(PEERS),
        help="on the CPU; the first of this list that runs a model is the reference for its boxes",
    )
    add(
        "--threads",
        type=int,
        default=joblib.cpu_count(only_physical_cores=True),
        help="for every side; the default is the physical cores that the container allows",
    )
    add("--rounds", type=int, default=9, help="interleaved rounds; half as many when saturated")
    add(
        "--measure",
        nargs="*",
        choices=["defaults", "saturated", "start", "int8", "serving"],
        default=["defaults", "saturated", "start", "int8"],
        help="what to time besides one image at a time in float32; the default is all but serving",
    )
    add(
        "--annotations",
        nargs=2,
        type=Path,
        metavar=("COCO.json", "FOLDER"),
        help="photos to calibrate and score int8 on, whose category ids are the model's labels",
    )
    add(
        "--device",
        choices=["cpu", "cuda"],
        default="cpu",
        help="on cuda, every side runs in f16, and the peers are those that are installed",
    )
    add("--avx2", action="store_true", help="keep to AVX2 on a processor that has AVX-512")
    add("--output", type=Path, default=WORK, help="the folder for report.md and chart.svg")
    options = parser.parse_args()
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    for photo in options.photos:
        if not photo.is_file():
            parser.error(f"{photo} is not a file; name each photo, as in photos/*.jpg")
    return options


def boxes_fault(result: Result) -> str | None:
    if result.reference_detections < LEAST_DETECTIONS:
        return f"{result.title} found too few boxes to compare; give busier or more --photos."
    if differing := [name for name, share in result.agreement.items() if share < LEAST_SHARE]:
        return f"{result.title}: {' and '.join(differing)} found other boxes than the reference."
    return None


def write_report(
    results: list[Result], tables: str, capped: bool, options: argparse.Namespace
) -> str:
    name = machine.describe(results[0].profile["instruction_set"], options.threads)
    name += " (ONNX Runtime, ncnn and MNN are not capped)" if capped else ""
    peak = max(result.peak_rate for result in results)
    text = report.markdown(results, f"{name}; {machine.peer_versions()}", peak) + tables
    text += "".join(f"**Not a fair race. {f}**\n\n" for f in map(boxes_fault, results) if f)
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "report.md").write_text(text)
    report.chart(results, name, options.output / "chart.svg")
    return text


def race_on_gpu(options: argparse.Namespace) -> None:
    import torch

    from bench import gpu

    text = f"# {torch.cuda.get_device_name()}, f16, from a JPEG to boxes\n"
    options.output.mkdir(parents=True, exist_ok=True)
    for case in [find_case(name, options.photos) for name in options.models]:
        if case.as_onnx:
            continue  # The peers run that model's export in its own race.
        model = gpu.describe(BOXCAR, case.model, case.photos, WORK, "cuda")
        lines = gpu.race(case.title, BOXCAR, model, case.photos, 3 * options.rounds).lines()
        text += f"\n## {case.title}\n\n" + "".join(f"- {line}\n" for line in lines)
        (options.output / "gpu.md").write_text(text)
    print(f"{text}\nWritten to {options.output}/gpu.md")


def main() -> None:
    options = parse_arguments()
    if options.device == "cuda":
        return race_on_gpu(options)
    capped = options.avx2 and machine.cap_to_avx2()
    peers = [PEERS[name] for name in options.peers]
    results = []
    tables = text = ""
    accurate = True
    for case in [find_case(name, options.photos) for name in options.models]:
        result = compare(case, options.threads, options.rounds, options.measure, peers)
        if result is None:
            continue
        results.append(result)
        if "serving" in options.measure:
            print("  serving", file=sys.stderr)
            rows = serving_figures(case, result.setup.architecture, options.threads)
            tables += report.table(case.title, ["Serving", ""], rows)
        photos = split(*options.annotations) if options.annotations else stock_photos(case)
        if "int8" in options.measure and photos and not case.as_onnx:
            int8 = compare_int8(case, photos, result, options.threads, options.rounds)
            tables += report.int8_table(int8)
            accurate &= int8.is_accurate(OURS)
        # After each model, so that a run which is cut short keeps what it measured.
        text = write_report(results, tables, capped, options)
    if not results:
        sys.exit("None of --peers runs these models.")
    print(f"{text}Written to {options.output}/report.md and chart.svg")
    sys.exit(0 if accurate and not any(map(boxes_fault, results)) else 1)


if __name__ == "__main__":
    try:
        main()
    except PeerFailedError as error:
        sys.exit(str(error))
