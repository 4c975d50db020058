"""ONNX files that are damaged, inconsistent or beyond Boxcar."""

import random

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node
from support.command import boxcar
from support.onnx_files import assert_agrees, graph, port, refusal, save, try_to_run

X = {"x": np.arange(4, dtype=np.float32)}


def from_x_to_y(nodes, **constants):
    return graph(nodes, [port("x", [4])], [port("y", None)], **constants)


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    product = from_x_to_y([node("MatMul", ["x", "w"], ["y"])], w=np.ones((4, 300), np.float32))
    path = tmp_path / "model/a.onnx"
    return save(path, product, save_as_external_data=True, location="a.data", size_threshold=0)


def with_external_data(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_from_the_models_folder_only(external, tmp_path):
    assert_agrees(external, X)
    outside = tmp_path / "a.data"
    external.with_suffix(".data").rename(outside)
    assert "'a.data' is missing; copy that file" in refusal(external, X)
    external.with_suffix(".data").symlink_to(outside)
    for location in ["a.data", "../a.data", str(outside)]:
        with_external_data(external, location=location)
        assert "outside the model's folder" in refusal(external, X)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"offset": "8"}, "cut off"),
        ({"offset": str(2**64 - 1)}, "cut off"),
        ({"offset": "-1"}, "its offset is '-1'"),
        ({"length": "16"}, "its shape needs 4800"),
    ],
)
def test_external_data_that_does_not_fit(external, entries, words):
    assert words in refusal(with_external_data(external, **entries), X)


def test_all_that_is_unsupported_is_named_at_once(tmp_path):
    inner = graph([node("Det", ["c"], ["d"])], [], [port("d", None)])
    nodes = [
        node("Hardmax", ["x"], ["a"]),
        node("Mine", ["a"], ["b"], domain="my.ops"),
        node("MaxPool", ["b"], ["c"], kernel_shape=[2]),
        node("If", ["yes"], ["y"], then_branch=inner, else_branch=inner),
    ]
    path = save(tmp_path / "a.onnx", from_x_to_y(nodes, yes=True, small=np.int16([1])))
    error = boxcar("inspect", path, status=1).stderr
    for words in ["Det, Hardmax", "my.ops.Mine", "MaxPool with other than two", "type INT16"]:
        assert words in error


def endless(*nodes, stacked=()):
    inputs = [port("i", [], np.int64), port("on", [], bool), port("v", None)]
    outputs = [port("on", [], bool), port("w", None), *(port(name, None) for name in stacked)]
    results = ["y", *(f"all_{name}" for name in stacked)]
    return [node("Loop", ["", "", "x"], results, body=graph(list(nodes), inputs, outputs))]


@pytest.mark.parametrize(
    ("nodes", "constants", "words"),
    [
        ([node("Add", ["x", "b"], ["y"]), node("Relu", ["y"], ["b"])], {}, "has a cycle"),
        ([node("Add", ["x", "b"], ["y"])], {}, "nothing writes the value 'b'"),
        ([node("Relu", ["x"], ["y"])] * 2, {}, "'y' is written twice"),
        ([node("Add", ["x"], ["y"], "sum")], {}, "sum: it lacks input 1"),
        ([node("Add", ["x", "b"], ["y"])], {"b": np.ones(3, np.float32)}, "cannot broadcast"),
        ([node("Expand", ["x", "s"], ["y"])], {"s": [2**40, 2**40, 4]}, "no tensor can have"),
        ([node("Expand", ["x", "s"], ["y"])], {"s": [2**44, 4]}, "of memory"),
        ([node("Tile", ["x", "s"], ["y"])], {"s": [2**62]}, "overflows"),
        ([node("Gather", ["x", "i"], ["y"])], {"i": [4]}, "index 4 is outside"),
        ([node("Reshape", ["x", "s"], ["y"])], {"s": [3, -1]}, "cannot reshape"),
        (endless(node("Neg", ["v"], ["w"])), {}, "the loop does not end"),
        pytest.param(
            endless(node("Concat", ["v", "v"], ["w"], axis=0)),
            {},
            "would take more than",
            marks=pytest.mark.long,
        ),
    ],
)
def test_an_inconsistent_graph_is_refused_or_stopped(nodes, constants, words, tmp_path):
    assert words in refusal(save(tmp_path / "a.onnx", from_x_to_y(nodes, **constants)), X)


def test_a_tensor_whose_size_is_not_its_shape(tmp_path):
    for dims, words in [([5], "its shape [5] needs 20"), ([2**62, 2**62], "no tensor can have")]:
        total = from_x_to_y([node("Add", ["x", "b"], ["y"])], b=X["x"])
        total.initializer[0].dims[:] = dims
        assert words in refusal(save(tmp_path / "a.onnx", total), X)


def test_a_file_that_is_cut_off_or_changed(long_run, tmp_path):
    nodes = [node("Reshape", ["x", "s"], ["a"]), node("Conv", ["a", "w"], ["y"], pads=[1] * 4)]
    weights = {"s": [1, 1, 2, 2], "w": np.ones((2, 1, 3, 3), np.float32)}
    path = save(tmp_path / "a.onnx", from_x_to_y(nodes, **weights))
    sound = path.read_bytes()
    for length in range(3, len(sound), 1 if long_run else 17):
        path.write_bytes(sound[:length])
        assert "cut off or damaged" in refusal(path, X)

    rng, statuses = random.Random(0), set()
    for _ in range(300 if long_run else 30):
        changed = bytearray(sound)
        changed[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
        path.write_bytes(changed)
        statuses.add(try_to_run(path, X, timeout=60)[0].returncode)
    assert statuses == {0, 1}
