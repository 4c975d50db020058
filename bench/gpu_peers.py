"""The engines that Boxcar races on a GPU, in f16, from a JPEG's bytes to boxes on the host."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench import frameworks, peers

# From a photo's bytes to arrays of boxes, scores and labels.
Detect = Callable[[bytes], dict[str, Any]]


class UnavailableError(Exception):
    """The engine is not installed, or has no form of this model to run."""


@dataclass(frozen=True)
class Model:
    source: str  # As Boxcar's MODEL argument.
    architecture: str
    onnx: Callable[[], Path]  # Exports it, the first time.
    device: str = "cuda"


def _require(package: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise UnavailableError(f"{package} is not installed")


def _pixels(data: bytes, device: str) -> Any:
    """Decoded on the host, like Boxcar's, and then left on the GPU for all that follows."""
    from torchvision.io import decode_image

    encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    return decode_image(encoded, "RGB", apply_exif_orientation=True).to(device)


def _ultralytics(model: Model) -> Detect:
    _require("ultralytics")
    import cv2
    import numpy as np
    from support.yolo import import_ultralytics

    checkpoint = Path(model.source).with_suffix(".pt")
    if not checkpoint.exists():
        raise UnavailableError(f"there is no {checkpoint.name} beside the export")
    yolo = import_ultralytics().YOLO(checkpoint)
    options = {"rect": model.architecture != peers.YOLO_EXPORT, "retina_masks": True}

    def detect(data: bytes) -> dict[str, Any]:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        (result,) = yolo.predict(image, device=model.device, half=True, verbose=False, **options)
        boxes = result.boxes.cpu()
        return {"boxes": boxes.xyxy, "scores": boxes.conf, "labels": boxes.cls.int()}

    return detect


def pytorch(model: Model, variant: str) -> Detect:
    """`variant` is "autocast", or "half" for weights that are converted once."""
    if peers.is_yolo(model.architecture):
        return _ultralytics(model)
    if model.architecture.startswith("onnx:"):
        raise UnavailableError("it is an ONNX graph")
    if peers.is_detr(model.architecture):
        network, processor = frameworks.load_detr(model.source)
    else:
        network, processor = frameworks.load_faster_rcnn(model.source, model.architecture), None
    dtype = torch.float16 if variant == "half" else torch.float32
    network = network.to(model.device, dtype, memory_format=torch.channels_last)
    torch.backends.cudnn.benchmark = True

    @torch.inference_mode()
    def detect(data: bytes) -> dict[str, Any]:
        pixels = _pixels(data, model.device)
        with torch.autocast(model.device, torch.float16, enabled=variant == "autocast"):
            if processor is None:
                (found,) = network([pixels.to(dtype) / 255])
            else:
                inputs = processor(images=pixels, return_tensors="pt").to(model.device, dtype)
                (found,) = processor.post_process_object_detection(
                    network(**inputs), peers.DETR_THRESHOLD, [pixels.shape[1:]]
                )
        return {key: values.cpu() for key, values in found.items()}

    run: Detect = detect
    return run


def _around(run: peers.Run, model: Model) -> Detect:
    setup = peers.Setup("", "", model.source, model.architecture, str(model.onnx()), 1, 1)
    return peers.around(run, setup)


def _graph(path: Path, in_f16: bool) -> bytes:
    if not in_f16:
        return path.read_bytes()
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return bytes(convert_float_to_float16(onnx.load(path), keep_io_types=True).SerializeToString())


def onnx_runtime(model: Model, variant: str) -> Detect:
    """`variant` is "f16", or "f32" for a graph that its converter cannot take."""
    _require("onnxruntime")
    import onnxruntime

    provider = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}[model.device]
    if provider not in onnxruntime.get_available_providers():
        raise UnavailableError("this onnxruntime has no CUDA provider")
    graph = _graph(model.onnx(), in_f16=variant == "f16")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph, options, providers=[provider])
    if provider not in session.get_providers():
        raise UnavailableError("its CUDA provider did not start")
    name = session.get_inputs()[0].name
    return _around(lambda image: list(session.run(None, {name: image})), model)


def _tensorrt_engine(onnx: Path, shape: tuple[int, ...]) -> peers.Run:
    import tensorrt

    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    network = builder.create_network()
    parser = tensorrt.OnnxParser(network, logger)
    # From version 11 on, it takes its precisions from the graph alone.
    has_flag = hasattr(tensorrt.BuilderFlag, "FP16")
    if not parser.parse(_graph(onnx, in_f16=not has_flag)):
        raise UnavailableError(f"it refuses the graph: {parser.get_error(0).desc()}")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    if has_flag:
        config.set_flag(tensorrt.BuilderFlag.FP16)
    name = network.get_input(0).name
    profile.set_shape(name, shape, shape, shape)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise UnavailableError("it cannot build an engine for the graph")
    context = tensorrt.Runtime(logger).deserialize_cuda_engine(plan).create_execution_context()
    context.set_input_shape(name, shape)

    outputs = [network.get_output(i).name for i in range(network.num_outputs)]
    shapes = {name: shape} | {each: tuple(context.get_tensor_shape(each)) for each in outputs}
    if any(-1 in each for each in shapes.values()):
        raise UnavailableError("the graph's outputs have shapes that depend on data")
    tensors = {each: torch.empty(size, device="cuda") for each, size in shapes.items()}
    for each, tensor in tensors.items():
        context.set_tensor_address(each, tensor.data_ptr())
    stream, replay = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    context.execute_async_v3(stream.cuda_stream)
    stream.synchronize()
    with torch.cuda.graph(replay, stream=stream):
        context.execute_async_v3(stream.cuda_stream)

    def run(image: Any, _needed_by_the_replay: Any = context) -> list[Any]:
        tensors[name].copy_(torch.from_numpy(image))
        replay.replay()
        return [tensors[each].cpu().numpy() for each in outputs]

    return run


def tensorrt(model: Model, _variant: str) -> Detect:
    """With an engine for each shape, replayed as a CUDA graph."""
    _require("tensorrt")
    engines: dict[tuple[int, ...], peers.Run] = {}

    def run(image: Any) -> list[Any]:
        if image.shape not in engines:
            engines[image.shape] = _tensorrt_engine(model.onnx(), image.shape)
        return engines[image.shape](image)

    return _around(run, model)


# Each engine, with the variants that may be its best.
PEERS: dict[str, tuple[Callable[[Model, str], Detect], list[str]]] = {
    "PyTorch": (pytorch, ["half", "autocast"]),
    "ONNX Runtime": (onnx_runtime, ["f16", "f32"]),
    "TensorRT": (tensorrt, ["f16"]),
}
