import io
import random
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image
from support.command import detect
from support.images import saved
from support.server import as_dicts, failure, pb


def assert_same(found, expected):
    """Equal but for rounding, which a batch's size or a thread count may change."""
    assert [d["label"] for d in found] == [d["label"] for d in expected]
    for one, other in zip(found, expected, strict=True):
        assert one["label_id"] == other["label_id"]
        assert one["score"] == pytest.approx(other["score"], abs=1e-4)
        assert one["box"] == pytest.approx(other["box"], abs=0.02)


@pytest.mark.quick
def test_detect_answers_as_the_command_line_does(server, served_models, vga_photos):
    photos = vga_photos[:4]
    expected = detect(served_models / "quick", photos)
    assert sum(map(len, expected)) >= 20
    for photo, detections in zip(photos, expected, strict=True):
        assert_same(as_dicts(server.detect(photo)), detections)


def test_a_reply_names_the_model_and_carries_the_size_and_timings(server, cells):
    reply = server.detect(cells, id="näme\n1")
    assert (reply.model, reply.id, reply.width, reply.height) == ("quick", "näme\n1", 640, 480)
    assert (reply.error, reply.error_code) == ("", 0)
    t = reply.timings
    stages = [t.decode_ms, t.preprocess_ms, t.inference_ms, t.postprocess_ms]
    assert min(stages) > 0
    assert t.queue_ms + sum(stages) == pytest.approx(t.total_ms, rel=1e-3)


def test_a_threshold_replaces_the_models_and_zero_is_a_value(server, cells):
    def scores(**fields):
        return [d.score for d in server.detect(cells, **fields).detections]

    everything = scores(threshold=0)
    middle = (everything[2] + everything[3]) / 2
    assert min(everything) < 0.3
    assert scores() == [score for score in everything if score > 0.3]
    assert scores(threshold=middle) == everything[:3]
    assert scores(threshold=1) == []


def test_the_count_applies_after_the_class_filter(server, cells):
    everything = as_dicts(server.detect(cells, threshold=0))
    other = next(d for d in everything if d["label"] != everything[0]["label"])
    alike = [d for d in everything if d["label"] == other["label"]]
    assert as_dicts(server.detect(cells, threshold=0, max_detections=2)) == everything[:2]
    assert as_dicts(server.detect(cells, threshold=0, labels=[other["label"]])) == alike
    by_id = server.detect(cells, threshold=0, labels=[str(other["label_id"])], max_detections=1)
    assert as_dicts(by_id) == [other]


@pytest.mark.parametrize("layout", ["RGB", "BGR", "GRAY"])
def test_raw_pixels_give_what_their_file_gives(server, cells, layout):
    image = Image.open(io.BytesIO(cells)).convert("L" if layout == "GRAY" else "RGB")
    array = np.asarray(image)[..., ::-1] if layout == "BGR" else np.asarray(image)
    pixels = pb.Pixels(width=640, height=480, format=f"PIXEL_FORMAT_{layout}", data=array.tobytes())
    reply = server.stub.Detect(pb.DetectRequest(pixels=pixels, threshold=0))
    assert reply.detections
    assert as_dicts(reply) == as_dicts(server.detect(saved(image, "PNG"), threshold=0))


def test_a_12_megabyte_photo_is_served(server):
    noise = np.random.default_rng(0).integers(0, 256, (3000, 4000, 3), np.uint8)
    photo = saved(Image.fromarray(noise), "JPEG", quality=95)
    assert len(photo) > 12_000_000
    assert server.detect(photo).width == 4000
    assert server.http("POST", "/v1/models/quick/detect", photo).json()["width"] == 4000


def test_sixteen_clients_get_what_each_would_get_alone_and_are_batched(server, vga_photos):
    sizes = [(640, 480), (480, 640), (633, 471), (400, 400)]
    photos = [Image.open(photo).resize(sizes[i % 4]) for i, photo in enumerate(vga_photos[:11])]
    photos.append(Image.new("RGB", (640, 480)))
    requests = [
        pb.DetectRequest(image=saved(photo, "JPEG"), id=str(i), threshold=0.3 + i % 3 / 10)
        for i, photo in enumerate(photos)
    ]
    alone = {request.id: as_dicts(server.stub.Detect(request)) for request in requests}
    assert sum(map(len, alone.values())) >= 20

    def client(seed):
        with server.new_channel() as channel:
            call = type(server.stub)(channel).Detect
            for request in random.Random(seed).sample(requests, 5):
                reply = call(request)
                assert reply.id == request.id
                assert_same(as_dicts(reply), alone[request.id])

    images = server.metric("boxcar_batch_size_sum")
    batches = server.metric("boxcar_batch_size_count")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))
    assert server.metric("boxcar_batch_size_sum") - images == 80
    assert server.metric("boxcar_batch_size_count") - batches < 80


