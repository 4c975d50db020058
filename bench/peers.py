"""A peer in a process of its own, which imports only what that peer needs.

Each line of standard input is a JSON list of photos, and gets a line with their time and boxes.
"""

import io
import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

DETR_THRESHOLD = 0.5
YOLO = "onnx:yolo"

# From an upright RGB image to arrays of boxes, scores and labels. Threads may share one.
Detect = Callable[[Any], dict[str, Any]]
Run = Callable[[Any], list[Any]]


@dataclass(frozen=True)
class Setup:
    engine: str
    variant: str
    model: str
    architecture: str
    onnx: str
    threads: int
    streams: int  # Images at once, which share the threads.
    detr_threshold: float = DETR_THRESHOLD


def is_detr(architecture: str) -> bool:
    """Whether it is one of transformers' detectors that the benchmark knows."""
    return architecture.replace("_", "").startswith(("detr", "rtdetr", "dfine", "rfdetr"))


def threshold_of(architecture: str) -> float:
    if is_detr(architecture):
        return DETR_THRESHOLD
    return 0.25 if architecture == YOLO else 0.05


def pytorch(setup: Setup) -> Detect:
    import torch
    from torchvision.transforms.v2.functional import to_dtype, to_image

    from bench import frameworks

    torch.set_num_threads(setup.threads // setup.streams)
    if is_detr(setup.architecture):
        network, processor = frameworks.load_detr(setup.model)
    else:
        network, processor = frameworks.load_faster_rcnn(setup.model, setup.architecture), None
    if setup.variant == "channels-last":
        network = network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(image: Any) -> Any:
        if processor is None:
            return network([to_dtype(to_image(image), scale=True)])[0]
        outputs = network(**processor(images=image, return_tensors="pt"))
        sizes = [image.size[::-1]]
        return processor.post_process_object_detection(outputs, setup.detr_threshold, sizes)[0]

    run: Detect = detect
    return run


def onnx_runtime(setup: Setup) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads // setup.streams
    options.enable_cpu_mem_arena = setup.variant != "no arena"
    options.log_severity_level = 3
    shared = setup.streams == setup.threads  # With a pool, each stream needs a session of its own.
    name = "images" if setup.architecture == YOLO else "image"
    sessions: dict[int, Any] = {}

    def run(image: Any) -> list[Any]:
        key = 0 if shared else threading.get_ident()
        if key not in sessions:
            sessions[key] = onnxruntime.InferenceSession(setup.onnx, options)
        return list(sessions[key].run(None, {name: image}))

    return run


def import_openvino() -> Any:
    # Its converter is not needed to read ONNX, and reports usage over the network when imported.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def openvino(setup: Setup) -> Run:
    core = import_openvino().Core()
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": setup.threads,
        "NUM_STREAMS": setup.streams,
        "ENABLE_HYPER_THREADING": True,
    }
    if setup.variant == "cached":
        config["CACHE_DIR"] = str(Path(setup.onnx).with_suffix(".cache"))
    compiled: dict[Any, Any] = {}
    requests: dict[Any, Any] = {}
    lock = threading.Lock()

    def run(image: Any) -> list[Any]:
        shape = image.shape if setup.variant == "static shapes" else None
        key = (shape, threading.get_ident())
        with lock:
            if shape not in compiled:
                source = setup.onnx
                if shape is not None:
                    source = core.read_model(setup.onnx)
                    source.reshape(list(shape))
                compiled[shape] = core.compile_model(source, "CPU", config)
            if key not in requests:
                requests[key] = compiled[shape].create_infer_request()
        return list(requests[key].infer([image], share_inputs=True).to_tuple())

    return run


def _planes(image: Any) -> Any:
    return np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")


def around_faster_rcnn(run: Run) -> Detect:
    """Its graph has the resize and the way back."""

    def detect(image: Any) -> dict[str, Any]:
        pixels = _planes(image)
        pixels /= 255
        return dict(zip(("boxes", "labels", "scores"), run(pixels), strict=True))

    return detect


