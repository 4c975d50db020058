"""Both clients, against the real server."""

import asyncio
import io
import pickle
import signal

import boxcar
import grpc
import numpy as np
import pytest
import torch
from PIL import Image
from support.images import saved
from support.oracles import as_floats, torchvision_detections, upright
from support.parity import assert_parity, records
from support.server import as_dicts, serve, wait_until
from torchvision import tv_tensors


def rows(found):
    columns = (found.boxes.tolist(), found.scores.tolist(), found.label_ids.tolist(), found.labels)
    keys = ("box", "score", "label_id", "label")
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def expected(server, image, **fields):
    """What protoc's own stubs get."""
    found = as_dicts(server.detect(image, **fields))
    assert found
    return found


@pytest.mark.quick
def test_the_boxes_are_torchvisions(cells_server, seeded_rcnn, vga_photos):
    model = seeded_rcnn(min_size=320, rpn_post_nms_top_n_test=40)
    photos = vga_photos[:6]
    client = boxcar.Client(cells_server.address)
    found = [records(client.detect(photo).to_torchvision()) for photo in photos]
    assert_parity(found, torchvision_detections(model, photos), 0.05)


def test_every_form_of_an_image_gives_the_same_boxes(client, cells_server, vga_photos):
    path = vga_photos[0]
    image = upright(path)
    array = np.array(image)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    forms = {
        "path": path,
        "text": str(path),
        "bytes": path.read_bytes(),
        "memoryview": memoryview(path.read_bytes()),
        "encoded array": np.fromfile(path, np.uint8),
        "Pillow": Image.open(path),
        "Pillow with alpha": image.convert("RGBA"),
        "array": array,
        "array with alpha": np.array(image.convert("RGBA")),
        "channels first": array.transpose(2, 0, 1),
        "doubles": array / 255,
        "tensor": tv_tensors.Image(tensor),
        "float tensor": as_floats(path).requires_grad_(),
    }
    right = expected(cells_server, path)
    for name, form in forms.items():
        assert rows(client.detect(form)) == right, name
    assert rows(client.detect(array[..., ::-1], bgr=True)) == right
    assert rows(client.detect(array[..., ::-1])) != right


def test_grey_images(client, cells_server, vga_photos):
    grey = upright(vga_photos[0]).convert("L")
    deep = Image.fromarray(np.array(grey).astype(np.uint16) * 257)
    right = expected(cells_server, saved(grey, "PNG"), threshold=0)
    for form in (grey, deep, np.array(grey), torch.from_numpy(np.array(grey))[None]):
        assert rows(client.detect(form, threshold=0)) == right


@pytest.mark.parametrize(
    ("image", "error", "words"),
    [
        (None, TypeError, "NoneType"),
        ("no/such.jpg", FileNotFoundError, "such.jpg"),
        (np.zeros((2, 3, 8, 8), np.uint8), ValueError, r"one image.*\[2, 3, 8, 8\]"),
        (np.zeros((0, 8, 3), np.uint8), ValueError, "one image"),
        (np.zeros((8, 8, 3), np.int64), ValueError, "int64"),
        (np.full((8, 8, 3), 255.0), ValueError, "0 to 1"),
        (torch.full((3, 8, 8), -2.1), ValueError, "before normalising"),
        (np.full((8, 8), np.nan), ValueError, "0 to 1"),
        (Image.new("F", (8, 8)), ValueError, "mode F"),
    ],
)
def test_what_is_no_image_is_refused(client, image, error, words):
    with pytest.raises(error, match=words):
        client.detect(image)


@pytest.mark.quick
def test_options_reach_the_server(client, cells_server, vga_photos):
    photo = vga_photos[0]
    everything = expected(cells_server, photo)
    for options, fields in [
        ({"threshold": 0}, {"threshold": 0}),
        ({"max_detections": 2, "model": "cells"}, {"max_detections": 2}),
        ({"labels": "WBC"}, {"labels": ["WBC"]}),
        ({"labels": [np.int64(2), "Platelets"]}, {"labels": ["2", "Platelets"]}),
    ]:
        right = expected(cells_server, photo, **fields)
        assert right != everything
        assert rows(client.detect(photo, **options)) == right
        assert [rows(found) for found in client.stream([photo], **options)] == [right]
    for options in ({"labels": []}, {"max_detections": 0}):
        with pytest.raises(ValueError, match="None"):
            client.detect(photo, **options)


def test_a_result_describes_itself(client, vga_photos):
    found = client.detect(vga_photos[0])
    assert (found.model, (found.width, found.height)) == ("cells", upright(vga_photos[0]).size)
    assert 0 < found.timings["inference_ms"] <= found.timings["total_ms"]
    nothing = client.detect(vga_photos[0], threshold=1)
    assert (len(nothing), nothing.boxes.shape, nothing.labels) == (0, (0, 4), [])


def test_list_models(client):
    (model,) = client.list_models()
    assert (model.name, model.labels[1], model.device) == ("cells", "RBC", "cpu")
    assert model.threshold == pytest.approx(0.05)


def test_errors_carry_the_servers_message(client, cells_server, vga_photos):
    for image, options in [(b"no image", {}), (vga_photos[0], {"model": "cels"})]:
        with pytest.raises(grpc.RpcError) as plain:
            cells_server.detect(image, **options)
        with pytest.raises(boxcar.RequestError) as caught:
            client.detect(image, **options)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.code, error.message) == (plain.value.code(), plain.value.details())
        assert error.message in str(error)


