"""Plain tensor graphs through `boxcar run`, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import torch
import torchvision
from onnx.helper import make_node as node
from support.command import boxcar
from support.onnx_files import assert_agrees, export, graph, port, refusal, run, save
from support.seeded import seed_weights
from torch import nn
from torch.onnx import _constants

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def upscaler():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(1, 16, 3),
        nn.LeakyReLU(0.2),
        nn.Upsample(scale_factor=2, mode="nearest"),
        nn.Conv2d(16, 1, 3, padding=1),
        nn.LeakyReLU(),
    )


@pytest.mark.parametrize(
    ("dynamo", "opset"),
    [(False, 11), (False, 13), (False, 20), (True, None), (True, _constants.ONNX_MAX_OPSET)],
)
def test_an_upscaler_takes_any_size_from_one_file(dynamo, opset, tmp_path):
    example = {"x": torch.zeros(2, 1, 100, 100)}
    path = export(
        upscaler(), example, tmp_path / "up.onnx", {"x": [0, 2, 3]}, dynamo, opset_version=opset
    )
    for shape in [(1, 1, 100, 100), (3, 1, 37, 250), (1, 1, 3, 3)]:
        (result,) = assert_agrees(path, {"x": noise(*shape)})
        assert result.shape[2:] == (2 * shape[2] - 4, 2 * shape[3] - 4)
    assert "too small" in refusal(path, {"x": noise(1, 1, 2, 9)})


@pytest.mark.long
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_resnet_101(dynamo, tmp_path):
    example = torch.from_numpy(noise(2, 3, 224, 224))
    model = seed_weights(torchvision.models.resnet101(), lambda model: model(example))
    path = export(model, {"x": example}, tmp_path / "resnet.onnx", {"x": [0, 2, 3]}, dynamo)
    for shape in [(1, 3, 224, 224), (2, 3, 97, 161)]:
        assert_agrees(path, {"x": noise(*shape)}, 2e-4)


def test_branches_loops_and_empty_tensors(tmp_path):
    """A loop over the rows, whose body branches on each, with values from two graphs above."""

    def branch(operator):
        return graph([node(operator, ["total", "row"], [operator])], [], [port(operator, None)])

    body = graph(
        [
            node("Gather", ["x", "i"], ["row"]),
            node("ReduceSum", ["row"], ["sum"], keepdims=0),
            node("Greater", ["sum", "zero"], ["positive"]),
            node(
                "If", ["positive"], ["next"], then_branch=branch("Add"), else_branch=branch("Mul")
            ),
            node("Less", ["sum", "limit"], ["go_on"]),
        ],
        [port("i", [], np.int64), port("on", [], bool), port("total", None)],
        [port("go_on", [], bool), port("next", None), port("sum", [])],
    )
    nodes = [
        node("Shape", ["x"], ["rows"], end=1),
        node("Squeeze", ["rows"], ["count"]),
        node("Loop", ["count", "yes", "start"], ["last", "sums"], body=body),
        node("Greater", ["sums", "zero"], ["kept"]),
        node("Compress", ["x", "kept"], ["chosen"], axis=0),
        node("MatMul", ["chosen", "w"], ["y"]),
    ]
    constants = {"zero": np.float32(0), "limit": np.float32(9), "yes": True}
    outputs = [port(name, None) for name in ("last", "sums", "y")]
    whole = graph(nodes, [port("x", ["n", 5])], outputs, start=noise(5), w=noise(5, 2), **constants)
    path = save(tmp_path / "loops.onnx", whole)
    x = noise(9, 5)
    assert len(assert_agrees(path, {"x": x})[2]) > 0
    assert len(assert_agrees(path, {"x": -abs(x)})[2]) == 0
    x[3] = 2
    assert len(assert_agrees(path, {"x": x})[1]) == 4


class Branching(nn.Module):
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
        return y, y[y > 0.5]


def test_pytorchs_own_branch(tmp_path):
    path = export(Branching(), {"x": torch.ones(3, 4)}, tmp_path / "a.onnx", {"x": [0, 1]}, True)
    assert {"If", "NonZero"} <= {n.op_type for n in onnx.load(path).graph.node}
    assert len(assert_agrees(path, {"x": abs(noise(9, 5))})[1]) > 0
    assert len(assert_agrees(path, {"x": -abs(noise(2, 2))})[1]) == 0


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 48, 4, 4)
        self.norm = nn.GroupNorm(4, 48)
        self.qkv = nn.Linear(48, 144)
        self.out = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 20), nn.GELU())

    def forward(self, x):
        tokens = self.norm(self.embed(x)).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(tokens).reshape(x.shape[0], -1, 3, 4, 12).permute(2, 0, 3, 1, 4)
        mask = (tokens[:, None, None, :, 0] > -0.5).expand(-1, 1, q.shape[2], -1)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        return self.out(mixed.transpose(1, 2).flatten(2) + tokens)


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (True, 18), (True, 23)])
def test_attention_however_it_is_spelt(dynamo, opset, tmp_path):
    torch.manual_seed(0)
    example = {"x": torch.zeros(2, 3, 32, 48)}
    path = export(
        Attending(), example, tmp_path / "a.onnx", {"x": [0, 2, 3]}, dynamo, opset_version=opset
    )
    for shape in [(1, 3, 32, 48), (3, 3, 20, 92)]:
        assert_agrees(path, {"x": noise(*shape)})


@pytest.mark.parametrize(
    "equation", ["i,j->ij", "bmchw,bnmc->bmhwn", "bqc,bchw->bqhw", "ab,bc", "i,i", "abc,cd,bi->ia"]
)
def test_einsum(equation, tmp_path):
    terms = equation.partition("->")[0].split(",")
    inputs = {f"x{i}": noise(*(2 + ord(axis) % 5 for axis in t)) for i, t in enumerate(terms)}
    ports = [port(name, array.shape) for name, array in inputs.items()]
    nodes = [node("Einsum", list(inputs), ["y"], equation=equation)]
    assert_agrees(save(tmp_path / "a.onnx", graph(nodes, ports, [port("y", None)])), inputs)


def test_an_integer_takes_a_fractional_power(tmp_path):
    nodes, x = [node("Pow", ["x", "half"], ["y"])], [port("x", [3], np.int64)]
    roots = graph(nodes, x, [port("y", [3], np.int64)], half=np.float32(0.5))
    assert_agrees(save(tmp_path / "a.onnx", roots), {"x": np.int64([4, 9, 17])})


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_operators_on_maps(seed, tmp_path):
    """Layouts, shared memory and fusions depend on an operator's neighbours."""
    random = np.random.default_rng(seed)
    constants = {"w1": noise(16, 16, 1, 1) / 4, "w3": noise(16, 16, 3, 3) / 12}
    constants |= {"dw": noise(16, 1, 3, 3) / 3, "c": noise(16, 1, 1), "m": noise(16, 16) / 4}
    constants |= {"same": [0, 16, 16, 16], "flat": [0, 16, -1], "one": [1], "end": [17]}
    constants |= {"order": random.permutation(16), "pads": [0, 1, 0, 0, 0, 0, 0, 0]}
    steps = [
        lambda a, b, y: [node("Conv", [a, "w1"], [y])],
        lambda a, b, y: [node("Conv", [a, "w3"], [y], pads=[1] * 4)],
        lambda a, b, y: [node("Conv", [a, "dw"], [y], pads=[1] * 4, group=16)],
        lambda a, b, y: [node("MatMul", [a, "m"], [y])],
        lambda a, b, y: [node("Tanh", [b], [y + "t"]), node("MatMul", [a, y + "t"], [y])],
        lambda a, b, y: [node(random.choice(["Add", "Sub", "Max"]), [a, b], [y])],
        lambda a, b, y: [node(random.choice(["Add", "Mul"]), [a, "c"], [y])],
        lambda a, b, y: [node(random.choice(["Relu", "Sigmoid", "Neg", "HardSwish"]), [a], [y])],
        lambda a, b, y: [node("Sigmoid", [a], [y + "s"]), node("Mul", [a, y + "s"], [y])],
        lambda a, b, y: [node("Softmax", [a], [y], axis=random.integers(1, 4))],
        lambda a, b, y: [node("Transpose", [a], [y], perm=[0, *random.permutation(3) + 1])],
        lambda a, b, y: [node("Gather", [a, "order"], [y], axis=random.integers(1, 4))],
        lambda a, b, y: [node("MaxPool", [a], [y], kernel_shape=[3, 3], pads=[1] * 4)],
        lambda a, b, y: [
            node("Reshape", [a, "flat"], [y + "f"]),
            node("Reshape", [y + "f", "same"], [y]),
        ],
        lambda a, b, y: [
            node("Pad", [a, "pads"], [y + "p"]),
            node("Slice", [y + "p", "one", "end", "one"], [y]),
        ],
        lambda a, b, y: [
            node("Concat", [a, b], [y + "c"], axis=1),
            node("Split", [y + "c"], [y + "a", y], axis=1, num_outputs=2),
        ],
    ]
    names, nodes = ["x"], []
    for number in range(60):
        a, b = (names[max(len(names) - random.geometric(0.6), 0)] for _ in range(2))
        nodes += steps[random.integers(len(steps))](a, b, f"v{number}")
        names.append(f"v{number}")
    outputs = [port(name, None) for name in names[5::5]]
    path = save(
        tmp_path / "chain.onnx", graph(nodes, [port("x", ["n", 16, 16, 16])], outputs, **constants)
    )
    assert_agrees(path, {"x": noise(2, 16, 16, 16)}, 5e-4)


