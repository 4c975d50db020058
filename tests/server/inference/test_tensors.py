from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from support.command import boxcar
from support.onnx_files import session
from support.server import failure, wait_until
from support.triton import Triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

EXTREMES = {
    "float32": [-1.5, 3e38],
    "float64": [0.1, 1e300],
    "int32": [-(2**31), 7],
    "int64": [2**63 - 1, -1],
    "uint8": [0, 255],
    "bool": [True, False],
}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def expected(graphs, name, x):
    return session(graphs / name / "model.onnx").run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("conv", (3, 3, 21, 40)),
        ("conv", (1, 3, 300, 300)),
        ("unmarked", (0, 4)),
        ("product", (7, 5)),
    ],
)
def test_a_graph_gives_what_onnx_runtime_gives(triton, graphs, name, shape):
    x = noise(*shape)
    found = triton.run(name, {"x": x}).as_numpy("y")
    np.testing.assert_allclose(found, expected(graphs, name, x), atol=1e-4, strict=True)


@pytest.mark.parametrize("protocol", ["grpc", "http", "json"])
def test_every_datatype_comes_back_exactly(mixed_server, protocol):
    triton = Triton(mixed_server, protocol)
    arrays = {name: np.array(values, name) for name, values in EXTREMES.items()}
    inputs, outputs = triton.inputs(arrays), None
    if protocol == "json":
        for one in inputs[1:]:
            one.set_data_from_numpy(arrays[one.name()], binary_data=False)
        outputs = [
            triton.api.InferRequestedOutput(f"{name}_out", name == "uint8") for name in arrays
        ]
    result = triton.infer("echo", inputs, outputs=outputs)
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), array, strict=True)


def test_typed_contents_are_read_and_checked(mixed_server):
    infer = service_pb2_grpc.GRPCInferenceServiceStub(mixed_server.channel).ModelInfer
    request = service_pb2.ModelInferRequest(model_name="echo")
    datatypes = ["FP32", "FP64", "INT32", "INT64", "UINT8", "BOOL"]
    fields = ["fp32", "fp64", "int", "int64", "uint", "bool"]
    for (name, values), datatype, field in zip(EXTREMES.items(), datatypes, fields, strict=True):
        request.inputs.add(
            name=name, datatype=datatype, shape=[2], contents={f"{field}_contents": values}
        )
    raw = [np.array(values, name).tobytes() for name, values in EXTREMES.items()]
    assert list(infer(request).raw_output_contents) == raw

    request.inputs[4].contents.uint_contents[0] = 256
    assert "256 is not a UINT8" in failure(infer, request)[1]
    request.inputs[0].shape[0] = 1 << 40
    assert "but the data has 8 bytes" in failure(infer, request)[1]
    request.raw_input_contents.extend(raw)
    assert "either" in failure(infer, request)[1]
    request.inputs[3].contents.int64_contents.extend([-1] * 2_000_000)
    assert failure(infer, request)[0] == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(
    ("name", "shape", "batches"),
    [("conv", (2, 3, 9, 9), 1), ("mixing", (2, 4), 6), ("shifting", (2, 4), 6)],
)
def test_requests_are_batched_only_if_rows_keep_to_themselves(
    mixed_server, graphs, cells, name, shape, batches
):
    def run(seed):
        x = noise(*shape, seed=seed)
        found = Triton(mixed_server, "grpc").run(name, {"x": x}).as_numpy("y")
        np.testing.assert_allclose(found, expected(graphs, name, x), atol=1e-4)

    config = Triton(mixed_server, "http").json("get_model_config", name)
    assert config["max_batch_size"] == (8 if name == "conv" else 0)
    assert config["input"][0]["dims"] == ([3, -1, -1] if name == "conv" else [-1, 4])

    def ran_in():
        before = mixed_server.metric("boxcar_batch_size_count", model=name)
        # The one worker is kept busy, so that the requests meet in the queue.
        busy = mixed_server.start_detects(cells, 6, model="slow")
        wait_until(mixed_server.in_progress)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(run, range(6)))
        assert all(call.result() for call in busy)
        return mixed_server.metric("boxcar_batch_size_count", model=name) - before

    assert ran_in() == 6 if batches == 6 else wait_until(lambda: ran_in() < 6)


def test_a_wrong_tensor_names_what_the_graph_takes(triton):
    for words, model, arrays in [
        (r"should be f32\[\*, 4\], but is f32\[2, 5\]", "mixing", {"x": noise(2, 5)}),
        ("should be f32", "mixing", {"x": np.zeros((2, 4))}),
        ("FP16", "mixing", {"x": np.zeros((2, 4), np.float16)}),
        ("no input 'z'", "mixing", {"z": noise(2, 4)}),
        ("'float64' .* is missing", "echo", {"float32": noise(2)}),
        ("MatMul|Linear", "product", {"x": noise(2, 6)}),
        ("max-tensor-bytes", "mixing", {"x": noise(530_000, 4)}),
        ("outputs have .*max-tensor-bytes", "tile", {"x": noise(100_000)}),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            triton.run(model, arrays)


def test_a_size_that_data_decides_is_bounded_and_leaves_no_mark(triton):
    for count, words in [(300_000_000, "max-memory"), (120_000_000, "max-tensor-bytes")]:
        with pytest.raises(InferenceServerException, match=words):
            triton.run("sized", {"x": np.array([count])})
    assert triton.run("sized", {"x": np.array([3])}).as_numpy("y").tolist() == [1, 1, 1]


def test_answers_that_nobody_reads_are_bounded(mixed_server):
    request = service_pb2.ModelInferRequest(model_name="tile", raw_input_contents=[bytes(8000)])
    request.inputs.add(name="x", datatype="FP32", shape=[2000])
    probe = Triton(mixed_server, "grpc")

    def refused():
        try:
            probe.run("unmarked", {"x": noise(1, 4)})
        except InferenceServerException as error:
            return "waiting for clients to read" in str(error)

    options = [("grpc.enable_http_proxy", 0), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(mixed_server.address, options) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        stream = stub.ModelStreamInfer(iter([request] * 8))
        wait_until(refused)
        assert probe.is_server_ready()
        stream.cancel()
    wait_until(lambda: not refused())


def test_a_graph_that_is_no_detector_says_so_and_takes_no_images(mixed_server, graphs, cells):
    assert "unmarked: serving it as plain tensors" in mixed_server.log()
    assert "Open Inference Protocol" in failure(mixed_server.detect, cells, model="conv")[1]
    ports = ["--grpc-port", 0, "--http-port", 0]
    assert (
        "is an image" in boxcar("serve", graphs / "unmarked", "--strict", *ports, status=1).stderr
    )
    assert "boxcar run" in boxcar("inspect", graphs / "conv", status=1).stderr
    for words, name, setting in [
        ("example_shapes", "product", "example_shapes=null"),
        ("has no labels", "conv", "labels=[a]"),
        ("did you mean 'max_batch_size'", "conv", "batching={max_batch: 2}"),
        ("max_batch_wait: expected a time", "conv", "batching={max_batch_wait: soon}"),
    ]:
        assert words in boxcar("serve", graphs / name, "--set", setting, *ports, status=1).stderr
