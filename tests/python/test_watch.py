"""Following a server's cameras, from both clients."""

import contextlib
import io
import itertools
import threading
import time

import boxcar
import grpc
import numpy as np
import pytest
from PIL import Image
from support.cameras import MjpegCamera
from support.server import pb, serve, wait_until

Code = grpc.StatusCode
DOWN = pb.DetectResponse(camera="door", error="unplugged", error_code=Code.UNAVAILABLE.value[0])


def shot(frame, **fields):
    return pb.DetectResponse(camera="door", frame=frame, time=frame / 10, **fields)


def hang(context):
    wait_until(lambda: not context.is_active())


def first(results, count):
    with contextlib.closing(results):
        return list(itertools.islice(results, count))


@pytest.fixture(scope="module")
def camera_server(cells_model, vga_photos):
    with (
        MjpegCamera(vga_photos[:1]) as camera,
        serve(*cells_model, "--camera", f"door={camera.url}") as running,
    ):
        yield running


def test_a_camera_is_listed_watched_and_drawn(connect, camera_server):
    client = connect(camera_server.address)
    results = first(client.watch(track=True, pictures=True), 6)
    assert client.cameras() == [boxcar.CameraInfo(name="door", model="cells", connected=True)]
    for before, after in itertools.pairwise(results):
        assert after.frame == before.frame + after.dropped + 1
        assert after.time > before.time
    last = results[-1]
    assert (last.camera, last.width, last.height) == ("door", 640, 480)
    assert last.track_ids.max() >= 1
    assert last.draw() != Image.open(io.BytesIO(last.picture)).convert("RGB")

    (plain,) = first(client.watch("door"), 1)
    assert plain.picture is None
    with pytest.raises(ValueError, match="pictures=True"):
        plain.draw()
    with pytest.raises(boxcar.RequestError, match=r"NOT_FOUND.*door"):
        next(client.watch("gate"))


def test_boxes_are_scaled_to_a_smaller_picture(connect, script):
    Image.new("RGB", (200, 100)).save(picture := io.BytesIO(), "JPEG")
    box = pb.Detection(box=[400, 200, 600, 360])
    reply = shot(0, width=800, height=400, picture=picture.getvalue(), detections=[box])
    script.on_watch = lambda request, context: iter([reply])
    (found,) = first(connect(script.address).watch(pictures=True), 1)
    drawn = np.asarray(found.draw()).any(axis=2)
    assert drawn.shape == (100, 200)
    assert drawn[90, 100:150].all()
    assert not drawn[92:].any()


def test_a_camera_that_is_down_is_waited_for(connect, script, caplog):
    def on_watch(request, context):
        yield from [shot(5), DOWN, DOWN, shot(8)]
        hang(context)

    script.on_watch = on_watch
    client = connect(script.address)
    results = [(one.frame, one.index, one.dropped) for one in first(client.watch(), 2)]
    assert results == [(5, 0, 0), (8, 3, 2)]
    assert caplog.messages == ["waiting for the camera 'door': unplugged"]
    _, error, _, _ = first(client.watch(return_exceptions=True), 4)
    assert (error.code, error.message) == (Code.UNAVAILABLE, "unplugged")
    wait_until(lambda: not any(context.is_active() for context in script.contexts))


def test_a_timeout_says_what_is_wrong_with_the_camera(connect, script):
    def on_watch(request, context):
        while context.is_active():
            yield DOWN
            time.sleep(0.1)

    script.on_watch = on_watch
    with pytest.raises(boxcar.RequestError, match=r"DEADLINE_EXCEEDED.*unplugged"):
        next(connect(script.address, timeout=1).watch())


def test_a_broken_stream_is_reopened_while_it_gives_anything(connect, script):
    def on_watch(request, context):
        if (calls := len(script.contexts)) <= 4:
            yield [shot(9), DOWN, DOWN, shot(0)][calls - 1]
        context.abort(Code.UNAVAILABLE, "stopping")

    script.on_watch = on_watch
    results = []
    with pytest.raises(boxcar.RequestError, match="stopping"):
        results.extend(connect(script.address, retries=1).watch())
    assert [(found.frame, found.dropped) for found in results] == [(9, 0), (0, 0)]
    assert len(script.contexts) == 5


def test_a_slow_caller_loses_old_results(connect, script):
    taken, sent = threading.Event(), threading.Event()

    def on_watch(request, context):
        yield shot(0)
        taken.wait(60)
        # More than gRPC's buffers hold, so that they are all sent only if the client reads on.
        yield from (shot(frame, picture=bytes(200_000)) for frame in range(1, 401))
        sent.set()
        hang(context)

    script.on_watch = on_watch
    with contextlib.closing(connect(script.address).watch()) as results:
        next(results)
        taken.set()
        assert sent.wait(60)
        found = next(results)
    assert found.frame == found.dropped + 1 > 200