@pytest.fixture
def doubler(tmp_path):
    nodes = [node("Add", ["x", "x"], ["/head/twice"]), node("Not", ["flag"], ["other"])]
    inputs = [port("x", ["rows", 3]), port("flag", [], bool)]
    outputs = [port("/head/twice", None), port("other", None, bool)]
    return save(tmp_path / "doubler.onnx", graph(nodes, inputs, outputs))


def test_run_names_its_files_after_the_outputs(doubler, tmp_path):
    x = np.asfortranarray(noise(2, 3))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "flag.npy", True)
    inputs = [f"--input={name}={tmp_path / name}.npy" for name in ("x", "flag")]
    result = boxcar("run", doubler, *inputs, "--output", tmp_path / "new/out")
    assert result.stdout.splitlines()[0].endswith("new/out/_head_twice.npy f32[2, 3]")
    assert np.array_equal(np.load(tmp_path / "new/out/_head_twice.npy"), 2 * x)
    assert not np.load(tmp_path / "new/out/other.npy")
    assert run(doubler, {"x": noise(0, 3), "flag": False})[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": noise(2, 3)}, "give --input NAME=FILE.npy for 'flag'"),
        ({"y": noise(2, 3)}, "no input 'y'; it takes 'x' f32[*, 3]"),
        ({"x": noise(2, 4), "flag": True}, "[*, 3]"),
        ({"x": np.zeros((2, 3)), "flag": True}, "f64"),
        ({"x": np.zeros((2, 3), np.int16), "flag": True}, "convert it to float32"),
    ],
)
def test_a_wrong_input_is_named(doubler, inputs, words):
    assert words in refusal(doubler, inputs)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 2, "stride": 2},
        {"kernel_size": (3, 1), "stride": (3, 1), "bias": False},
        {"kernel_size": 4, "stride": 2, "padding": 1},
        {"kernel_size": (3, 4), "stride": 2, "padding": 1, "output_padding": 1, "groups": 2},
        {"kernel_size": 3, "stride": (2, 3), "dilation": 2, "output_padding": 1, "groups": 2},
    ],
)
def test_a_transposed_convolution(options, tmp_path):
    layer = nn.ConvTranspose2d(8, 6, **options)
    path = export(layer, {"x": torch.zeros(1, 8, 4, 4)}, tmp_path / "a.onnx", {"x": [0, 2, 3]})
    assert_agrees(path, {"x": noise(2, 8, 3, 7)})


@pytest.mark.parametrize("opset", [9, 10])
def test_operators_as_old_opsets_have_them(opset, tmp_path):
    class Old(nn.Module):
        def forward(self, x):
            sizes = [(2, "nearest"), (1.5, "nearest"), (2, "bilinear")]
            sizes += [(0.6, "nearest")] * (opset == 10)
            maps = [nn.functional.interpolate(x, scale_factor=s, mode=mode) for s, mode in sizes]
            best, index = x.topk(3)
            padded = nn.functional.pad(x[..., 1:4].clamp(0.2, 0.7), (1, 2))
            return *maps, padded, x.scatter(3, index, -best)

    x = torch.rand(1, 2, 10, 10, generator=torch.Generator().manual_seed(0))
    path = export(Old(), {"x": x}, tmp_path / "a.onnx", opset_version=opset)
    assert_agrees(path, {"x": x.numpy()})
