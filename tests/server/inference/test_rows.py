"""Which graphs of plain tensors have their requests batched."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.command import boxcar
from support.onnx_files import export, graph, port, save, session
from support.server import serve
from support.triton import Triton


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.attention = torch.nn.MultiheadAttention(4, 2, batch_first=True)
        self.token = torch.nn.Parameter(torch.rand(1, 1, 4))

    def forward(self, x):
        return self.function(self, x)


def rarely(x, other):
    """`other` shows only on values that no made-up input has."""
    return torch.where(x > 1000, other, x)


SEPARATE = {
    "sums": lambda m, x: x.cumsum(1).softmax(-1) - x.mean(2, keepdim=True),
    "turned": lambda m, x: x.transpose(0, 1).cumsum(0).transpose(0, 1),
    "folded": lambda m, x: x.reshape(-1, 4).softmax(1).reshape(x.shape[0], -1)[:, 2:],
    "token": lambda m, x: torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1)[:, 0],
    "attention": lambda m, x: m.attention(x, x + 1, x, need_weights=False)[0],
}
MIXING = {
    "running": lambda m, x: x + (x - 1000).relu().cumsum(0),
    "turned_running": lambda m, x: rarely(x, x.transpose(0, 1).cumsum(1).transpose(0, 1)),
    "flipped": lambda m, x: rarely(x, x.flip(0)),
    "normalised": lambda m, x: rarely(x, x.softmax(0)),
    "shuffled": lambda m, x: rarely(x, x.reshape(3, -1, 4).transpose(0, 1)),
    "counted": lambda m, x: rarely(x, x / x.shape[0]),
    "looked_up": lambda m, x: x[(x[:, 0, 0] > 1000).long() * -1] * (x > 1000),
}


def folder(root, name, batching="{max_batch_size: 8}"):
    (root / name).mkdir()
    (root / name / "model.yaml").write_text(
        f"format: 1\noutput_form: tensors\nbatching: {batching}\n"
    )
    return root / name / "model.onnx"


def save_scatter(path):
    """Its rows are separate, by an operator that has no rule."""
    nodes = [
        make_node("Cast", ["x"], ["whole"], to=7),
        make_node("Mul", ["whole", "zero"], ["at"]),
        make_node("ScatterElements", ["x", "at", "x"], ["y"], axis=1, reduction="add"),
    ]
    save(path, graph(nodes, [port("x", ["n", 4])], [port("y", ["n", 4])], zero=np.int64(0)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("rows")
    torch.manual_seed(0)
    for name, function in (SEPARATE | MIXING).items():
        example = {"x": torch.rand(2, 3, 4)}
        export(
            Function(function),
            example,
            folder(root, name),
            {"x": [0], "y": [0]},
            output_names=["y"],
        )
    save_scatter(folder(root, "unproven"))
    save_scatter(folder(root, "promised", "{independent_rows: true, max_batch_size: 8}"))
    return root


@pytest.fixture(scope="module")
def rows_server(root):
    with serve(root, "--workers", 1) as server:
        yield server


def test_only_graphs_whose_rows_are_proven_or_promised_separate_are_batched(rows_server, root):
    batched = {
        path.name
        for path in root.iterdir()
        if rows_server.http("GET", f"/v2/models/{path.name}/config").json()["max_batch_size"]
    }
    assert batched == {*SEPARATE, "promised"}


@pytest.mark.parametrize("name", ["running", "attention"])
def test_sixteen_clients_each_get_their_own_answers(rows_server, root, name):
    oracle = session(root / name / "model.onnx")

    def client(seed):
        triton = Triton(rows_server, "grpc")
        scale = 2000 if name == "running" else 1
        for x in scale * np.random.default_rng(seed).random((10, 2, 3, 4), np.float32):
            found = triton.run(name, {"x": x}).as_numpy("y")
            np.testing.assert_allclose(found, oracle.run(None, {"x": x})[0], 1e-5, 1e-5)
        triton.close()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))


def test_a_promise_that_a_trial_disproves_is_refused(tmp_path):
    path = folder(tmp_path, "mixing", "{independent_rows: true}")
    ports = [port("x", ["n", 4])], [port("y", ["n", 4])]
    save(path, graph([make_node("Softmax", ["x"], ["y"], axis=0)], *ports))
    result = boxcar("serve", path.parent, "--grpc-port", 0, "--http-port", 0, status=1, timeout=60)
    assert "independent_rows needs" in result.stderr
