import contextlib
import json
import select

import pytest
from support.server import serve, wait_until

DETECT = "/v1/models/quick/detect"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post_head(length, *headers, target=DETECT):
    lines = [f"POST {target} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def read_response(peer, with_body=True):
    """The status and the JSON of the next response, leaving any later ones unread."""
    with peer.makefile("rb", buffering=0) as source:
        status = int(source.readline().split()[1])
        headers = dict(line.rstrip().split(b": ", 1) for line in iter(source.readline, b"\r\n"))
        length = int(headers.get(b"Content-Length", 0)) if with_body else 0
        body = b""
        while len(body) < length:
            body += source.read(length - len(body)) or pytest.fail("the body is cut off")
    return status, json.loads(body) if body else None


def has_input(peer, wait=0):
    return bool(select.select([peer], [], [], wait)[0])


def test_a_client_that_expects_100_continue_is_told_to_go_on(server, cells):
    with server.http_socket() as peer:
        peer.sendall(post_head(len(cells), "Expect: 100-continue"))
        assert read_response(peer) == (100, None)
        peer.sendall(cells)
        assert read_response(peer)[0] == 200


@pytest.mark.parametrize(
    ("length", "target", "status"), [(1 << 40, DETECT, 413), (9, "/v1/models/x/detect", 404)]
)
def test_a_doomed_upload_is_refused_before_it_is_sent(server, length, target, status):
    with server.http_socket() as peer:
        peer.sendall(post_head(length, "Expect: 100-continue", target=target))
        assert read_response(peer)[0] == status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_uploads_before_it_reads_sees_the_413(narrow_server, chunked):
    before = narrow_server.metric("boxcar_requests_total", model="quick", status="too_large")
    body = bytes(40 << 20)
    reply = narrow_server.http("POST", DETECT, iter([body]) if chunked else body)
    assert reply.status == 413
    assert "--max-image-bytes" in reply.json()["error"]
    after = narrow_server.metric("boxcar_requests_total", model="quick", status="too_large")
    assert after == before + 1


def test_a_body_of_exactly_the_limit_is_served(narrow_server, cells):
    assert narrow_server.http("POST", DETECT, cells.ljust(1 << 20, b"\0")).status == 200
    assert narrow_server.http("POST", DETECT, cells.ljust((1 << 20) + 1, b"\0")).status == 413


def test_requests_sent_together_are_answered_in_turn(server, cells):
    good = post_head(len(cells)) + cells
    with server.http_socket() as peer:
        peer.sendall(good + HEALTH.replace(b"GET", b"HEAD") + post_head(3) + b"bad" + good)
        statuses = [read_response(peer, with_body=i != 1)[0] for i in range(4)]
    assert statuses == [200, 200, 400, 200]


def test_an_http_1_0_probe_is_answered_and_closed(server):
    with server.http_socket() as peer:
        peer.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
        assert read_response(peer) == (200, {"status": "ok"})
        assert peer.recv(1) == b""


@pytest.mark.parametrize("text", [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", post_head(-1)])
def test_what_is_not_http_is_a_bad_request(server, text):
    with server.http_socket() as peer:
        peer.sendall(text)
        assert read_response(peer)[0] == 400


def test_closing_the_connection_cancels_its_request(narrow_server, cells):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            peer = stack.enter_context(narrow_server.http_socket())
            peer.sendall(post_head(len(cells), target="/v1/models/slow/detect") + cells)
        wait_until(lambda: narrow_server.in_progress() >= 15)
    wait_until(lambda: narrow_server.in_progress() == 0)
    assert narrow_server.metric("boxcar_requests_total", status="cancelled") >= 10


def test_unfinished_uploads_share_a_bound(narrow_server, cells):
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(narrow_server.http_socket()) for _ in range(80)]
        for peer in peers:
            peer.sendall(post_head(1 << 20) + bytes((1 << 20) - 1))
        wait_until(lambda: sum(map(has_input, peers)) >= 16)
        assert {read_response(peer)[0] for peer in peers if has_input(peer)} == {429}
    wait_until(lambda: narrow_server.http("POST", DETECT, cells).status == 200)


def test_slow_and_silent_clients_are_timed_out(served_models):
    with serve(served_models / "quick", "--http-timeout", 3) as server:
        with contextlib.ExitStack() as stack:
            silent, in_head, in_body, trickling = [
                stack.enter_context(server.http_socket()) for _ in range(4)
            ]
            in_head.sendall(b"GET /hea")
            in_body.sendall(post_head(1000) + b"some")
            trickling.sendall(post_head(1000))
            for _ in range(300):
                if has_input(trickling, 0.2):
                    break
                trickling.sendall(b"x")
            assert has_input(trickling)
            assert [read_response(peer)[0] for peer in (in_head, in_body, trickling)] == [408] * 3
            assert silent.recv(1) == b""
        assert server.http("GET", "/healthz").status == 200


def test_at_the_connection_limit_idle_ones_make_room_and_busy_ones_do_not(served_models, cells):
    with serve(served_models / "quick", "--max-http-connections", 2) as server:
        oldest, first = server.http_socket(), server.http_socket()
        with oldest, first, server.http_socket() as second:
            assert oldest.recv(1) == b""
            for peer in first, second:
                peer.sendall(post_head(len(cells), "Expect: 100-continue"))
                assert read_response(peer)[0] == 100
            with server.http_socket() as third:
                status, answer = read_response(third)
            assert (status, "--max-http-connections" in answer["error"]) == (503, True)
            first.sendall(cells)
            assert read_response(first)[0] == 200
