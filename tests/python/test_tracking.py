"""Tracking and tiles, from both clients."""

import dataclasses
import itertools
import time

import grpc
import numpy as np
import pytest
from PIL import Image
from support.command import detect
from support.paths import shared
from support.scripted import echo, frames, refusal
from support.server import pb, serve
from support.videos import ffmpeg, opencv_frames
from support.yolo import restored

FLAGS = ["--threads", 1]


@pytest.fixture(scope="module")
def yolo_server():
    with serve(restored("yolo11n"), *FLAGS) as running:
        yield running


@pytest.fixture
def client(connect, yolo_server):
    return connect(yolo_server.address)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Two seconds in which somebody walks across a room."""
    video = shared("data/video/one-by-one-person-detection.mp4")
    path = tmp_path_factory.mktemp("clip") / "walk.mp4"
    return ffmpeg("-ss", 7.5, "-i", video, "-an", "-frames:v", 20, "-preset", "veryfast", path)


def people(results):
    return [found.track_ids[found.label_ids == 0].tolist() for found in results]


def test_a_video_gets_the_ids_that_the_command_gives(client, clip):
    results = list(client.video(clip, track=True, every=2))
    expected = detect(restored("yolo11n"), [clip], *FLAGS, "--track", "--every", 2)
    assert people(results) == [[-1]] + [[1]] * 9
    for found, wanted in zip(results, expected, strict=True):
        assert found.track_ids.tolist() == [one.get("track_id", -1) for one in wanted]
        np.testing.assert_allclose(found.boxes, [one["box"] for one in wanted], atol=0.5)


@pytest.mark.parametrize("timing", [{}, {"fps": 10}], ids=str)
def test_a_list_that_is_sent_faster_than_it_was_filmed_is_tracked(client, clip, timing):
    assert people(client.stream(opencv_frames(clip), track=True, **timing)) == [[-1]] + [[1]] * 19


def test_the_callers_times_reach_the_tracker(client, clip):
    times = [0, 0.1, 0.2, 0.3, 600, 600.1]
    results = list(client.stream(opencv_frames(clip)[:6], track=True, times=times))
    assert people(results) == [[-1], [1], [1], [1], [-1], [2]]
    assert [(found.frame, found.time) for found in results] == list(enumerate(times))


def test_ids_are_converted_and_drawn(client, clip):
    picture = opencv_frames(clip)[5]
    first, second = client.stream([picture] * 2, track=True, keep_image=True, labels="person")
    assert second.track_ids.dtype == np.int64
    assert [found.to_supervision().tracker_id.tolist() for found in (first, second)] == [[-1], [1]]
    plain = client.detect(picture, labels="person")
    assert plain.track_ids is None
    assert plain.to_supervision().tracker_id is None
    assert first.draw() == plain.draw()
    # Its box has the id's colour, so two pictures that differ only in their text are compared.
    alike = dataclasses.replace(plain, label_ids=np.array([1]))
    assert second.draw() == dataclasses.replace(alike, labels=["#1 person"]).draw() != alike.draw()

    (empty,) = client.stream([np.zeros_like(picture)], track=True)
    assert empty.track_ids.shape == (0,)


def test_tiles_find_what_the_command_finds(client, tmp_path):
    photo = tmp_path / "cars.png"
    Image.open(min(shared("data/aerial").glob("*.jp*g"))).save(photo, compress_level=1)
    (wanted,) = detect(restored("yolo11n"), [photo], *FLAGS, "--tile=400", "--tile-overlap=0.1")
    options = {"tile": 400, "tile_overlap": 0.1}
    assert len(wanted) > len(client.detect(photo))
    for found in (client.detect(photo, **options), *client.stream([photo], **options)):
        np.testing.assert_allclose(found.boxes, [one["box"] for one in wanted], atol=0.01)


def with_ids(*ids):
    return pb.DetectResponse(
        tracked=True, detections=[pb.Detection(box=[0, 0, 1, 1], track_id=one) for one in ids]
    )


def test_no_id_is_given_twice_when_a_stream_is_reopened(connect, script):
    def on_frame(request, context):
        if request.image == b"2" and len(script.streams) == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")
        return with_ids(2, None, 1)

    script.on_frame = on_frame
    results = connect(script.address).stream(frames(4), track=True, max_in_flight=1)
    assert [found.track_ids.tolist() for found in results] == [[2, -1, 1]] * 2 + [[4, -1, 3]] * 2


def test_a_frame_that_finds_the_queue_full_gets_boxes_without_ids(connect, script):
    def on_detect(request, context):
        assert not request.track
        return pb.DetectResponse(detections=[pb.Detection(box=[0, 0, 1, 1])])

    full = refusal(grpc.StatusCode.RESOURCE_EXHAUSTED)
    script.on_frame = lambda request, context: full if request.image == b"1" else with_ids(1)
    script.on_detect = on_detect
    results = connect(script.address).stream(frames(3), track=True)
    assert [found.track_ids.tolist() for found in results] == [[1], [-1], [1]]


def test_every_tracked_frame_is_sent_with_a_time(connect, script):
    def sent_and_told(images, **options):
        sent = []
        script.on_frame = lambda request, context: sent.append(request.time) or echo(request)
        results = list(connect(script.address).stream(images, track=True, **options))
        return sent, [found.time for found in results]

    def camera():
        for frame in frames(2):
            yield frame
            time.sleep(0.5)

    assert sent_and_told(frames(2)) == ([0, 1 / 30], [None, None])
    assert sent_and_told(frames(2), fps=4) == ([0, 0.25], [0, 0.25])
    assert sent_and_told(frames(2), times=itertools.count(7)) == ([7, 8], [7, 8])
    sent, told = sent_and_told(camera(), latest_only=True)
    assert sent == told
    assert told[-1] >= 0.5


def test_times_that_make_no_sense_are_refused(connect, script):
    client = connect(script.address)
    with pytest.raises(TypeError, match="stream or video"):
        client.detect(b"1", track=True)
    with pytest.raises(ValueError, match="not both"):
        client.stream([], times=[], fps=1)
    with pytest.raises(ValueError, match="fps must be"):
        client.stream([], fps=0)
    images = [b"0", None, b"2", b"3", b"4"]
    results = client.stream(images, times=[0, 1, 2, float("nan")], return_exceptions=True)
    _, no_image, third, no_number, no_time = results
    assert isinstance(no_image, TypeError)
    assert third.time == 2
    assert "the time of image 3" in str(no_number)
    assert "none for image 4" in str(no_time)
