"""Boxcar against itself: idle gaps, new shapes, large photos, many sizes and ten times the load."""

import io
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from support.command import boxcar as run_boxcar
from support.server import pb

from bench import sides
from bench.cases import Case
from bench.peers import is_detr, is_yolo

Row = tuple[str, str]
MIB = 1 << 20


def _jpeg(image: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _ms(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def _grpc_overhead(server: Any, photo: Path) -> Iterator[Row]:
    request = pb.DetectRequest(image=photo.read_bytes())
    for gap in (0, 3):
        extra = []
        for _ in range(7):
            time.sleep(gap)
            start = time.perf_counter()
            timings = server.stub.Detect(request).timings
            wall = 1000 * (time.perf_counter() - start)
            extra.append(wall - timings.total_ms + timings.queue_ms)
        yield f"gRPC and the queue add, after {gap} s idle", f"{statistics.median(extra):.1f} ms"


def _new_shapes(server: Any, photo: Any) -> Iterator[Row]:
    extra = []
    for width in range(500, 780, 30):  # Each is larger than the last, so the arena grows too.
        data = _jpeg(photo.resize((width, 480)))
        extra.append(_ms(server.detect, data) - _ms(server.detect, data))
    yield "A new shape adds", f"{statistics.median(extra):.0f} ms, and at most {max(extra):.0f}"


def _large_photo(server: Any, photo: Any) -> Iterator[Row]:
    import torch
    from torchvision.models.detection.transform import GeneralizedRCNNTransform
    from torchvision.transforms.v2.functional import to_dtype, to_image
    from transformers import DetrImageProcessor

    # Tiled, not enlarged, so that it has a photo's amount of detail.
    data = _jpeg(Image.fromarray(np.tile(np.asarray(photo.resize((1000, 750))), (4, 4, 1))))
    transform = GeneralizedRCNNTransform(800, 1333, [0.5] * 3, [0.25] * 3).eval()
    frameworks: dict[str, Callable[[Any], object]] = {
        "torchvision": lambda image: transform([to_dtype(to_image(image), scale=True)]),
        "transformers": partial(DetrImageProcessor(), return_tensors="pt"),
    }
    architecture = server.stub.ListModels(pb.ListModelsRequest()).models[0].architecture
    name = "transformers" if is_detr(architecture) else "torchvision"
    ours, theirs = [], []
    for _ in range(7):
        timings = server.detect(data).timings
        ours.append(timings.decode_ms + timings.preprocess_ms)
        with torch.inference_mode():
            theirs.append(_ms(frameworks[name], Image.open(io.BytesIO(data))))
        time.sleep(0.25)
    share = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    yield (
        "Decoding and preparing a 12-megapixel JPEG",
        f"{statistics.median(ours):.0f} ms, {share:.0%} of Pillow with {name}",
    )


def _second_worker(side: sides.Boxcar, photo: Path) -> Iterator[Row]:
    def held() -> tuple[int, float]:
        return sides.memory_of(side.pid, "VmRSS"), side.server.metric(
            "boxcar_memory_reserved_bytes"
        )

    side.detect([photo])
    before = held()
    side.detect([photo] * 2)
    resident, reserved = (now - then for now, then in zip(held(), before, strict=True))
    yield "A second worker adds", f"{resident / MIB:.0f} MiB; its arena is {reserved / MIB:.0f} MiB"


def _many_sizes(case: Case, threads: int, photo: Any) -> Iterator[Row]:
    sizes = [(width, height) for width in range(60, 260) for height in range(60, 260)]
    resident = {}
    # A small input, so that this takes a minute or two. The caches hold plans, whatever their size.
    small = ["--set", "min_size=96", "--set", "max_size=320"]
    with sides.boxcar(case.model, threads, *small) as side:
        for count, size in enumerate(random.Random(0).sample(sizes, 2000), 1):
            side.server.detect(_jpeg(photo.resize(size)))
            resident[count] = sides.memory_of(side.pid, "VmRSS")
    yield "Memory after 2,000 sizes, over that after 200", f"{resident[2000] / resident[200]:.2f}x"


def _ten_times(case: Case, threads: int) -> Iterator[Row]:
    def measured(**settings: float) -> Any:
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        flags += ["--threads", str(threads), "--runs", "2", "--json", "--profile"]
        report = json.loads(run_boxcar("bench", case.model, case.photos[0], *flags).stdout)
        return report | {"work": sum(operator["gmac"] for operator in report["operators"])}

    usual = measured()
    loads: dict[str, dict[str, float]] = {}
    if usual["architecture"].startswith(("detr", "fasterrcnn")):  # The others have one size.
        loads["pixels"] = {"min_size": 2530, "max_size": 4216}
    if not is_detr(usual["architecture"]):
        everything = {"rpn_score_thresh": 0, "box_score_thresh": 0}
        many = {"rpn_pre_nms_top_n_test": 10_000, "rpn_post_nms_top_n_test": 10_000}
        loads["proposals, at thresholds of 0"] = {**everything, **many}
        loads["detections, at thresholds of 0"] = {**everything, "box_detections_per_img": 1000}
    for name, settings in loads.items():
        large = measured(**settings)
        work, slower, larger = (
            large[key] / usual[key] for key in ("work", "median_ms", "peak_memory_bytes")
        )
        yield f"Ten times the {name}", f"work {work:.1f}x, time {slower:.1f}x, memory {larger:.1f}x"

    with sides.boxcar(case.model, threads) as side:
        few, crowd = (
            (side.detect(case.photos[:1] * clients).seconds, sides.memory_of(side.pid))
            for clients in (2 * threads, 20 * threads)
        )
    slower, larger = (after / before for after, before in zip(crowd, few, strict=True))
    yield "Ten times the clients", f"work 10x, time {slower:.1f}x, memory {larger:.1f}x"


def serving_figures(case: Case, architecture: str, threads: int) -> list[Row]:
    photo = Image.open(case.photos[0]).convert("RGB")
    with sides.boxcar(case.model, threads) as side:
        rows = [*_second_worker(side, case.photos[0])]
    with sides.boxcar(case.model, threads) as side:
        rows += _grpc_overhead(side.server, case.photos[0])
        rows += _new_shapes(side.server, photo)
        if is_yolo(architecture):  # The rest take another family's settings and processors.
            return rows
        rows += _large_photo(side.server, photo)
    return [*rows, *_many_sizes(case, threads, photo), *_ten_times(case, threads)]
