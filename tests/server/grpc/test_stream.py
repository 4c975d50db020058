import itertools
import queue
import time

from grpc import StatusCode
from support.server import as_dicts, pb, wait_until


def test_answers_keep_their_order_when_later_frames_finish_first(narrow_server, cells):
    frames = [
        pb.DetectRequest(id=str(i), model=model, image=cells)
        for i, model in enumerate(["slow", "absent", "quick", "quick"] * 2 + ["quick"] * 30)
    ]
    replies = list(narrow_server.stub.DetectStream(iter(frames)))
    assert [reply.id for reply in replies] == [frame.id for frame in frames]
    # More frames than the queue holds, and none was refused for that.
    assert [r.model or "absent" for r in replies] == [frame.model for frame in frames]


def test_a_stream_survives_each_kind_of_bad_frame(narrow_server, cells):
    def frame(**fields):
        return pb.DetectRequest(**{"model": "quick", "id": "f"} | fields).SerializeToString()

    bad = [
        (frame(image=cells[:5000]), "f", StatusCode.INVALID_ARGUMENT),
        (frame(image=cells, model="absent"), "f", StatusCode.NOT_FOUND),
        (frame(image=bytes(8 << 20)), "f", StatusCode.RESOURCE_EXHAUSTED),
        (frame(pixels=pb.Pixels(width=1)), "f", StatusCode.INVALID_ARGUMENT),
        (b"\xff\xff\xff", "", StatusCode.INVALID_ARGUMENT),
        (b"", "", StatusCode.INVALID_ARGUMENT),
    ]
    stream = narrow_server.channel.stream_stream(
        "/boxcar.v1.Detector/DetectStream", response_deserializer=pb.DetectResponse.FromString
    )
    replies = list(stream(itertools.chain(*[(data, frame(image=cells)) for data, *_ in bad])))
    expected = as_dicts(narrow_server.detect(cells, model="quick"))
    for (_, name, code), failed, good in zip(bad, replies[::2], replies[1::2], strict=True):
        assert (failed.id, failed.error_code) == (name, code.value[0])
        assert failed.error and not failed.detections
        assert as_dicts(good) == expected


def test_a_frame_is_answered_before_the_next_is_sent(server, cells):
    frames = queue.Queue()
    replies = server.stub.DetectStream(iter(frames.get, None), timeout=120)
    for name in "abc":
        frames.put(pb.DetectRequest(id=name, image=cells))
        assert next(replies).id == name
    frames.put(None)
    assert list(replies) == []
    assert replies.code() == StatusCode.OK


def test_a_fast_sender_is_held_back_with_several_frames_in_flight(narrow_server, cells):
    frame = pb.DetectRequest(model="slow", image=cells + bytes(900_000))
    sent = 0

    def frames():
        nonlocal sent
        while sent < 1000:
            sent += 1
            yield frame

    replies = narrow_server.stub.DetectStream(frames())
    wait_until(lambda: narrow_server.in_progress() == 8)
    for _ in range(4):
        assert not next(replies).error
        assert narrow_server.in_progress() <= 8
    # The window, and what the transport buffers.
    assert sent < 100

    cancelled = narrow_server.metric("boxcar_requests_total", status="cancelled")
    replies.cancel()
    wait_until(lambda: narrow_server.in_progress() == 0)
    wait_until(
        lambda: narrow_server.metric("boxcar_requests_total", status="cancelled") > cancelled
    )


def test_a_client_that_never_reads_is_held_back(server):
    # Each is refused at once, with an answer of a kilobyte.
    frame = pb.DetectRequest(id="x" * 1000, model="absent")
    total = 200_000
    replies = server.stub.DetectStream(itertools.repeat(frame, total))
    counts = [0]

    def stalled():
        time.sleep(0.5)
        counts.append(server.metric("boxcar_requests_total", status="not_found"))
        return counts[-1] == counts[-2] > 0

    wait_until(stalled, timeout=120)
    assert counts[-1] < total / 2
    replies.cancel()
