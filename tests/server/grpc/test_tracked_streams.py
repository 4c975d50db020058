"""`track` on DetectStream, with a graph whose scores each frame's colour decides."""

import math
import queue

import numpy as np
import pytest
from grpc import StatusCode
from onnx.helper import make_node as node
from support.onnx_files import graph, port, save
from support.server import failure, pb, serve, wait_until

SETTINGS = """format: 1
output_form: boxes
output_names: [boxes, scores, ids]
resize: stretch
image_mean: 0
image_std: 1
box_format: xyxy
normalized_boxes: true
box_score_thresh: 0.5
"""
LABELS = "labels: [red, green, blue]\n"


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Each of its models finds three boxes that stand still, and scores each by one channel."""
    nodes = [
        node("ReduceMean", ["image", "spatial"], ["scores"], keepdims=0),
        node("Identity", ["corners"], ["boxes"]),
        node("Identity", ["numbers"], ["ids"]),
    ]
    corners = np.float32([[[x, 0.2, x + 0.2, 0.8] for x in (0.1, 0.4, 0.7)]])
    outputs = [port("boxes", None), port("scores", None), port("ids", None, np.int64)]
    constants = {"spatial": [2, 3], "corners": corners, "numbers": [[0, 1, 2]]}
    root = tmp_path_factory.mktemp("colours")
    for name, settings in {
        "plain": LABELS,
        "twin": LABELS,
        "floor": LABELS + "score_floor: 0.3\n",
        "other": "labels: [cat, dog, bird]\n",
    }.items():
        (root / name).mkdir()
        (root / name / "model.yaml").write_text(SETTINGS + settings)
        inputs = [port("image", [1, 3, 8, 8], np.float32)]
        save(root / name / "a.onnx", graph(nodes, inputs, outputs, **constants))
    with serve(root, "--threads", 1, "--log-format", "json") as running:
        yield running


def frame(red, green=0.0, side=64, **fields):
    data = bytes([round(255 * red), round(255 * green), 0]) * side**2
    pixels = pb.Pixels(width=side, height=side, format=pb.PIXEL_FORMAT_RGB, data=data)
    return pb.DetectRequest(**{"model": "plain", "track": True, "pixels": pixels} | fields)


def answers(server, frames):
    return list(server.stub.DetectStream(iter(frames), timeout=120))


def ids(reply):
    return {d.label: d.track_id if d.HasField("track_id") else None for d in reply.detections}


def test_a_weak_box_carries_a_track_and_starts_none(colours):
    frames = [frame(red, 0.2, time=n / 10) for n, red in enumerate([0.9, 0.9, 0.2, 0, 0.9])]
    replies = answers(colours, frames)
    assert [ids(r) for r in replies] == [{"red": None}, {"red": 1}, {"red": 1}, {}, {"red": 1}]
    assert all(reply.tracked for reply in replies)


def test_each_stream_has_its_own_ids_and_only_if_it_asks(colours):
    frames = queue.Queue()
    first = colours.stub.DetectStream(iter(frames.get, None), timeout=120)
    for _ in range(2):
        frames.put(frame(0.9))
        reply = next(first)
    assert ids(reply) == {"red": 1}
    assert ids(answers(colours, [frame(0, 0.9)] * 2)[1]) == {"green": 1}
    frames.put(frame(0.9, 0.2, track=False))
    frames.put(None)
    (reply,) = first
    assert ids(reply) == {"red": None} and not reply.tracked


def test_frames_reach_the_tracker_in_their_order_whichever_finishes_first(colours):
    scores = [(0, 0), (0.9, 0), (0.9, 0), (0.2, 0), (0.2, 0.9), (0.2, 0.9), (0, 0.2), (0, 0.2)]
    frames = [
        frame(*pair, time=n / 10, id=f"order {n}", priority=9 - n) for n, pair in enumerate(scores)
    ]
    # While other calls keep the one core busy, these wait together, and the last goes first.
    busy = frame(0, side=2000, track=False, priority=1)

    def overtaken():
        calls = [colours.stub.Detect.future(busy) for _ in range(4)]
        calls[0].result()
        replies = answers(colours, frames)
        for call in calls:
            call.result()
        assert [ids(reply) for reply in replies] == [
            *({}, {"red": None}, {"red": 1}, {"red": 1}),
            *({"red": 1, "green": None}, {"red": 1, "green": 2}, {"green": 2}, {"green": 2}),
        ]
        logged = [r["id"] for r in colours.records("request") if r.get("id", "").startswith("ord")]
        order = logged[len(logged) // 8 * 8 - 8 :][:8]
        return order != sorted(order)

    wait_until(overtaken)


def test_a_track_ages_by_the_frames_time_and_not_by_their_count(colours):
    def last_id(gap):
        times = [0, 0.1, 0.2, 0.3, 0.3 + gap, 0.4 + gap]
        return ids(answers(colours, [frame(0.9, time=1.8e9 + t) for t in times])[-1])["red"]

    assert (last_id(0.5), last_id(60)) == (1, 2)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"time": math.nan}, "time must be in seconds"),
        ({"time": -math.inf}, "time must be in seconds"),
        ({"time": 1.8e18}, "time must be in seconds"),
        ({}, "set time on every frame"),
        ({"time": 0.2, "threshold": 2}, "from 0 to 1"),
        ({"time": 0.2, "threshold": math.nan}, "from 0 to 1"),
        ({"time": 0.2, "threshold": 0.2, "model": "floor"}, "0.3 built in"),
        ({"time": 0.2, "model": "absent"}, "absent"),
        ({"time": 0.2, "model": "other", "pixels": None, "image": b"words"}, "JPEG"),
    ],
)
def test_a_frame_that_fails_leaves_the_tracks_alone(colours, fields, words):
    frames = [frame(0.9, time=0), frame(0.9, time=0.1), frame(0.9, **fields), frame(0.9, time=0.3)]
    *_, failed, last = answers(colours, frames)
    assert words in failed.error and not failed.tracked
    assert ids(last) == {"red": 1}


def test_dropped_frames_leave_the_tracks_alone(colours):
    frames = [frame(0.9, side=300, time=n / 1000, latest_only=True) for n in range(100)]
    # A slow first frame makes sure that some are dropped.
    frames[0] = frame(0, side=3000, time=-0.001, latest_only=True)
    replies = answers(colours, frames + [frame(0.9, side=300, time=t) for t in (0.1, 0.11)])
    assert any(reply.dropped for reply in replies)
    found = [ids(reply)["red"] for reply in replies[1:] if not reply.dropped]
    assert found[0] is None and set(found[1:]) == {1}


def test_an_object_keeps_its_id_while_max_detections_hides_it(colours):
    pairs = [(0.9, 0.8), (0.9, 0.8), (0.8, 0.9), (0.9, 0.8)]
    replies = answers(colours, [frame(*pair, max_detections=1) for pair in pairs])
    assert [ids(reply) for reply in replies[1:]] == [{"red": 1}, {"green": 2}, {"red": 1}]


def test_the_threshold_goes_no_lower_than_the_model_can(colours):
    models = colours.stub.ListModels(pb.ListModelsRequest()).models
    least = {model.name: model.least_threshold for model in models}
    assert (least["plain"], least["floor"]) == (0, pytest.approx(0.3))
    frames = [frame(red, model="floor", threshold=0.5) for red in (0.9, 0.9, 0.35, 0.2)]
    replies = answers(colours, frames)
    assert [reply.error or ids(reply) for reply in replies[1:]] == [{"red": 1}, {"red": 1}, {}]


def test_tracks_outlast_a_change_of_model_only_if_the_labels_do(colours):
    models = ["plain", "plain", "twin", "other", "other", "plain", "plain"]
    replies = answers(colours, [frame(0.9, model=model) for model in models])
    assert [next(iter(ids(r).values())) for r in replies] == [None, 1, 1, None, 2, None, 3]


def test_a_lone_request_cannot_be_tracked(colours):
    code, message = failure(colours.stub.Detect, frame(0.9))
    assert code == StatusCode.INVALID_ARGUMENT and "DetectStream" in message
    assert colours.http("POST", "/v1/models/plain/detect?track=true", b"x").status == 400
