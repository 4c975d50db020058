"""Files in ONNX Runtime's QOperator form, against it."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node
from onnxruntime.quantization import QuantFormat, QuantType
from support.command import detect
from support.gpu import ON_GPU, emulated
from support.onnx_files import graph, port, refusal, run, save, with_metadata
from support.paths import shared
from support.quantize import share_in_int8
from support.quantized_onnx import (
    architecture,
    as_written,
    by_onnx_runtime,
    coco_map,
    operators_in,
    yolo_feeds,
)
from support.yolo import export_yolo, import_ultralytics, restored, ultralytics_detections

RANDOM = np.random.default_rng(0)
FEEDS = [{"x": x} for x in RANDOM.standard_normal((5, 2, 8, 6, 10), np.float32)]
QOPERATOR = {"quant_format": QuantFormat.QOperator}
UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}


def weights(*shape):
    return RANDOM.standard_normal(shape, np.float32) / 4


def every_operator(path):
    """Each result is few roundings from the input, so that a code that tips spreads no further."""
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["conv"], pads=[1, 0, 0, 1], strides=[2, 2]),
        node("Conv", ["x", "own_filters"], ["depthwise"], group=8, pads=[1] * 4),
        node("MatMul", ["x", "matrix"], ["matmul"]),
        node("Transpose", ["x"], ["turned"], perm=[0, 1, 3, 2]),
        node("MatMul", ["x", "turned"], ["square"]),
        node("Reshape", ["x", "shape"], ["rows"]),
        node("Gemm", ["rows", "matrix", "bias"], ["gemm"], alpha=0.5),
        node("Gemm", ["rows", "other", "bias"], ["linear"], transB=1),
        node("Sigmoid", ["x"], ["sigmoid"]),
        node("Mul", ["x", "sigmoid"], ["silu"]),
        node("LeakyRelu", ["x"], ["leaky"], alpha=0.1),
        node("Add", ["x", "leaky"], ["sum"]),
        node("Add", ["shifts", "x"], ["shifted"]),
        node("Softmax", ["x"], ["softmax"], axis=1),
        node("AveragePool", ["x"], ["mean"], kernel_shape=[3, 3], pads=[1] * 4),
        node("GlobalAveragePool", ["x"], ["means"]),
        node("MaxPool", ["x"], ["most"], kernel_shape=[3, 3], pads=[1] * 4),
        node("Concat", ["most", "sigmoid", "leaky"], ["joined"], axis=1),
        node("Concat", ["x", "sigmoid"], ["longer"], axis=3),
        node("Split", ["joined", "sizes"], ["head", "tail"], axis=1),
        node("Resize", ["x", "", "twice"], ["resized"], mode="nearest"),
        node("Pad", ["x", "pads", "half"], ["padded"]),
        node("Pad", ["x", "pads"], ["zero_padded"]),
        node("Where", ["choice", "x", "sigmoid"], ["chosen"]),
        node("ArgMax", ["x"], ["best"], axis=1),
    ]
    names = [name for one in nodes for name in one.output]
    outputs = [port(name, None, np.int64 if name == "best" else np.float32) for name in names]
    constants = {
        "filters": weights(12, 8, 3, 3),
        "own_filters": weights(8, 1, 3, 3),
        "bias": weights(12),
        "matrix": weights(10, 12),
        "other": weights(12, 10),
        "shifts": weights(8, 1, 1),
        "shape": [-1, 10],
        "sizes": [5, 19],
        "twice": np.float32([1, 1, 2, 2]),
        "pads": [0, 0, 1, 0, 0, 0, 2, 1],
        "half": np.float32(0.5),
        "choice": weights(6, 10) > 0,
    }
    # Each layer gets a bias of its own, since that is rounded by the layer's scales.
    for one in nodes:
        for place, name in enumerate(one.input):
            if name in ("bias", "matrix"):
                one.input[place] = f"{name}.{one.output[0]}"
                constants[one.input[place]] = constants[name]
    model = graph(nodes, [port("x", [2, 8, 6, 10])], outputs, **constants)
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(save(path, model, 17))), path)
    return path


@pytest.mark.parametrize(
    "options",
    [UNSIGNED, {"per_channel": True}, {"per_channel": True, "activation_type": QuantType.QUInt8}],
    ids=["unsigned", "signed", "mixed"],
)
def test_every_operator_gives_onnx_runtimes_codes(options, tmp_path):
    path = by_onnx_runtime(
        every_operator(tmp_path / "float.onnx"),
        tmp_path / "a.onnx",
        FEEDS[1:],
        # With seven bits, no sum of ONNX Runtime's saturates.
        **QOPERATOR | options | {"reduce_range": True},
        extra_options={"ForceQuantizeNoInputCheck": True},
    )
    rounded = "Conv MatMul Add Mul Sigmoid LeakyRelu Concat Softmax AveragePool GlobalAveragePool"
    wanted = {f"QLinear{name}" for name in [*rounded.split(), "Where"]} | {"QGemm"}
    assert operators_in(path) >= wanted
    model, runtime = onnx.load(path), as_written(path)
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    steps = {n.output[0]: constants[n.input[1]] for n in model.graph.node if "Dequ" in n.op_type}
    expected = runtime.run(None, FEEDS[0])
    for flags in [[], ["--precision=f32"], ON_GPU]:
        found = run(path, FEEDS[0], *flags, env=emulated())
        for output, ours, theirs in zip(runtime.get_outputs(), found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            apart = np.abs(ours - theirs) / steps.get(output.name, 1e-3)
            assert apart.max() < 1.01 and apart.mean() < 0.03, (output.name, flags)


def test_channels_last_is_refused_by_name(tmp_path):
    inputs = ["x", "scale", "zero", "scale", "zero"]
    pool = node("QLinearGlobalAveragePool", inputs, ["y"], domain="com.microsoft", channels_last=1)
    ports = [port("x", [1, 4, 4, 3], np.uint8)], [port("y", None, np.uint8)]
    model = graph([pool], *ports, scale=np.float32(1), zero=np.uint8(0))
    assert "QLinearGlobalAveragePool with channels_last" in refusal(save(tmp_path / "a", model))


def test_a_yolo_is_recognised_and_runs_in_int8(sample_photos, tmp_path):
    source = export_yolo("yolov8n", sample_photos[:4], tmp_path / "float.onnx", imgsz=128)
    feeds = yolo_feeds(sample_photos[:2], 128)
    path = by_onnx_runtime(source, tmp_path / "a.onnx", feeds, **QOPERATOR | UNSIGNED)
    assert "Conv" not in operators_in(path)
    assert share_in_int8(path, sample_photos[0]) > 0.95
    assert architecture(with_metadata(path)) == "onnx:yolo"


@pytest.mark.long
def test_a_yolox_is_recognised_by_its_structure(coco_photos, tmp_path):
    source = shared("models/onnx/yolox_nano.onnx")
    feeds = ({"images": 255 * feed["images"]} for feed in yolo_feeds(coco_photos[:2], 416))
    path = by_onnx_runtime(source, tmp_path / "a.onnx", feeds, **QOPERATOR | UNSIGNED)
    assert architecture(path) == architecture(source) == "onnx:yolox"


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "options"),
    [("yolov8n", UNSIGNED), ("yolo11n", {"per_channel": True, "reduce_range": True})],
)
def test_a_trained_yolo_keeps_onnx_runtimes_map(name, options, coco_photos, tmp_path):
    checkpoint = tmp_path / f"{name}.pt"
    checkpoint.write_bytes(restored(name).read_bytes())
    source = import_ultralytics().YOLO(checkpoint).export(format="onnx", imgsz=416)
    # Its last nodes join boxes in pixels with scores, which no one grid can hold.
    nodes = onnx.load(source).graph.node
    head = nodes[-1].name.rpartition("/")[0]
    decoding = [n.name for n in nodes if n.name.startswith(head) and "/cv" not in n.name]
    path = by_onnx_runtime(
        source,
        tmp_path / "a.onnx",
        yolo_feeds(coco_photos[:16], 416),
        nodes_to_exclude=decoding,
        **QOPERATOR | options,
    )
    theirs = coco_map(coco_photos, ultralytics_detections(path, coco_photos, conf=0.001))
    ours = coco_map(coco_photos, detect(path, coco_photos, "--threshold=0.001"))
    print(f"{name}: mAP {ours:.2f}, and in ONNX Runtime {theirs:.2f}")
    assert theirs > 20 and abs(ours - theirs) <= 0.5
