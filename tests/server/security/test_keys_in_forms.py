"""DeepStack's clients send their key in the body, so some of that is read before it is known."""

import contextlib
import http.client
import json
import select

import pytest
from huggingface_hub import InferenceClient
from support.server import serve, wait_until
from support.watching import SMALL_INPUT
from urllib3 import encode_multipart_formdata

KEY, WRONG = "form-0123456789abcdef", "wrong-0123456789abcdef"
DETECTION = "/v1/vision/detection"
MIB = 1 << 20


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    file = tmp_path_factory.mktemp("keys") / "keys.txt"
    file.write_text(f"{KEY} name=frigate")
    return file


@pytest.fixture(scope="module")
def guarded(served_models, keys):
    flags = [*SMALL_INPUT, "--api-keys", keys, "--log-format", "json"]
    with serve(served_models / "quick", *flags) as running:
        yield running
        running.stop()
        assert "0123456789abcdef" not in running.log()


def form(**fields):
    """The body, with the fields in this order, and its headers."""
    parts = {name: ("a", one) if isinstance(one, bytes) else one for name, one in fields.items()}
    body, content_type = encode_multipart_formdata(parts, "boundary")
    return body, {"Content-Type": content_type}


def start_upload(server, body, headers, sent):
    """A socket that has sent the head, and only so many bytes of the body."""
    lines = [f"POST {DETECTION} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    client = server.http_socket()
    client.sendall("\r\n".join([*lines, "", ""]).encode() + body[:sent])
    return client


def answer_on(client):
    with http.client.HTTPResponse(client) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def test_the_field_is_a_key_before_or_after_the_image(guarded, cells):
    for body, headers in [
        form(api_key=KEY, image=cells),
        form(image=cells, api_key=KEY),
        form(image=cells, api_key=KEY.encode()),
    ]:
        reply = guarded.http("POST", DETECTION, body, headers)
        assert reply.json()["predictions"]
        wait_until(lambda sent=reply: sent.headers["X-Request-Id"] in guarded.log())
        assert guarded.records("request")[-1]["key_name"] == "frigate"


def test_a_header_serves_too_and_outranks_the_field(guarded, cells):
    body, headers = form(api_key="", image=cells)
    assert guarded.http("POST", DETECTION, body, headers | {"X-API-Key": KEY}).status == 200
    body, headers = form(api_key=KEY, image=cells)
    assert guarded.http("POST", DETECTION, body, headers | {"X-API-Key": WRONG}).status == 401


def test_the_list_takes_it_from_either_kind_of_form(guarded):
    encoded = {"Content-Type": "application/x-www-form-urlencoded"}
    for key, status in (KEY, 200), (WRONG, 401), (f"{KEY}%", 401):
        for body, headers in form(api_key=key), (f"a=b&api_key={key}", encoded):
            assert guarded.http("POST", "/v1/vision/custom/list", body, headers).status == status


@pytest.mark.parametrize("route", [DETECTION, "/v1/vision/custom/absent", f"{DETECTION}?a=b"])
def test_without_the_key_nothing_else_is_said(guarded, cells, route):
    cut_off = form(image=cells, api_key=KEY)
    for body, headers in [
        form(image=cells),
        form(api_key="", image=cells),
        form(api_key=WRONG, image=cells),
        form(image=b"no image", min_confidence="x", api_key=WRONG),
        (cut_off[0][:-20], cut_off[1]),
        (cells, {}),
    ]:
        reply = guarded.http("POST", route, body, headers)
        assert (reply.status, reply.json()["success"]) == (401, False)
        assert b"quick" not in reply.body and b"0123456789abcdef" not in reply.body
        wait_until(lambda sent=reply: sent.headers["X-Request-Id"] in guarded.log())
        assert guarded.records("request")[-1]["status"] == "unauthenticated"


def test_other_routes_take_a_key_only_in_a_header(guarded, cells, monkeypatch):
    for route in "/v1/models/quick/detect", "/predictions/quick", "/models/quick":
        assert guarded.http("POST", route, *form(api_key=KEY, image=cells)).status == 401
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert InferenceClient(f"{guarded.url}/models/quick", token=KEY).object_detection(cells)


def test_a_large_form_must_start_with_its_key(guarded, cells):
    large = cells.ljust(9 * MIB, b"\0")
    assert guarded.http("POST", DETECTION, *form(api_key=KEY, image=large)).status == 200
    for (body, headers), words in [
        (form(image=large, api_key=KEY), "before the image"),
        (form(api_key=WRONG, image=large), "not one of this server's"),
    ]:
        with start_upload(guarded, body, headers, sent=5000) as client:
            status, answer = answer_on(client)
        assert (status, words in answer["error"]) == (401, True)
    body, headers = form(image=large, api_key=KEY)
    assert guarded.http("POST", DETECTION, iter([body]), headers).status == 401


def test_keyless_uploads_share_a_small_buffer_that_others_do_not_need(guarded, cells):
    body, headers = form(image=bytes(7 * MIB))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(start_upload(guarded, body, headers, -1)) for _ in range(5)]
        refused, _, _ = select.select(clients, [], [], 60)
        assert answer_on(refused[0])[0] == 429
        large = cells.ljust(7 * MIB, b"\0")
        assert guarded.http("POST", DETECTION, *form(api_key=KEY, image=large)).status == 200
    late = form(image=large, api_key=KEY)
    wait_until(lambda: guarded.http("POST", DETECTION, *late).status == 200)


def test_keyless_uploads_cannot_hold_every_connection(keys, tmp_path):
    with (
        serve("--repository", tmp_path, "--api-keys", keys, "--max-http-connections", 2) as server,
        contextlib.ExitStack() as stack,
    ):
        body, headers = form(image=bytes(MIB))
        for _ in range(2):
            waits = headers | {"Expect": "100-continue"}
            client = stack.enter_context(start_upload(server, body, waits, 0))
            assert b"100 Continue" in client.recv(100)
        assert server.http("GET", "/healthz").status == 200