def test_a_large_photo_passes(client, cells_server, vga_photos):
    image = upright(vga_photos[0]).resize((2560, 1920))
    file = saved(image, "BMP")
    assert len(file) > 12 << 20
    right = expected(cells_server, file)
    assert rows(client.detect(file)) == right
    assert [rows(found) for found in client.stream([image, file])] == [right, right]


def test_pixels_past_the_servers_limit_on_bytes_pass(cells_server, vga_photos):
    image = upright(vga_photos[0]).resize((5600, 4200), Image.Resampling.NEAREST)
    file = saved(image, "JPEG")
    array = np.asarray(Image.open(io.BytesIO(file)))
    assert array.nbytes > 64 << 20
    found = boxcar.Client(cells_server.address).detect(array[..., ::-1], bgr=True)
    assert rows(found) == expected(cells_server, file)


@pytest.mark.quick
def test_a_bad_frame_fails_in_its_turn(client, cells_server, vga_photos):
    frames = [vga_photos[0], b"no image", "no/such.jpg", vga_photos[1]]
    first, refused, missing, last = client.stream(frames, return_exceptions=True)
    assert [rows(first), rows(last)] == [expected(cells_server, p) for p in vga_photos[:2]]
    assert refused.code == grpc.StatusCode.INVALID_ARGUMENT
    assert isinstance(missing, FileNotFoundError)

    results = client.stream(frames)
    assert rows(next(results)) == rows(first)
    with pytest.raises(boxcar.RequestError, match="INVALID_ARGUMENT"):
        next(results)


def test_a_source_may_reuse_its_buffer(client, cells_server, vga_photos):
    def camera():
        buffer = np.empty((480, 640, 3), np.uint8)
        for photo in vga_photos[:4]:
            buffer[:] = upright(photo)
            yield buffer

    right = [expected(cells_server, photo) for photo in vga_photos[:4]]
    assert [rows(found) for found in client.stream(camera())] == right


def test_asyncio_takes_an_async_iterable_and_outlives_a_loop(cells_server, vga_photos):
    client = boxcar.AsyncClient(cells_server.address)

    async def photos():
        for photo in vga_photos[:3]:
            yield photo

    async def stream():
        return [rows(found) async for found in client.stream(photos())]

    async def gather():
        async with client:
            return list(map(rows, await asyncio.gather(*map(client.detect, vga_photos[:3]))))

    right = [expected(cells_server, photo) for photo in vga_photos[:3]]
    assert asyncio.run(stream()) == right
    assert asyncio.run(gather()) == right


def test_an_image_that_is_too_large_is_not_retried(connect, cells_model, vga_photos):
    with serve(*cells_model, "--max-image-bytes", "100KB") as server:
        client = connect(server.address)
        large = upright(vga_photos[0])
        with pytest.raises(boxcar.RequestError, match="max-image-bytes"):
            client.detect(large)
        assert server.metric("boxcar_requests_total", status="too_large") == 1

        # The second is past gRPC's own limit, which ends the stream.
        frames = [large, vga_photos[0], bytes(65 << 20), vga_photos[1]]
        results = list(client.stream(frames, return_exceptions=True))
        assert {error.code for error in results[::2]} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert list(map(rows, results[1::2])) == [expected(server, p) for p in vga_photos[:2]]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stream_outlasts_a_restart(connect, cells_model, vga_photos, how):
    photos = vga_photos[:8]
    with serve(*cells_model) as server:
        results = connect(server.address, retries=30).stream(photos, max_in_flight=3)
        found = [next(results), next(results)]
        server.stop(how)
    port = server.address.rpartition(":")[2]
    with serve(*cells_model, "--grpc-port", port, ready=False) as server:
        found += results
        assert list(map(rows, found)) == [expected(server, photo) for photo in photos]


def test_loopback_is_reached_without_the_proxy(connect, cells_server, monkeypatch):
    monkeypatch.setenv("grpc_proxy", cells_server.url)  # Which is no proxy.
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert connect(cells_server.address, retries=0).list_models()


def test_a_call_can_be_found_in_the_servers_log(connect, cells_model, vga_photos):
    trace = "0af7651916cd43dd8448eb211c80319c"
    options = {"request_id": "order-7", "traceparent": f"00-{trace}-b7ad6b7169203331-01"}
    with serve(*cells_model, "--log-requests", "all") as server:
        client = connect(server.address)
        results = [client.detect(vga_photos[0], **options)]
        results += client.stream(vga_photos[:2], **options)
        assert [(found.request_id, found.index, found.dropped) for found in results] == [
            ("order-7", index, 0) for index in (0, 0, 1)
        ]
        wait_until(lambda: server.log().count(trace) == 3)
        server.wait_for_log(client.detect(vga_photos[0]).request_id, timeout=60)


def test_an_error_has_its_request_id(client):
    with pytest.raises(boxcar.RequestError) as caught:
        client.detect(b"no image", request_id="a")
    (error,) = client.stream([b"no image"], request_id="b", return_exceptions=True)
    assert (caught.value.request_id, error.request_id) == ("a", "b")


def test_versions(client, vga_photos):
    assert client.detect(vga_photos[0], priority=1).model_version == 1
    assert client.list_models()[0].version == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("priority", 0),
        ("priority", 10),
        ("request_id", "two words"),
        ("request_id", "x" * 129),
        ("traceparent", "é"),
    ],
)
def test_an_option_that_the_server_would_change_is_refused(client, name, value):
    for method, images in [(client.detect, b""), (client.stream, [])]:
        with pytest.raises(ValueError, match=name):
            method(images, **{name: value})
