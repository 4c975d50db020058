import io
import queue

import numpy as np
import pytest
from PIL import Image
from support.parity import assert_parity
from support.server import as_dicts
from support.triton import Triton, detections, files
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.quick

OUTPUTS = ["boxes", "scores", "label_ids", "labels", "counts"]


@pytest.fixture(scope="module")
def photos(vga_photos):
    return [path.read_bytes() for path in vga_photos[:5]]


def native(server, image, **fields):
    return as_dicts(server.detect(image, model="quick", **fields))


def test_health_and_metadata(triton):
    assert triton.is_server_live() and triton.is_server_ready()
    assert triton.is_model_ready("quick") and triton.is_model_ready("quick", "1")
    assert not triton.is_model_ready("absent") and not triton.is_model_ready("quick", "2")
    assert {"statistics", "binary_tensor_data"} < set(
        triton.json("get_server_metadata")["extensions"]
    )

    metadata = triton.json("get_model_metadata", "quick")
    assert metadata["versions"] == ["1"]
    assert [(t["name"], t["datatype"]) for t in metadata["inputs"]] == [("image", "BYTES")]
    assert [t["name"] for t in metadata["outputs"]] == OUTPUTS
    assert list(map(int, metadata["outputs"][0]["shape"])) == [-1, 4]

    config = triton.json("get_model_config", "quick")
    config = config.get("config", config)
    assert config.get("max_batch_size", 0) == 0
    assert config["input"][0]["data_type"] == "TYPE_STRING"
    assert [t["name"] for t in config["output"]] == OUTPUTS
    assert triton.index()["quick", "1"] == ("READY", "")


def test_files_get_the_typed_apis_boxes_even_beside_a_blank_one(triton, mixed_server, photos):
    blank = io.BytesIO()
    Image.new("RGB", (640, 480), "white").save(blank, "PNG")
    result = triton.run("quick", files(photos[0], blank.getvalue(), *photos[1:]), request_id="é")
    found = detections(result)
    assert found.pop(1) == native(mixed_server, blank.getvalue())
    assert_parity(found, [native(mixed_server, photo) for photo in photos], 0.3)
    reply = result.get_response(as_json=True) if triton.is_grpc else result.get_response()
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ("é", "quick", "1")


def test_pixels_get_them_too(triton, mixed_server, photos):
    pixels = np.stack([np.asarray(Image.open(io.BytesIO(photo))) for photo in photos])
    expected = [native(mixed_server, photo) for photo in photos]
    assert_parity(detections(triton.run("quick", {"image": pixels})), expected, 0.3)
    bgr = {"image": pixels[0, ..., ::-1].copy()}
    assert detections(triton.run("quick", bgr, parameters={"pixel_format": "bgr"})) == expected[:1]


def test_parameters_are_the_requests_options(triton, mixed_server, cells):
    parameters = {"threshold": 0.01, "labels": "red cell,3", "max_detections": "7"}
    result = triton.run("quick", files(cells), parameters=parameters, priority=1, timeout=10**9)
    expected = native(mixed_server, cells, threshold=0.01, labels=["1", "3"], max_detections=7)
    assert detections(result) == [expected] and len(expected) == 7


def test_nothing_found_is_empty_outputs(triton, cells):
    result = triton.run("quick", files(cells), parameters={"threshold": 1})
    assert result.as_numpy("boxes").shape == (0, 4)
    assert result.as_numpy("counts").tolist() == [0]


def test_only_the_outputs_that_are_asked_for_come(triton, cells):
    result = triton.run("quick", files(cells), outputs=[triton.api.InferRequestedOutput("scores")])
    assert result.as_numpy("boxes") is None and len(result.as_numpy("scores")) > 0


