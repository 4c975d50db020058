import base64
import contextlib
import io
import itertools
import json
import socket
import subprocess

import pytest
from openapi_schema_validator import OAS30Validator
from PIL import Image
from support.certificates import Authority
from support.server import as_dicts, pb, wait_until
from support.watching import SMALL_INPUT, data_of, event_stream, noise_jpeg, serve_cameras

DOOR = "/v1/cameras/door/events"
KEY, OTHER_KEY = "events-0123456789abcdef", "other-0123456789abcdef"


@pytest.fixture(scope="module")
def watched(served_models, cells):
    flags = [*SMALL_INPUT, "--http-timeout", 2, "--max-http-connections", 6, "--camera-timeout", 60]
    frames = {"door": [cells], "events": [cells]}
    with serve_cameras(served_models / "quick", frames, *flags, fps=5) as running:
        yield running


def frames_of(response):
    return (event for event in data_of(response) if "error" not in event)


def watchers(server):
    return server.metric("boxcar_camera_watchers")


def check_schema(server, name, value):
    components = server.http("GET", "/openapi.json").json()["components"]
    OAS30Validator(components["schemas"][name] | {"components": components}).validate(value)


def test_events_are_what_watch_gives_as_a_videos_lines(watched):
    call = watched.stub.Watch(pb.WatchRequest(camera="door"), timeout=60)
    call.initial_metadata()
    with event_stream(watched, DOOR) as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        event = next(frames_of(response))
    reply = next(r for r in call if r.frame == event["frame"] and not r.error)
    call.cancel()
    assert list(event) == ["source", "frame", "time", "width", "height", "detections"]
    assert list(event.values())[:5] == ["door", reply.frame, reply.time, 640, 480]
    assert reply.detections
    for found, wanted in zip(event["detections"], as_dicts(reply), strict=True):
        assert found == {key: pytest.approx(value) for key, value in wanted.items()}
    wait_until(lambda: watchers(watched) == 0)


def test_one_stream_has_every_camera_with_ids_and_pictures(watched):
    tracked = {}
    with event_stream(watched, "/v1/cameras/events?track=true&pictures=true") as response:
        for event in frames_of(response):
            if "track_id" in event["detections"][0]:
                tracked[event["source"]] = event
            if tracked.keys() == {"door", "events"}:
                break
    check_schema(watched, "Frame", event)
    picture = Image.open(io.BytesIO(base64.b64decode(event["picture"], validate=True)))
    assert (picture.format, picture.size) == ("JPEG", (640, 480))
    with event_stream(watched, "/v1/cameras/events/events") as response:
        assert {e["source"] for e in itertools.islice(data_of(response), 3)} == {"events"}


def test_a_stream_outlasts_silence_and_an_outage(watched):
    door = watched.cameras["door"]
    with event_stream(watched, DOOR) as response:
        before = next(frames_of(response))
        door.stall()
        comments = (line for line in response if line == b": keep-alive\n")
        assert len(list(itertools.islice(comments, 3))) == 3  # Longer than --http-timeout.
        door.drop(refuse=True)
        down = next(event for event in data_of(response) if "error" in event)
        assert list(down) == ["source", "frame", "time", "error"]
        listed = watched.http("GET", "/v1/cameras").json()
        door.resume()
        assert next(frames_of(response))["frame"] > before["frame"]
    check_schema(watched, "Frame", down)
    check_schema(watched, "Cameras", listed)
    assert listed["cameras"][0].pop("error")
    assert listed["cameras"] == [
        {"name": "door", "model": "quick", "connected": False},
        {"name": "events", "model": "quick", "connected": True},
    ]


