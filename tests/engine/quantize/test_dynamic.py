"""Files from ONNX Runtime's quantize_dynamic, against it."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
import transformers
from onnx.helper import make_node as node
from onnxruntime.quantization import QuantType, quantize_dynamic
from support.command import boxcar, detect
from support.gpu import ON_GPU, emulated
from support.onnx_files import assert_agrees, export, graph, port, run, save, with_metadata
from support.oracles import upright
from support.parity import records
from support.paths import shared
from support.quantize import ANY_DROP, assert_near, quantize, share_in_int8
from support.quantized_onnx import architecture, as_written, coco_map, operators_in
from support.yolo import ultralytics_detections

RANDOM = np.random.default_rng(0)
SIGNED, UNSIGNED = QuantType.QInt8, QuantType.QUInt8


def weights(*shape):
    return RANDOM.standard_normal(shape, np.float32) / 4


def layers(path):
    nodes = [
        node("Conv", ["x", "filters", "bias"], ["conv"], pads=[1, 0, 0, 1], strides=[2, 2]),
        node("Conv", ["x", "own_filters"], ["depthwise"], group=8, pads=[1] * 4),
        node("MatMul", ["x", "matrix"], ["matmul"]),
        node("Transpose", ["x"], ["turned"], perm=[0, 1, 3, 2]),
        node("MatMul", ["x", "turned"], ["square"]),
        node("MatMul", ["left", "turned"], ["from_the_left"]),
        node("Flatten", ["x"], ["rows"]),
        node("Gemm", ["rows", "wide", "bias"], ["linear"], transB=1),
        node("Gather", ["table", "places"], ["embedded"]),
    ]
    outputs = [port(one.output[0], None) for one in nodes]
    constants = {
        "filters": weights(12, 8, 3, 3),
        "own_filters": weights(8, 1, 3, 3),
        "bias": weights(12),
        "matrix": weights(10, 12),
        "left": weights(3, 10),
        "wide": weights(12, 480),
        "table": weights(7, 4),
        "places": [5, 0],
    }
    return save(path, graph(nodes, [port("x", ["n", 8, 6, 10])], outputs, **constants), 17)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [SIGNED, UNSIGNED])
def test_layers_have_the_files_weights_and_no_neighbours(weight_type, per_channel, tmp_path):
    path = tmp_path / "a.onnx"
    quantize_dynamic(
        layers(tmp_path / "float.onnx"),
        path,
        weight_type=weight_type,
        per_channel=per_channel,
        reduce_range=True,  # So that no sum of ONNX Runtime's saturates.
        extra_options={"MatMulConstBOnly": False},
    )
    assert not operators_in(path) & {"Conv", "MatMul", "Gemm"}
    # These pixels lie on the grid that their own range gives, so ONNX Runtime rounds none.
    x = np.float32(RANDOM.integers(-100, 156, (1, 8, 6, 10))) / 64
    x.flat[:2] = -100 / 64, 155 / 64
    expected = as_written(path).run(None, {"x": x})
    beside_a_loud_one = {"x": np.concatenate([x, 1000 * weights(*x.shape)])}
    for flags in [[], ON_GPU]:
        found = run(path, beside_a_loud_one, *flags, env=emulated())
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[: len(theirs)], theirs, atol=1e-4)


def rounding_classifier(path, batch):
    """It reads the codes themselves, as no file from quantize_dynamic does."""
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["codes", "scale", "zero"]),
        node("ConvInteger", ["codes", "filters", "zero"], ["sums"], strides=[4, 4]),
        node("Cast", ["sums"], ["floats"], to=onnx.TensorProto.FLOAT),
        node("Div", ["floats", "large"], ["maps"]),
        node("ReduceMean", ["maps"], ["y"], axes=[2, 3], keepdims=0),
    ]
    filters = RANDOM.integers(0, 9, (5, 3, 4, 4), np.uint8)
    ports = [port("x", [batch, 3, 32, 32])], [port("y", [batch, 5])]
    return save(path, graph(nodes, *ports, filters=filters, large=np.float32(1000)), 17)


def test_any_other_use_is_run_as_written_on_one_image_at_a_time(sample_photos, tmp_path):
    path, form = rounding_classifier(tmp_path / "a.onnx", "n"), "--set=output_form=classifier"
    for x in [weights(2, 3, 32, 32), np.zeros((1, 3, 32, 32), np.float32)]:
        assert_agrees(path, {"x": x})
    photos = sample_photos[:8]
    assert detect(path, photos, form) == [detect(path, [photo], form)[0] for photo in photos]
    fixed = rounding_classifier(tmp_path / "b.onnx", 2)
    assert "depend on the others in its batch" in boxcar("inspect", fixed, form, status=1).stderr


def test_exporters_are_recognised_by_their_structure(tmp_path):
    bare = tmp_path / "yolo.onnx"
    bare.write_bytes(shared("models/yolo/yolov8n-int8.onnx").read_bytes())
    assert architecture(with_metadata(bare)) == "onnx:yolo"
    quantize_dynamic(shared("models/onnx/yolox_nano.onnx"), tmp_path / "yolox.onnx")
    assert architecture(tmp_path / "yolox.onnx") == "onnx:yolox"


@pytest.mark.long
def test_boxcar_quantize_takes_such_a_file_to_int8(coco_photos, tmp_path):
    path, photos = shared("models/yolo/yolov8n-int8.onnx"), coco_photos[12:24]
    quantize(path, coco_photos[:12], tmp_path, *ANY_DROP)
    assert_near(detect(tmp_path, photos), detect(path, photos), 0.9)
    assert share_in_int8(tmp_path, photos[0]) > 0.9


@pytest.mark.parametrize(
    "name",
    ["yolo11n"]
    + [
        pytest.param(name, marks=pytest.mark.long)
        for name in ["yolov8n", "yolov8n-seg", "yolo26n", "yolo26n-seg"]
    ],
)
def test_a_real_file_keeps_onnx_runtimes_map(name, coco_photos):
    path = shared(f"models/yolo/{name}-int8.onnx")
    theirs = coco_map(coco_photos, ultralytics_detections(path, coco_photos, conf=0.001))
    ours = coco_map(coco_photos, detect(path, coco_photos, "--threshold=0.001", "--strict"))
    print(f"{name}: mAP {ours:.2f}, and in ONNX Runtime {theirs:.2f}")
    assert theirs > 20 and abs(ours - theirs) <= 0.5


class DetrOutputs(torch.nn.Sequential):
    def forward(self, pixel_values):
        outputs = self[0](pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    example, free = {"pixel_values": torch.rand(2, 3, 320, 416)}, {"pixel_values": [0, 2, 3]}
    path, names = tmp_path_factory.mktemp("detr") / "float.onnx", ["logits", "pred_boxes"]
    return export(DetrOutputs(model), example, path, free, output_names=names, opset_version=17)


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        {"weight_type": UNSIGNED},
        {"weight_type": SIGNED, "per_channel": True, "op_types_to_quantize": ["MatMul"]},
    ],
    ids=["unsigned", "signed products by channel"],
)
def test_a_detr_keeps_onnx_runtimes_map(options, detr, coco_photos, tmp_path):
    path = tmp_path / "a.onnx"
    quantize_dynamic(detr, path, **options)
    assert architecture(path) == "onnx:detr"
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 400, "longest_edge": 666})
    runtime, expected = as_written(path), []
    for image in map(upright, coco_photos):
        pixels = processor(images=image, return_tensors="pt")["pixel_values"].numpy()
        logits, boxes = map(torch.from_numpy, runtime.run(None, {"pixel_values": pixels}))
        outputs = SimpleNamespace(logits=logits, pred_boxes=boxes)
        (result,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
        expected.append(records(result))
    found = detect(path, coco_photos, "--threshold=0", "--set=min_size=400", "--set=max_size=666")
    ours, theirs = (coco_map(coco_photos, each, ids_are_cocos=True) for each in (found, expected))
    print(f"mAP {ours:.2f}, and in ONNX Runtime {theirs:.2f}")
    assert theirs > 20 and abs(ours - theirs) <= 0.5