def test_a_wrong_request_names_its_cause(triton, cells):
    def refused(words, arrays=None, model="quick", **options):
        with pytest.raises(InferenceServerException, match=words):
            triton.run(model, arrays or files(cells), **options)

    refused("no model is named", model="absent")
    refused("has version 1", model_version="2")
    refused("one input, 'image'", {"images": files(cells)["image"]})
    refused("output_form: tensors", {"image": np.zeros((1, 3, 8, 8), np.float32)})
    refused("image 1: .*JPEG", files(cells, cells[:5000], cells))
    refused("max-request-images", files(*[cells] * 7))
    refused("no parameter 'treshold'; it takes threshold", parameters={"treshold": 0.5})
    refused("threshold: expected a number from 0 to 1", parameters={"threshold": 2})
    refused("no output 'masks'", outputs=[triton.api.InferRequestedOutput("masks")])
    refused("classification", outputs=[triton.api.InferRequestedOutput("scores", class_count=2)])
    refused("deadline", timeout=1)


def test_statistics_count_images_batches_and_time(triton, cells):
    def read():
        return triton.json("get_inference_statistics", "quick")["model_stats"][0]

    triton.run("quick", files(cells))
    before = read()
    triton.run("quick", files(cells, cells))
    after = read()
    assert int(after["inference_count"]) - int(before["inference_count"]) == 2
    assert int(after["execution_count"]) - int(before["execution_count"]) in (1, 2)
    stages = after["inference_stats"]
    assert 0 < int(stages["compute_infer"]["ns"]) < int(stages["success"]["ns"])
    assert {"cache_hit", "cache_miss", "fail", "queue"} < set(stages)
    assert len(triton.json("get_inference_statistics")["model_stats"]) == 10


def test_what_boxcar_lacks_reads_as_off_and_cannot_be_turned_on(triton):
    assert not triton.json("get_system_shared_memory_status")
    assert not triton.json("get_cuda_shared_memory_status")
    triton.unregister_system_shared_memory()
    triton.unregister_cuda_shared_memory("region")
    assert "OFF" in str(triton.json("get_trace_settings"))
    assert "log_info" in str(triton.json("get_log_settings"))
    triton.update_trace_settings("quick", {"trace_level": ["OFF"]})
    for words, call in [
        ("shared memory", lambda: triton.register_system_shared_memory("a", "/a", 8)),
        ("traceparent", lambda: triton.update_trace_settings("", {"trace_level": ["TIMESTAMPS"]})),
        ("log-format", lambda: triton.update_log_settings({"log_info": False})),
        ("allow-model-changes", lambda: triton.unload_model("quick")),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            call()


@pytest.mark.parametrize("errors_end_it", [False, True])
def test_a_stream_answers_in_order_and_outlives_a_bad_frame(mixed_server, cells, errors_end_it):
    triton = Triton(mixed_server, "grpc")
    answers = queue.Queue()
    headers = {"triton_grpc_error": "true"} if errors_end_it else None
    triton.start_stream(lambda result, error: answers.put(error or result), headers=headers)
    for number, image in enumerate([cells, b"junk", cells]):
        triton.async_stream_infer("quick", triton.inputs(files(image)), request_id=str(number))
    first, second = answers.get(timeout=600), answers.get(timeout=600)
    assert detections(first) == [native(mixed_server, cells)]
    assert first.get_response().parameters["triton_final_response"].bool_param
    assert second.status() == ("StatusCode.INVALID_ARGUMENT" if errors_end_it else None)
    if not errors_end_it:
        assert answers.get(timeout=600).get_response().id == "2"
    triton.stop_stream()


def test_a_file_may_come_in_typed_contents(mixed_server, cells):
    request = service_pb2.ModelInferRequest(model_name="quick")
    request.inputs.add(name="image", datatype="BYTES", shape=[1]).contents.bytes_contents.append(
        cells
    )
    reply = service_pb2_grpc.GRPCInferenceServiceStub(mixed_server.channel).ModelInfer(request)
    assert list(reply.outputs[0].shape) == [len(native(mixed_server, cells)), 4]
