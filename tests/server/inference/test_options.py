"""An option that would have no effect is refused."""

import json

import pytest
from onnx.helper import make_node
from support.onnx_files import graph, port, save
from support.server import serve

X = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}


@pytest.fixture(scope="module")
def relu(tmp_path_factory):
    path = tmp_path_factory.mktemp("options") / "relu.onnx"
    save(path, graph([make_node("Relu", ["x"], ["y"])], [port("x", ["n"])], [port("y", ["n"])]))
    with serve(path, "--set", "output_form=tensors") as server:
        yield lambda query, body: server.http(
            "POST", f"/v2/models/relu/infer{query}", json.dumps({"inputs": [X]} | body)
        )


@pytest.mark.parametrize(
    ("query", "body", "words"),
    [
        ("?priority=1", {}, "reads no query"),
        ("", {"parameters": {"prority": 1}}, "no parameter 'prority'"),
        ("", {"parameters": {"threshold": 0.5}}, "no parameter 'threshold'"),
        ("", {"paramters": {"priority": 1}}, "has no 'paramters'"),
        ("", {"inputs": [X | {"parameters": {"priority": 1}}]}, "an input has no parameter"),
        ("", {"outputs": [{"name": "y", "parameters": {"binary": True}}]}, "an output has no"),
    ],
)
def test_an_option_that_is_misspelt_or_misplaced_is_refused(relu, query, body, words):
    reply = relu(query, body)
    assert reply.status == 400 and words in reply.json()["error"]


def test_what_other_servers_clients_add_by_themselves_passes(relu):
    parameters = {"content_type": "np", "sequence_id": 0, "triton_anything": True}
    reply = relu("", {"model_name": "relu", "parameters": parameters})
    assert reply.json()["outputs"][0]["data"] == [1]
