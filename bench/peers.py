"""A peer in a process of its own, which imports only what that peer needs.

Each line of standard input is a JSON list of photos, and gets a line with their times and boxes.
"""

import functools
import io
import json
import os
import sys
import tempfile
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
YOLO_THRESHOLD = 0.25
YOLO_EXPORT = "onnx:yolo"
YOLO_CHECKPOINTS = ("yolo_detect", "yolo_segment", "yolo_pose")

# From a photo's bytes to arrays of boxes, scores and labels, and any masks or keypoints.
Detect = Callable[[bytes], dict[str, Any]]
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
    threshold: float | None = None  # In place of a DETR's or a YOLO's usual one.
    in_float32: bool = True  # Or at the precision that the engine takes by itself.

    @property
    def least_score(self) -> float:
        return self.threshold or threshold_of(self.architecture)


def is_detr(architecture: str) -> bool:
    """Whether it is one of transformers' detectors that the benchmark knows."""
    return architecture.replace("_", "").startswith(("detr", "rtdetr", "dfine", "rfdetr"))


def is_yolo(architecture: str) -> bool:
    return architecture in (YOLO_EXPORT, *YOLO_CHECKPOINTS)


def input_name(architecture: str) -> str:
    return "images" if is_yolo(architecture) else "image"


def threshold_of(architecture: str) -> float:
    if is_detr(architecture):
        return DETR_THRESHOLD
    return YOLO_THRESHOLD if is_yolo(architecture) else 0.05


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
    def detect(data: bytes) -> Any:
        image = upright(data)
        if processor is None:
            return network([to_dtype(to_image(image), scale=True)])[0]
        outputs = network(**processor(images=image, return_tensors="pt"))
        sizes = [image.size[::-1]]
        return processor.post_process_object_detection(outputs, setup.least_score, sizes)[0]

    run: Detect = detect
    return run


@functools.cache
def _settings_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def import_ultralytics() -> Any:
    """So that it contacts nothing, installs nothing and leaves no settings behind.

    The tests' way to do this imports much else, which would count in its start and its memory.
    """
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = _settings_folder().name
    import ultralytics

    return ultralytics


def ultralytics(setup: Setup) -> Detect:
    import cv2
    import torch

    yolo = import_ultralytics().YOLO(Path(setup.model).resolve())
    options = {"conf": setup.least_score, "retina_masks": True, "device": "cpu", "verbose": False}
    # It sets a number of its own as it prepares the model.
    yolo.add_callback("on_predict_start", lambda _: torch.set_num_threads(setup.threads))

    def detect(data: bytes) -> dict[str, Any]:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        (result,) = yolo.predict(image, **options)
        boxes = result.boxes
        found = {"boxes": boxes.xyxy, "scores": boxes.conf, "labels": boxes.cls.int()}
        if result.masks is not None:
            found["masks"] = result.masks.data.numpy()
        if result.keypoints is not None:
            found["keypoints"] = result.keypoints.data
        return found

    return detect


def onnx_runtime(setup: Setup) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads // setup.streams
    options.enable_cpu_mem_arena = setup.variant != "no arena"
    options.log_severity_level = 3
    # With pools, each stream needs a session of its own.
    shared = setup.streams in (1, setup.threads)
    name = input_name(setup.architecture)
    sessions: dict[int, Any] = {}
    if shared:
        sessions[0] = onnxruntime.InferenceSession(setup.onnx, options)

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
    config: dict[str, Any] = {
        "INFERENCE_NUM_THREADS": setup.threads,
        "NUM_STREAMS": setup.streams,
        "ENABLE_HYPER_THREADING": True,
    }
    if setup.in_float32:
        config["INFERENCE_PRECISION_HINT"] = "f32"
    if setup.variant == "cached":
        config["CACHE_DIR"] = str(Path(setup.onnx).with_suffix(".cache"))
    compiled: dict[Any, Any] = {}
    requests: dict[Any, Any] = {}
    lock = threading.Lock()
    reshapes = setup.variant == "static shapes" and not is_yolo(setup.architecture)
    if not reshapes:
        compiled[None] = core.compile_model(setup.onnx, "CPU", config)

    def run(image: Any) -> list[Any]:
        shape = image.shape if reshapes else None
        key = (shape, threading.get_ident())
        with lock:
            if shape not in compiled:
                source = core.read_model(setup.onnx)
                source.reshape(list(image.shape))
                compiled[shape] = core.compile_model(source, "CPU", config)
            if key not in requests:
                requests[key] = compiled[shape].create_infer_request()
        return list(requests[key].infer([image], share_inputs=True, share_outputs=True).to_tuple())

    return run


