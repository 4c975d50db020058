import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.onnx_files import export, graph, port, save
from support.server import serve
from support.triton import PROTOCOLS, Triton

DTYPES = [np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_]


@pytest.fixture(scope="session")
def graphs(tmp_path_factory):
    """A folder of graphs of plain tensors."""
    root = tmp_path_factory.mktemp("graphs")

    def path(name, settings="output_form: tensors"):
        (root / name).mkdir()
        (root / name / "model.yaml").write_text(f"format: 1\n{settings}\n")
        return root / name / "model.onnx"

    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 4, 3)]
    example = {"x": torch.rand(2, 3, 16, 16)}
    settings = "output_form: tensors\nbatching: {max_batch_size: 8, max_batch_wait: 5s}"
    free = {"x": [0, 2, 3]}
    export(torch.nn.Sequential(*layers), example, path("conv", settings), free, output_names=["y"])

    rows = [port("x", ["n", 4])], [port("y", ["n", 4])]
    save(path("mixing"), graph([make_node("Softmax", ["x"], ["y"], axis=0)], *rows))
    save(path("unmarked", ""), graph([make_node("Relu", ["x"], ["y"])], *rows))

    lowest = [make_node("ReduceMin", ["x"], ["least"]), make_node("Sub", ["x", "least"], ["y"])]
    save(path("shifting"), graph(lowest, *rows))
    sized = [port("x", [1], np.int64)], [port("y", ["m"])]
    save(
        path("sized"), graph([make_node("Expand", ["one", "x"], ["y"])], *sized, one=np.float32(1))
    )

    names = [np.dtype(dtype).name for dtype in DTYPES]
    copies = [make_node("Identity", [name], [f"{name}_out"]) for name in names]
    ports = [[port(name + end, ["n"], name) for name in names] for end in ("", "_out")]
    save(path("echo"), graph(copies, *ports))

    product = [make_node("MatMul", ["x", "w"], ["y"])]
    free_sides = [port("x", ["n", "k"])], [port("y", ["n", 2])]
    settings = "output_form: tensors\nexample_shapes: {x: [2, 5]}"
    save(path("product", settings), graph(product, *free_sides, w=np.ones((5, 2), np.float32)))

    tile = [make_node("Tile", ["x", "times"], ["y"])]
    save(path("tile"), graph(tile, [port("x", ["n"])], [port("y", ["m"])], times=[1000]))
    return root


@pytest.fixture(scope="module")
def mixed_server(served_models, graphs):
    flags = [
        "--workers",
        1,
        "--max-tensor-bytes",
        "8MiB",
        "--max-request-images",
        6,
        "--max-memory",
        "1GiB",
    ]
    with serve(served_models, graphs, *flags) as running:
        yield running


@pytest.fixture(params=PROTOCOLS)
def triton(request, mixed_server):
    client = Triton(mixed_server, request.param)
    yield client
    client.close()
