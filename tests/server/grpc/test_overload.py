import contextlib

import pytest
from grpc import StatusCode
from support.server import connect, failure, pb_grpc, serve, wait_until


@pytest.fixture
def calls(narrow_server):
    """A list for calls, which are cancelled and gone by the end of the test."""
    started = []
    yield started
    for call in started:
        call.cancel()
    wait_until(lambda: narrow_server.in_progress() == 0)


def ended(server, status):
    return server.metric("boxcar_requests_total", model="slow", status=status)


def test_a_full_queue_refuses_at_once_and_recovers(narrow_server, cells, calls):
    calls += narrow_server.start_detects(cells, 40, model="slow")

    def refused():
        return [call for call in calls if call.done() and call.code() != StatusCode.OK]

    wait_until(lambda: len(refused()) >= 8)
    assert narrow_server.in_progress() > 12
    assert {call.code() for call in refused()} == {StatusCode.RESOURCE_EXHAUSTED}
    assert "--max-queue" in refused()[0].details()
    assert narrow_server.http("GET", "/readyz").status == 200

    def http_refusal():
        calls.extend(narrow_server.start_detects(cells, 4, model="slow"))
        reply = narrow_server.http("POST", "/v1/models/slow/detect?timeout=0.1", cells)
        return reply if reply.status == 429 else None

    assert wait_until(http_refusal).headers["Retry-After"] == "1"
    for call in calls:
        call.cancel()
    wait_until(lambda: narrow_server.in_progress() == 0)
    assert narrow_server.detect(cells, model="quick").detections


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_abandoned_calls_are_dropped_before_they_run(narrow_server, cells, how):
    before = ended(narrow_server, "cancelled")
    with narrow_server.new_channel() as channel:
        calls = narrow_server.start_detects(cells, 20, pb_grpc.DetectorStub(channel), model="slow")
        wait_until(lambda: narrow_server.in_progress() >= 15)
        if how == "cancel":
            for call in calls:
                call.cancel()
            wait_until(lambda: narrow_server.in_progress() == 0)
    wait_until(lambda: narrow_server.in_progress() == 0)
    wait_until(lambda: ended(narrow_server, "cancelled") - before >= 10)


def test_a_call_that_cannot_meet_its_deadline_is_refused_on_arrival(narrow_server, cells, calls):
    each = min(narrow_server.detect(cells, model="slow").timings.total_ms for _ in range(3)) / 1000
    calls += narrow_server.start_detects(cells, 20, model="slow")
    wait_until(lambda: narrow_server.in_progress() >= 15)
    before = ended(narrow_server, "deadline_exceeded")

    code, message = failure(narrow_server.detect, cells, model="slow", timeout=5 * each)
    assert code == StatusCode.DEADLINE_EXCEEDED
    assert message != "Deadline Exceeded", "the client's own timer ran out"
    reply = narrow_server.http("POST", f"/v1/models/slow/detect?timeout={5 * each}", cells)
    assert reply.status == 504
    assert ended(narrow_server, "deadline_exceeded") - before == 2


def test_huge_messages_cannot_outgrow_the_quota(served_models, cells):
    with serve(served_models / "quick", "--max-image-bytes", "1MiB") as server:
        before = server.peak_memory()
        call = server.channel.unary_unary("/boxcar.v1.Detector/Detect")
        assert failure(call, bytes(70 << 20))[0] == StatusCode.RESOURCE_EXHAUSTED
        assert failure(call, bytes(700 << 20))[0] == StatusCode.RESOURCE_EXHAUSTED
        assert server.peak_memory() - before < 400 << 20
        assert server.detect(cells).detections


def http2_frames(peer):
    with peer.makefile("rb") as source:
        while head := source.read(9):
            yield head[3], head[4], source.read(int.from_bytes(head[:3], "big"))


def test_a_connection_is_told_its_cap_on_calls(server):
    with connect(server.address) as peer:
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))
        kind, _, body = next(http2_frames(peer))
    settings = {body[i : i + 2]: body[i + 2 : i + 6] for i in range(0, len(body), 6)}
    assert (kind, int.from_bytes(settings[b"\0\3"], "big")) == (4, 256)


@pytest.mark.long
def test_a_client_that_stops_answering_pings_is_disconnected(server):
    def frame(kind, flags, stream, body):
        return len(body).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + body

    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": "/boxcar.v1.Detector/DetectStream",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    with connect(server.address) as peer:
        peer.settimeout(120)
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b""))
        peer.sendall(frame(4, 1, 0, b"") + frame(1, 4, 1, block))
        kinds = []
        with contextlib.suppress(ConnectionResetError):
            kinds.extend(kind for kind, *_ in http2_frames(peer))
    assert 6 in kinds, "no ping"
