"""ONNX files that other tools have quantized, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.quantization import QuantFormat, QuantType
from support.gpu import ON_GPU, emulated
from support.onnx_files import export, graph, port, refusal, run, save, session
from support.quantize import share_in_int8
from support.quantized_onnx import as_written, by_onnx_runtime
from support.seeded import seed_weights
from torch import nn
from torchvision.models.mobilenetv3 import InvertedResidual, InvertedResidualConfig
from torchvision.models.resnet import BasicBlock
from torchvision.ops import Conv2dNormActivation

FEEDS = [{"x": x} for x in np.random.default_rng(0).standard_normal((5, 1, 3, 40, 56), np.float32)]


@pytest.fixture(scope="module")
def in_float(tmp_path_factory):
    """A classifier with a block of a ResNet and one of a MobileNet."""
    model = nn.Sequential(
        Conv2dNormActivation(3, 32, 5, 2),
        nn.MaxPool2d(3, 2, 1),
        BasicBlock(32, 32),
        InvertedResidual(
            InvertedResidualConfig(32, 3, 64, 32, True, "HS", 1, 1, 1), nn.BatchNorm2d
        ),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 300),
    )
    example = torch.from_numpy(FEEDS[0]["x"])
    seed_weights(model, lambda model: model(example))
    path = tmp_path_factory.mktemp("qdq") / "float.onnx"
    return export(model, {"x": example}, path, {"x": [2, 3]}, opset_version=21)


def check(path, source, photo):
    """A code that tips over changes those after it, so it is judged beside the file's own noise."""
    (expected,) = as_written(path).run(None, FEEDS[0])
    noise = np.abs(expected - session(source).run(None, FEEDS[0])[0]).mean()
    for flags in [[], ["--precision=f32"], ON_GPU]:
        (found,) = run(path, FEEDS[0], *flags, env=emulated())
        assert np.abs(found - expected).mean() < noise / 2, flags
    assert share_in_int8(path, photo, "--set=output_form=classifier") > 0.2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True, "activation_type": QuantType.QUInt8, "reduce_range": True},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        {"extra_options": {"AddQDQPairToWeight": True, "UseQDQContribOps": True}},
        {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
        {"quant_format": QuantFormat.QOperator, "per_channel": True, "reduce_range": True},
    ],
    ids=["defaults", "per channel", "uint8 weights", "pairs on weights", "symmetric", "QOperator"],
)
def test_onnx_runtimes_files(in_float, options, sample_photos, tmp_path):
    path = by_onnx_runtime(in_float, tmp_path / "a.onnx", FEEDS[1:], **options)
    check(path, in_float, sample_photos[0])


@pytest.mark.long
def test_nncfs_files(in_float, sample_photos, monkeypatch, tmp_path):
    monkeypatch.setenv("NNCF_CI", "1")  # It then reports no usage.
    import nncf

    onnx.save(nncf.quantize(onnx.load(in_float), nncf.Dataset(FEEDS[1:])), tmp_path / "a.onnx")
    check(tmp_path / "a.onnx", in_float, sample_photos[0])


def test_wider_codes_are_refused_by_name(in_float, tmp_path):
    options = {"activation_type": QuantType.QUInt16}
    assert "UINT16" in refusal(by_onnx_runtime(in_float, tmp_path / "a.onnx", FEEDS, **options))


@pytest.mark.parametrize(("shape", "axis"), [((1, 64, 16), 1), ((1, 64, 8, 8), 2)])
def test_joins_and_splits_onto_another_grid_leave_their_inputs_alone(shape, axis, tmp_path):
    def rounded(source, name, scale):
        return [
            onnx.helper.make_node("QuantizeLinear", [source, scale, "zero"], [f"{name}_codes"]),
            onnx.helper.make_node("DequantizeLinear", [f"{name}_codes", scale, "zero"], [name]),
        ]

    nodes = [
        *rounded("x", "a", "fine"),
        *rounded("y", "b", "coarse"),
        onnx.helper.make_node("Concat", ["a", "b"], ["joined"], axis=axis),
        *rounded("joined", "c", "coarse"),
        onnx.helper.make_node("Split", ["c"], ["first", "second"], axis=axis, num_outputs=2),
        *rounded("first", "d", "fine"),
        *rounded("second", "e", "fine"),
        *(onnx.helper.make_node("Neg", [name], [f"minus_{name}"]) for name in "acde"),
    ]
    grids = {"fine": np.float32(0.031), "coarse": np.float32(0.1), "zero": np.uint8(128)}
    outputs = [port(f"minus_{name}", None) for name in "acde"]
    model = graph(nodes, [port("x", shape), port("y", shape)], outputs, **grids)
    path = save(tmp_path / "joined.onnx", model)
    feeds = dict(zip("xy", np.random.default_rng(0).standard_normal((2, *shape), "f"), strict=True))
    for ours, theirs in zip(run(path, feeds), as_written(path).run(None, feeds), strict=True):
        assert np.mean(np.abs(ours - theirs) > 1e-6) < 0.02  # A tie may round either way.
