import contextlib
import queue

import grpc
import pytest
from support.server import connect, failure, pb, pb_grpc, serve, wait_until

DATA, HEADERS, RESET, SETTINGS = 0, 1, 3, 4


@pytest.fixture(scope="module")
def impatient(served_models):
    flags = ["--grpc-read-timeout", 2, "--grpc-write-timeout", 1, "--idle-timeout", 4]
    with serve(served_models / "quick", *flags) as running:
        yield running


def frame(kind, payload, stream=1, flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def start_call(peer, method, window=65535):
    """Speaks HTTP/2 by hand, since no library's client stalls."""
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/boxcar.v1.Detector/{method}",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = b"".join(
        bytes([0, len(k), *k.encode(), len(v), *v.encode()]) for k, v in fields.items()
    )
    settings = frame(SETTINGS, (4).to_bytes(2) + window.to_bytes(4), stream=0)
    peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + frame(HEADERS, block, flags=4))


def read_to_the_calls_end(peer):
    seen = b""
    with peer.makefile("rb") as source:
        while head := source.read(9):
            seen += source.read(int.from_bytes(head[:3]))
            if head[3] == RESET or (head[3] == HEADERS and head[4] & 1):
                return seen
    pytest.fail("the connection closed first")


def test_a_request_that_never_finishes_arriving_is_ended(impatient):
    with connect(impatient.address) as peer:
        start_call(peer, "Detect")
        peer.sendall(frame(DATA, b"\0" + (1 << 20).to_bytes(4) + b"some"))
        assert b"--grpc-read-timeout" in read_to_the_calls_end(peer)


@pytest.mark.parametrize("method", ["Detect", "DetectStream"])
def test_a_client_that_takes_no_answer_is_cut_off(impatient, method):
    request = pb.DetectRequest(
        pixels={"width": 8, "height": 8, "format": 3, "data": bytes(64)}
    ).SerializeToString()
    with connect(impatient.address) as peer:
        start_call(peer, method, window=0)
        peer.sendall(frame(DATA, b"\0" + len(request).to_bytes(4) + request))
        assert b"idle-timeout" not in read_to_the_calls_end(peer)


def test_an_unused_stream_is_ended(impatient, cells):
    frames = queue.Queue()
    frames.put(pb.DetectRequest(image=cells))
    stream = impatient.stub.DetectStream(iter(frames.get, None), timeout=600)
    assert next(stream).detections
    code, message = failure(next, stream)
    frames.put(None)
    assert (code, "--idle-timeout" in message) == (grpc.StatusCode.UNAVAILABLE, True)


def test_connections_past_the_limit_are_closed_until_one_leaves(tmp_path):
    def answers(channel):
        with contextlib.suppress(grpc.RpcError):
            return (
                pb_grpc.DetectorStub(channel).ListModels(pb.ListModelsRequest(), timeout=60)
                is not None
            )

    def another_is_answered():
        with server.new_channel() as channel:
            return answers(channel)

    with serve("--repository", tmp_path, "--max-grpc-connections", 2) as server:
        with server.new_channel() as second:
            assert answers(server.channel) and answers(second)
            assert not another_is_answered()
            server.wait_for_log("--max-grpc-connections")
        wait_until(another_is_answered)
