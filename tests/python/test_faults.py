"""Both clients, against a server that fails on cue."""

import itertools
import os
import queue
import subprocess
import sys
import threading
import time

import boxcar
import grpc
import pytest
from support.paths import ROOT
from support.scripted import echo, frames, numbers, refusal, scripted
from support.server import pb, wait_until

Code = grpc.StatusCode


def hang(request, context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(60)
    return echo(request)


@pytest.mark.parametrize(
    "fault",
    [
        lambda context: context.abort(Code.UNAVAILABLE, "stopping"),
        lambda context: context.abort(Code.INTERNAL, "reset by a proxy"),
        lambda context: None,
        lambda context: refusal(Code.UNAVAILABLE),
    ],
    ids=["stopping", "reset", "ended", "starting"],
)
def test_a_broken_stream_resends_from_its_first_unanswered_frame(connect, script, fault):
    faults = {3, 4, 9}

    def on_frame(request, context):
        if int(request.image) not in faults:
            return echo(request)
        faults.remove(int(request.image))
        return fault(context)

    script.on_frame = on_frame
    # More breaks than retries, since each answer renews them.
    results = connect(script.address, retries=1).stream(frames(12), max_in_flight=1)
    assert numbers(results) == list(range(12))
    assert [seen[0] for seen in script.streams] == [0, 3, 4, 9]


def test_all_the_frames_in_flight_are_resent_in_order(connect, script):
    def on_frame(request, context):
        if len(script.streams) == 1 and request.image == b"5":
            in_flight.extend(next(script.unread).image for _ in range(3))
            context.abort(Code.UNAVAILABLE, "stopping")
        return echo(request)

    script.on_frame = on_frame
    in_flight = []
    assert numbers(connect(script.address).stream(frames(20), max_in_flight=4)) == list(range(20))
    assert in_flight == [b"6", b"7", b"8"]
    assert script.streams == [list(range(6)), list(range(5, 20))]


def test_retries_are_bounded(connect, script):
    script.on_frame = script.on_detect = lambda _, context: context.abort(Code.UNAVAILABLE, "away")
    client = connect(script.address, retries=2)
    with pytest.raises(boxcar.RequestError, match="UNAVAILABLE"):
        list(client.stream(frames(1), return_exceptions=True))
    with pytest.raises(boxcar.RequestError, match="UNAVAILABLE: away"):
        client.detect(b"0")
    assert (len(script.streams), len(script.calls)) == (3, 3)


@pytest.mark.parametrize(
    "status",
    [(Code.PERMISSION_DENIED, "no"), (Code.INTERNAL, "Internal error from Core")],
    ids=["as sent", "as grpc.aio may garble it"],
)
def test_a_refusal_that_will_not_pass_is_not_retried(connect, script, status):
    script.on_frame = lambda _, context: context.abort(*status)
    script.on_detect = lambda _, context: context.abort(Code.PERMISSION_DENIED, "no")
    with pytest.raises(boxcar.RequestError, match="PERMISSION_DENIED: no"):
        list(connect(script.address).stream(frames(50), return_exceptions=True))
    assert len(script.streams) == 1


def test_a_frame_that_finds_the_queue_full_is_tried_again(connect, script):
    full = Code.RESOURCE_EXHAUSTED
    script.on_frame = lambda request, _: refusal(full) if request.image == b"2" else echo(request)
    script.on_detect = lambda r, c: echo(r) if len(script.calls) > 1 else c.abort(full, "full")
    assert numbers(connect(script.address).stream(frames(6))) == list(range(6))
    assert (script.streams, script.calls) == ([list(range(6))], [2, 2])


def test_a_live_stream_that_finds_the_queue_full_tries_its_newest_frame(connect, script):
    full, refused, drained = Code.RESOURCE_EXHAUSTED, threading.Event(), threading.Event()

    def source():
        yield b"0"
        refused.wait(60)
        yield from frames(6)[1:]
        drained.set()

    def on_detect(request, context):
        if request.image == b"5":
            return echo(request)
        refused.set()
        drained.wait(60)
        context.abort(full, "full")

    script.on_frame, script.on_detect = lambda *_: refusal(full), on_detect
    (found,) = connect(script.address).stream(source(), latest_only=True)
    assert (found.width, found.index, found.dropped) == (5, 5, 5)


def test_priority_and_latest_only_are_in_the_requests(connect, script):
    script.on_frame = script.on_detect = lambda request, _: pb.DetectResponse(
        width=request.priority, height=int(request.latest_only)
    )
    client = connect(script.address)
    results = [client.detect(b"0"), client.detect(b"0", priority=9)]
    results += client.stream(frames(1), priority=1, latest_only=True)
    assert [(found.width, found.height) for found in results] == [(0, 0), (9, 0), (1, 1)]


def test_frames_in_flight_are_bounded_and_closing_ends_the_call(connect, script):
    taken = []
    endless = (taken.append(n) or b"%d" % n for n in itertools.count())
    results = connect(script.address).stream(endless, max_in_flight=3)
    assert numbers([next(results), next(results)]) == [0, 1]
    wait_until(lambda: len(script.streams[0]) >= 2 + 3)
    time.sleep(0.2)
    assert len(taken) == 2 + 3
    results.close()
    wait_until(lambda: not script.contexts[0].is_active())
    wait_until(lambda: all(thread.name != "boxcar" for thread in threading.enumerate()))
    assert len(taken) == 2 + 3


def test_results_arrive_while_the_source_waits(connect, script):
    source = queue.Queue()
    results = connect(script.address).stream(iter(lambda: source.get(timeout=30), None))
    for number, frame in enumerate(frames(3)):
        source.put(frame)
        assert next(results).width == number
    source.put(None)
    assert list(results) == []


def test_the_sources_exception_follows_its_frames(connect, script):
    def source():
        yield from frames(3)
        raise OSError("unplugged")

    results = connect(script.address).stream(source(), return_exceptions=True)
    assert numbers(itertools.islice(results, 3)) == [0, 1, 2]
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_the_timeout_is_for_each_result(connect, script):
    script.on_frame = lambda r, c: hang(r, c) if r.image == b"2" else echo(r)
    script.on_detect = hang
    client = connect(script.address, timeout=0.5)
    results = client.stream(frames(3))
    assert next(results).width == 0
    time.sleep(0.6)
    assert next(results).width == 1
    for attempt in (lambda: next(results), lambda: client.detect(b"0")):
        with pytest.raises(boxcar.RequestError, match="DEADLINE_EXCEEDED"):
            attempt()


def test_an_empty_stream_and_wrong_arguments(connect, script):
    client = connect(script.address)
    assert list(client.stream([])) == []
    with pytest.raises(TypeError, match="use detect"):
        client.stream("photo.jpg")
    with pytest.raises(ValueError, match="max_in_flight"):
        client.stream([], max_in_flight=0)
    with pytest.raises(ValueError, match="gRPC address"):
        connect(f"http://{script.address}")


def test_credentials_are_used(connect, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    pair = (key.read_bytes(), certificate.read_bytes())
    with scripted(grpc.ssl_server_credentials([pair])) as script:
        trust = grpc.ssl_channel_credentials(pair[1])
        assert connect(script.address, credentials=trust).detect(b"7").width == 7
        with pytest.raises(boxcar.RequestError, match="UNAVAILABLE"):
            connect(script.address, retries=0).detect(b"7")


@pytest.mark.parametrize(
    "program",
    [
        "results = boxcar.Client(sys.argv[1]).stream(source()); print(next(results).width)",
        "async def main():\n"
        "    async for found in boxcar.AsyncClient(sys.argv[1]).stream(source()):\n"
        "        return found.width\n"
        "print(asyncio.run(main()))",
    ],
    ids=["blocking", "asyncio"],
)
def test_a_program_exits_while_its_source_is_stuck(script, program):
    start = (
        "import asyncio, sys, time, boxcar\ndef source():\n    yield b'7'\n    time.sleep(600)\n"
    )
    result = subprocess.run(
        [sys.executable, "-c", start + program, script.address],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode, result.stdout) == (0, "7\n"), result.stderr
    assert "Traceback" not in result.stderr
