"""What stays float32 in an ONNX graph that runs in half precision."""

import numpy as np
import pytest
from onnx.helper import make_node
from support.gpu import ON_GPU, emulated
from support.onnx_files import graph, port, run, save, session

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(8, 16)).astype(np.float32)


def weight(*shape):
    return (RANDOM.normal(size=shape) / 4).astype(np.float32)


def both_sides(nodes, inputs, precision, tmp_path, **constants):
    ports = [port(name, array.shape, array.dtype) for name, array in inputs.items()]
    path = save(tmp_path / "a.onnx", graph(nodes, ports, [port("y", None)], **constants))
    (ours,) = run(path, inputs, *ON_GPU, "--precision", precision, env=emulated())
    return ours, session(path).run(None, inputs)[0]


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_a_product_that_turns_centres_into_corners(precision, tmp_path):
    corners = np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    boxes = RANDOM.uniform(0, 1280, (50, 4)).astype(np.float32)
    nodes = [make_node("MatMul", ["x", "corners"], ["y"])]
    ours, theirs = both_sides(nodes, {"x": boxes}, precision, tmp_path, corners=corners)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("f16", 2e-3), ("bf16", 2e-2)])
def test_a_mask_that_hides_a_whole_row_of_a_softmax(precision, tolerance, tmp_path):
    nodes = [
        make_node("MatMul", ["x", "first"], ["scores"]),
        make_node("Where", ["hidden", "least", "scores"], ["masked"]),
        make_node("Softmax", ["masked"], ["weights"]),
        make_node("MatMul", ["weights", "second"], ["y"]),
    ]
    inputs = {"x": X, "hidden": np.tri(8, 16, 10, dtype=bool)}
    constants = {"first": weight(16, 16), "second": weight(16, 8), "least": np.float32(-3.4e38)}
    ours, theirs = both_sides(nodes, inputs, precision, tmp_path, **constants)
    np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assert np.abs(ours - theirs).max() > 1e-6, "no layer ran in half precision"
