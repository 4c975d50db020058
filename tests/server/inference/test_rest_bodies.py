import base64
import json

import numpy as np
import pytest
from support.server import as_dicts

JSON_LENGTH = "Inference-Header-Content-Length"


def post(server, model, body, headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return server.http("POST", f"/v2/models/{model}/infer", body, headers)


def one_input(**fields):
    return {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [0] * 4} | fields]
    }


@pytest.mark.parametrize("wrap", [str, lambda text: {"b64": text}])
def test_a_file_in_json_is_in_base64(mixed_server, cells, wrap):
    data = [wrap(base64.b64encode(cells).decode())]
    reply = post(
        mixed_server, "quick", one_input(name="image", datatype="BYTES", shape=[1], data=data)
    )
    outputs = {output["name"]: output["data"] for output in reply.json()["outputs"]}
    expected = as_dicts(mixed_server.detect(cells, model="quick"))
    assert outputs["labels"] == [found["label"] for found in expected] != []
    assert outputs["boxes"] == pytest.approx(
        [corner for found in expected for corner in found["box"]]
    )


@pytest.mark.parametrize("rows", [2, 20_000])
def test_data_may_be_nested_and_large(mixed_server, rows):
    reply = post(
        mixed_server, "unmarked", one_input(shape=[rows, 4], data=[[-1, 2.5, 0, 3]] * rows)
    )
    assert reply.json()["outputs"][0]["data"] == [0, 2.5, 0, 3] * rows


def test_a_body_may_be_one_bare_tensor(mixed_server, cells):
    reply = post(mixed_server, "unmarked", np.arange(-4, 4, dtype="f4").tobytes(), {JSON_LENGTH: 0})
    split = int(reply.headers[JSON_LENGTH])
    assert json.loads(reply.body[:split])["outputs"][0]["shape"] == [2, 4]
    assert np.frombuffer(reply.body[split:], "f4").tolist() == [0, 0, 0, 0, 0, 1, 2, 3]
    assert b"red cell" in post(mixed_server, "quick", cells, {JSON_LENGTH: 0}).body


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b'{"inputs": \xff}', {}, 400, "not valid JSON"),
        (b'{"inputs": [1e999]}', {}, 400, "not valid JSON"),
        ([], {}, 400, "not a JSON object"),
        ({}, {}, 400, "inputs is missing"),
        ({"inputs": [3]}, {}, 400, "expected an object"),
        (one_input() | {"id": 3}, {}, 400, "id: expected string"),
        (one_input() | {"id": "x" * 2000}, {}, 400, "1024"),
        (one_input() | {"parameters": {"a": []}}, {}, 400, "parameter 'a'"),
        (one_input() | {"outputs": ["y"]}, {}, 400, "outputs: expected an object"),
        (one_input(shape=[-1, 4]), {}, 400, "no tensor can have"),
        (one_input(shape=[1.5]), {}, 400, "whole numbers"),
        (one_input(shape=[1] * 17), {}, 400, "17 axes"),
        (one_input(data=[1]), {}, 400, "has 4 elements"),
        (one_input(data=["a"] * 4), {}, 400, "not a value of FP32"),
        (one_input(data=[1e39] * 4), {}, 400, "not a value of FP32"),
        (one_input(datatype="UINT8", data=[256] * 4), {}, 400, "not a value of UINT8"),
        (one_input(datatype="BYTES", data=["!"]), {}, 400, "base64"),
        (one_input(parameters={"binary_data_size": 16}), {}, 400, "binary_data_size"),
        (b'{"inputs": []}rest', {JSON_LENGTH: 14}, 400, "4 bytes that no input"),
        (b"{}", {JSON_LENGTH: 3}, 400, "more than the body"),
        (b"{}", {JSON_LENGTH: "many"}, 400, JSON_LENGTH),
        (b"12345", {JSON_LENGTH: 0}, 400, "5 bytes"),
        (b"{}", {"Content-Encoding": "gzip"}, 415, "gzip"),
        pytest.param(b"[" * 1_000_000, {}, 413, "nested over 32", id="deep"),
        pytest.param(b"[" + b"[]," * 1_100_000, {}, 413, "flat list", id="wide"),
        pytest.param(b" " * (17 << 20), {}, 413, "binary data", id="long"),
    ],
)
def test_a_wrong_body_is_refused_with_its_cause(mixed_server, body, headers, status, words):
    reply = post(mixed_server, "unmarked", body, headers)
    assert (reply.status, words in reply.json()["error"]) == (status, True), reply.body
