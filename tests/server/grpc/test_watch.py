import io
import itertools
import time

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from PIL import Image
from support.server import failure, pb, pb_grpc, wait_until
from support.watching import SMALL_INPUT, noise_jpeg, serve_cameras

KEY, OTHER_KEY = "watch-0123456789abcdef", "other-0123456789abcdef"


@pytest.fixture(scope="module")
def watched(served_models, cells):
    flags = [*SMALL_INPUT, "--idle-timeout", 1, "--max-watchers", 3]
    frames = {"door": [cells], "yard": [cells]}
    with serve_cameras(served_models / "quick", frames, *flags, fps=5) as running:
        yield running


def watch(server, metadata=(), stub=None, **fields):
    return (stub or server.stub).Watch(pb.WatchRequest(**fields), timeout=120, metadata=metadata)


def frames_of(replies):
    return (reply for reply in replies if not reply.error)


def watchers(server):
    return server.metric("boxcar_camera_watchers")


def test_a_watch_gives_each_frames_answer_and_outlasts_the_idle_timeout(watched):
    call = watch(watched, camera="door")
    replies = list(itertools.islice(frames_of(call), 10))
    call.cancel()
    assert replies[-1].time - replies[0].time > 1
    for earlier, reply in itertools.pairwise(replies):
        assert reply.frame > earlier.frame and reply.time > earlier.time
        assert (reply.camera, reply.model, reply.width, reply.height) == ("door", "quick", 640, 480)
        assert reply.request_id == dict(call.initial_metadata())["x-request-id"]
        assert reply.detections and not reply.tracked and not reply.picture
    wait_until(lambda: watchers(watched) == 0)


def test_it_gives_ids_and_pictures_if_asked(watched, cells):
    call = watch(watched, camera="yard", track=True, pictures=True)
    reply = next(r for r in frames_of(call) if r.detections[0].HasField("track_id"))
    later = next(call)
    call.cancel()
    assert reply.tracked and later.detections[0].track_id == reply.detections[0].track_id > 0
    got, sent = (np.float32(Image.open(io.BytesIO(data))) for data in (reply.picture, cells))
    assert np.abs(got - sent).mean() < 5


def test_a_camera_that_is_down_says_so_and_the_watch_goes_on(watched):
    def listed():
        cameras = watched.stub.ListCameras(pb.ListCamerasRequest()).cameras
        return [(one.name, one.model, one.connected, bool(one.error)) for one in cameras]

    call = watch(watched, camera="yard")
    before = next(frames_of(call))
    watched.cameras["yard"].drop(refuse=True)
    down = next(reply for reply in call if reply.error)
    assert (down.camera, down.error_code) == ("yard", StatusCode.UNAVAILABLE.value[0])
    assert listed() == [("door", "quick", True, False), ("yard", "quick", False, True)]
    watched.cameras["yard"].resume()
    assert next(frames_of(call)).frame > before.frame
    call.cancel()


def test_only_the_operators_cameras_can_be_named(watched):
    attempts = watched.cameras["door"].attempts
    for name in "", "absent", watched.cameras["door"].url:
        code, message = failure(next, watch(watched, camera=name))
        assert code == StatusCode.NOT_FOUND and "'door', 'yard'" in message
    assert watched.cameras["door"].attempts == attempts
    raw = watched.channel.unary_stream("/boxcar.v1.Detector/Watch")
    assert failure(next, raw(b"\xff\xff\xff"))[0] == StatusCode.INVALID_ARGUMENT


def test_a_closed_connection_frees_its_places(watched):
    wait_until(lambda: watchers(watched) == 0)
    with watched.new_channel() as channel:
        calls = [watch(watched, stub=pb_grpc.DetectorStub(channel), camera="door") for _ in "abc"]
        for call in calls:
            call.initial_metadata()
        code, message = failure(next, watch(watched, camera="door"))
        assert code == StatusCode.RESOURCE_EXHAUSTED and "--max-watchers" in message
    wait_until(lambda: watchers(watched) == 0)


def test_a_revoked_key_ends_a_watch_even_of_a_silent_camera(served_models, cells, tmp_path):
    (keys := tmp_path / "keys").write_text(KEY)
    flags = [*SMALL_INPUT, "--api-keys", keys, "--camera-timeout", 600]
    with serve_cameras(served_models / "quick", {"door": [cells]}, *flags) as server:
        call = watch(server, [("x-api-key", KEY)])
        assert next(frames_of(call)).camera == "door"
        server.cameras["door"].stall()
        keys.write_text(OTHER_KEY)
        assert failure(list, call)[0] == StatusCode.UNAUTHENTICATED


def test_a_watcher_that_stops_reading_holds_up_neither_others_nor_the_exit(served_models):
    flags = [*SMALL_INPUT, "--drain-timeout", 100, "--grpc-write-timeout", 600]
    with serve_cameras(served_models / "quick", {"door": [noise_jpeg()]}, *flags) as server:
        options = [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(server.address, options) as channel:
            stub = pb_grpc.DetectorStub(channel)
            slow, stuck = (watch(server, stub=stub, pictures=True) for _ in "ab")
            healthy = watch(server)
            wait_until(lambda: server.metric("boxcar_camera_results_lost_total") > 20)
            newest = next(frames_of(fresh := watch(server))).frame
            fresh.cancel()
            seen = list(itertools.takewhile(lambda r: r.frame <= newest, frames_of(slow)))
            all_ = list(itertools.takewhile(lambda r: r.frame <= newest, frames_of(healthy)))
            assert len(seen) < len(all_) - 5

            start = time.monotonic()
            assert server.stop() == 0
            assert time.monotonic() - start < 50
            assert failure(list, healthy)[0] == StatusCode.UNAVAILABLE
            stuck.cancel()