@pytest.mark.quick
def test_bad_input_is_explained_while_other_requests_go_on(narrow_server, cells):
    def pixels(**fields):
        return {"pixels": pb.Pixels(**{"width": 4, "height": 4, "data": bytes(48)} | fields)}

    invalid, exhausted = StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED
    cases = [
        ({}, invalid, "image"),
        ({"image": cells[: len(cells) // 2]}, invalid, "cut off"),
        ({"image": b"not a picture"}, invalid, "JPEG"),
        ({"image": cells + bytes(2 << 20)}, exhausted, "--max-image-bytes"),
        ({"image": saved(Image.new("1", (3000, 3000)), "PNG")}, exhausted, "--max-image-pixels"),
        ({"image": cells, "model": "qui\nck"}, StatusCode.NOT_FOUND, "slow"),
        ({"image": cells, "model": ""}, invalid, "slow"),
        ({"image": cells, "threshold": 1.5}, invalid, "threshold"),
        ({"image": cells, "threshold": float("nan")}, invalid, "threshold"),
        ({"image": cells, "labels": ["red cel"]}, invalid, "red cell"),
        ({"image": cells, "id": "x" * 1025}, invalid, "id"),
        (pixels(), invalid, "PIXEL_FORMAT_RGB"),
        (pixels(format=9), invalid, "PIXEL_FORMAT_RGB"),
        (pixels(format="PIXEL_FORMAT_RGB", width=5), invalid, "48"),
    ]
    expected = as_dicts(narrow_server.detect(cells, model="quick"))
    good = []
    for fields, code, words in cases:
        good += narrow_server.start_detects(cells, 1, model="quick")
        request = pb.DetectRequest(**{"model": "quick"} | fields)
        status, message = failure(narrow_server.stub.Detect, request)
        assert (status, words in message, "\n" in message) == (code, True, False), message
    assert all(as_dicts(call.result()) == expected for call in good)


def test_a_message_that_does_not_parse_is_an_invalid_argument(server):
    call = server.channel.unary_unary("/boxcar.v1.Detector/Detect")
    assert failure(call, b"\x0a\x02\xff\xfe")[0] == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("where", ["labels", "pixels", "group"])
def test_a_message_of_countless_fields_is_refused_unparsed(narrow_server, where):
    unknown = b"\x78\x00" * (16 << 20)
    message = {
        "labels": b"\x3a\x00" * (16 << 20),
        "pixels": b"\x22\x80\x80\x80\x10" + unknown,
        "group": b"\x7b" + unknown + b"\x7c",
    }[where]
    before = narrow_server.peak_memory()
    call = narrow_server.channel.unary_unary("/boxcar.v1.Detector/Detect")
    assert failure(call, message)[0] == StatusCode.INVALID_ARGUMENT
    assert narrow_server.peak_memory() - before < 100 << 20


def test_an_unknown_method_is_unimplemented(server):
    call = server.channel.unary_unary("/boxcar.v1.Detector/Segment")
    assert failure(call, b"", timeout=60)[0] == StatusCode.UNIMPLEMENTED


def test_list_models_describes_each_model(narrow_server, cells):
    quick, slow = narrow_server.stub.ListModels(pb.ListModelsRequest()).models
    assert quick == pb.Model(
        name="quick",
        architecture="fasterrcnn_mobilenet_v3_large_fpn",
        labels=["background", "red cell", "white cell", "plate, let"],
        threshold=0.3,
        max_detections=100,
        device="cpu",
        precision="f32",
        version=1,
    )
    assert (slow.name, slow.threshold) == ("slow", pytest.approx(0.05))
    assert narrow_server.detect(cells, model="slow").model == "slow"


def test_health_knows_the_server_and_the_detector(server):
    health = health_pb2_grpc.HealthStub(server.channel)
    for name in ["", "boxcar.v1.Detector"]:
        reply = health.Check(health_pb2.HealthCheckRequest(service=name))
        assert reply.status == reply.SERVING
    unknown = health_pb2.HealthCheckRequest(service="other")
    assert failure(health.Check, unknown)[0] == StatusCode.NOT_FOUND
    watch = health.Watch(unknown)
    assert next(watch).status == reply.SERVICE_UNKNOWN
    watch.cancel()


def test_a_call_after_an_idle_second_is_not_kept_waiting(server):
    # gRPC's callback threads nap from 1 to 1.1 seconds after their last call. A busy machine can
    # only add to a delay, so one quick answer settles it.
    def delay_after_a_pause():
        server.stub.ListModels(pb.ListModelsRequest())
        time.sleep(1.01)
        start = time.monotonic()
        server.stub.ListModels(pb.ListModelsRequest())
        return time.monotonic() - start

    assert any(delay_after_a_pause() < 0.04 for _ in range(30))


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_request_is_refused_without_being_inflated(narrow_server, compression):
    before = narrow_server.peak_memory()
    request = pb.DetectRequest(model="quick", image=bytes(300 << 20))
    code, message = failure(narrow_server.stub.Detect, request, compression=compression)
    assert code == StatusCode.UNIMPLEMENTED, message
    assert narrow_server.peak_memory() - before < 50 << 20