def around_detr(run: Run, recipe: dict[str, Any], threshold: float) -> Detect:
    mean, std = (255 * np.array(recipe[key], np.float32)[:, None, None] for key in ("mean", "std"))

    def detect(image: Any) -> dict[str, Any]:
        size = recipe["sizes"].get(f"{image.width}x{image.height}", image.size)
        pixels = _planes(image.resize(size, Image.Resampling.BILINEAR))
        pixels -= mean
        pixels /= std
        scores, boxes = (output[0] for output in run(pixels[None]))
        if recipe.get("sigmoid"):
            rows, labels = np.nonzero(scores > threshold)
            best = np.argsort(-scores[rows, labels])[: len(scores)]
            rows, labels = rows[best], labels[best]
        else:
            (rows,) = np.nonzero(scores[:, :-1].max(axis=1) > threshold)
            labels = scores[rows, :-1].argmax(axis=1)
        centres, halves = boxes[rows, :2], boxes[rows, 2:] / 2
        corners = np.hstack([centres - halves, centres + halves]) * (image.size * 2)
        return {"boxes": corners, "scores": scores[rows, labels], "labels": labels}

    return detect


def around_yolo(run: Run) -> Detect:
    """Ultralytics' steps for an export of 640x640, without the cost of its own wrappers."""
    import cv2

    cv2.setNumThreads(1)  # Its idle threads would spin beside the engine's.
    threshold = threshold_of(YOLO)

    def detect(image: Any) -> dict[str, Any]:
        gain = 640 / max(image.size)
        width, height = (round(side * gain) for side in image.size)
        left, top = (640 - width) // 2, (640 - height) // 2
        canvas: Any = np.full((640, 640, 3), 114, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(
            np.asarray(image), (width, height)
        )
        pixels = _planes(canvas)
        pixels /= 255
        grid = run(pixels[None])[0][0]
        cells = grid[:, grid[4:].max(axis=0) > threshold].T
        scores, labels = cells[:, 4:].max(axis=1), cells[:, 4:].argmax(axis=1)
        boxes = np.hstack([cells[:, :2] - cells[:, 2:4] / 2 - (left, top), cells[:, 2:4]]) / gain
        kept = list(cv2.dnn.NMSBoxesBatched(boxes, scores, labels, threshold, 0.7))[:300]
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).clip(0, image.size * 2)
        return {"boxes": corners[kept], "scores": scores[kept], "labels": labels[kept]}

    return detect


def around(run: Run, setup: Setup) -> Detect:
    if setup.architecture == YOLO:
        return around_yolo(run)
    recipe = Path(setup.onnx).with_suffix(".json")
    if recipe.exists():
        return around_detr(run, json.loads(recipe.read_text()), setup.detr_threshold)
    return around_faster_rcnn(run)


def load(setup: Setup) -> Detect:
    if setup.engine == "PyTorch":
        return pytorch(setup)
    return around(onnx_runtime(setup) if setup.engine == "ONNX Runtime" else openvino(setup), setup)


def upright(data: bytes) -> Any:
    image = Image.open(io.BytesIO(data))
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


def main() -> None:
    setup = Setup(**json.loads(sys.argv[1]))
    detect = load(setup)

    def answer(data: bytes) -> dict[str, Any]:
        found = detect(upright(data))
        return {key: found[key].tolist() for key in ("boxes", "scores", "labels")}

    with ThreadPoolExecutor(setup.streams) as pool:
        for line in sys.stdin:
            files = [Path(path).read_bytes() for path in json.loads(line)]
            start = time.perf_counter()
            found = list((pool.map if setup.streams > 1 else map)(answer, files))
            print(json.dumps({"seconds": time.perf_counter() - start, "found": found}), flush=True)


if __name__ == "__main__":
    main()