def ncnn(setup: Setup) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = setup.threads
    net.opt.use_winograd_convolution = setup.variant == "Winograd"
    if setup.in_float32:
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_bf16_packed = net.opt.use_bf16_storage = False
    layers, weights = (str(Path(setup.onnx).with_suffix(end)) for end in (".param", ".bin"))
    if net.load_param(layers) != 0 or net.load_model(weights) != 0:
        sys.exit(f"ncnn cannot load {layers}")
    names = sorted(net.output_names())

    def run(image: Any) -> list[Any]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return [np.asarray(extractor.extract(name)[1])[None] for name in names]

    return run


def mnn(setup: Setup) -> Run:
    import MNN

    interpreter = MNN.Interpreter(str(Path(setup.onnx).with_suffix(".mnn")))
    precision = {"precision": "high"} if setup.in_float32 else {}
    session = interpreter.createSession({"backend": "CPU", "numThread": setup.threads} | precision)
    outputs = interpreter.getSessionOutputAll(session)
    inner = [interpreter.getSessionInput(session), *(outputs[name] for name in sorted(outputs))]
    plain = [
        MNN.Tensor(tensor.getShape(), MNN.Halide_Type_Float, MNN.Tensor_DimensionType_Caffe)
        for tensor in inner
    ]

    def run(image: Any) -> list[Any]:
        np.copyto(plain[0].getNumpyData(), image)
        inner[0].copyFrom(plain[0])
        interpreter.runSession(session)
        for tensor, copy in zip(inner[1:], plain[1:], strict=True):
            tensor.copyToHostTensor(copy)
        return [copy.getNumpyData() for copy in plain[1:]]

    return run


def _planes(image: Any) -> Any:
    return np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")


def around_faster_rcnn(run: Run) -> Detect:
    """Its graph has the resize and the way back."""

    def detect(data: bytes) -> dict[str, Any]:
        pixels = _planes(upright(data))
        pixels /= 255
        return dict(zip(("boxes", "labels", "scores"), run(pixels), strict=True))

    return detect


def around_detr(run: Run, recipe: dict[str, Any], threshold: float) -> Detect:
    mean, std = (255 * np.array(recipe[key], np.float32)[:, None, None] for key in ("mean", "std"))

    def detect(data: bytes) -> dict[str, Any]:
        image = upright(data)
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


def around(run: Run, setup: Setup) -> Detect:
    file = Path(setup.onnx).with_suffix(".json")
    recipe = json.loads(file.read_text()) if file.exists() else {}
    if is_yolo(setup.architecture):
        from bench.yolo_steps import around_yolo

        return around_yolo(run, recipe, setup.least_score)
    return around_detr(run, recipe, setup.least_score) if recipe else around_faster_rcnn(run)


def load(setup: Setup) -> Detect:
    frameworks = {"PyTorch": pytorch, "Ultralytics": ultralytics}
    if setup.engine in frameworks:
        return frameworks[setup.engine](setup)
    runtimes = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino, "ncnn": ncnn, "MNN": mnn}
    return around(runtimes[setup.engine](setup), setup)


def upright(data: bytes) -> Any:
    image = Image.open(io.BytesIO(data))
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


def _encoded(mask: Any) -> dict[str, Any]:
    from pycocotools.mask import encode

    return {"size": mask.shape, "counts": encode(np.asfortranarray(mask))["counts"].decode()}


def main() -> None:
    # MNN prints to standard output, where it would be taken for an answer.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    setup = Setup(**json.loads(sys.argv[1]))
    detect = load(setup)
    keys = {"boxes": "box", "scores": "score", "labels": "label_id", "keypoints": "keypoints"}

    def answer(data: bytes) -> dict[str, Any]:
        found = detect(data)
        columns = {keys[key]: found[key].tolist() for key in keys if key in found}
        return columns | ({"mask": found["masks"]} if "masks" in found else {})

    with ThreadPoolExecutor(setup.streams) as pool:
        for line in sys.stdin:
            files = [Path(path).read_bytes() for path in json.loads(line)]
            start = time.monotonic()
            found = list((pool.map if setup.streams > 1 else map)(answer, files))
            end = time.monotonic()
            for columns in found:
                if "mask" in columns:
                    columns["mask"] = list(map(_encoded, columns["mask"]))
            print(
                json.dumps({"start": start, "end": end, "found": found}), file=replies, flush=True
            )


if __name__ == "__main__":
    main()