@pytest.mark.parametrize(
    ("target", "headers", "status", "words"),
    [
        ("/v1/cameras/absent/events", {}, 404, "'door'"),
        ("/v1/cameras/%zz/events", {}, 400, "%25"),
        (f"{DOOR}?url=x", {}, 400, "track and pictures"),
        (f"{DOOR}?track=perhaps", {}, 400, "track: expected true or false"),
        (DOOR, {"Origin": "https://example.com"}, 403, "example.com"),
    ],
)
def test_a_wrong_request_gets_a_json_error(watched, target, headers, status, words):
    reply = watched.http("GET", target, None, headers)
    assert reply.status == status and words in reply.json()["error"]


def test_head_and_http_1_0_get_no_chunks(watched):
    with watched.http_socket() as client, client.makefile("rb") as lines:
        client.sendall(f"HEAD {DOOR} HTTP/1.1\r\n\r\n".encode())
        head, body = lines.read().split(b"\r\n\r\n")
        assert b"text/event-stream" in head and not body
    with watched.http_socket() as client, client.makefile("rb") as lines:
        client.sendall(f"GET {DOOR} HTTP/1.0\r\n\r\n".encode())
        assert b"chunked" not in b"".join(iter(lines.readline, b"\r\n"))
        assert [lines.readline() for _ in "ab"] == [b": open\n", b"\n"]


def test_streams_leave_room_for_health_checks_and_are_not_closed_as_idle(watched):
    wait_until(lambda: watchers(watched) == 0)
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(event_stream(watched, DOOR)) for _ in range(3)]
        refused = watched.http("GET", DOOR)
        assert refused.status == 429 and "--max-http-connections" in refused.json()["error"]
        for _ in range(6):
            stack.enter_context(watched.http_socket())
        assert watched.http("GET", "/healthz").status == 200
        assert watchers(watched) == 3 and all(next(frames_of(one)) for one in streams)
    wait_until(lambda: watchers(watched) == 0)


def test_a_client_that_stops_reading_loses_results_and_then_its_place(served_models):
    flags = [*SMALL_INPUT, "--http-timeout", 4]
    with (
        serve_cameras(served_models / "quick", {"door": [noise_jpeg()]}, *flags) as server,
        event_stream(server, DOOR) as healthy,
        socket.socket() as stuck,
    ):
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stuck.connect(("127.0.0.1", int(server.http_address.rpartition(":")[2])))
        stuck.sendall(f"GET {DOOR}?pictures=true HTTP/1.1\r\n\r\n".encode())
        wait_until(lambda: watchers(server) == 2)
        wait_until(lambda: watchers(server) == 1)
        lost = server.metric("boxcar_camera_results_lost_total")
        answered = server.metric("boxcar_camera_frames_total", status="ok")
        assert lost > 0 or answered < 12
        assert len(list(itertools.islice(frames_of(healthy), int(answered) + 1))) > answered


def test_curl_follows_over_tls_until_its_key_goes_or_the_server_stops(
    served_models, cells, tmp_path
):
    authority = Authority(tmp_path)
    pair = authority.issue("server")
    (keys := tmp_path / "keys").write_text(f"{KEY}\n{OTHER_KEY}")
    flags = [*SMALL_INPUT, "--tls-cert", pair.cert, "--tls-key", pair.key, "--api-keys", keys]

    @contextlib.contextmanager
    def curl(key):
        command = ["curl", "-sN", "--noproxy", "*", "--max-time", "60", "--cacert", authority.ca]
        command += ["-H", f"Authorization: Bearer {key}", f"https://{server.http_address}{DOOR}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert next(frames_of(process.stdout))["detections"]
            yield process

    def last_words(process):
        name, data, blank = process.stdout.readlines()[-3:]
        assert (name, blank, process.wait()) == (b"event: end\n", b"\n", 0)
        return json.loads(data.removeprefix(b"data:"))["error"]

    with (
        serve_cameras(served_models / "quick", {"door": [cells]}, *flags) as server,
        curl(KEY) as revoked,
        curl(OTHER_KEY) as kept,
    ):
        server.cameras["door"].stall()
        keys.write_text(OTHER_KEY)
        assert "key" in last_words(revoked)
        assert kept.poll() is None and server.stop() == 0
        assert "stopping" in last_words(kept)
