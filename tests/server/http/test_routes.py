import io
import subprocess

import pytest
from PIL import Image
from support.server import as_dicts

pytestmark = pytest.mark.quick

DETECT = "/v1/models/quick/detect"


def assert_same(reply, expected):
    assert reply.status == 200, reply.body
    assert expected.detections
    for found, wanted in zip(reply.json()["detections"], as_dicts(expected), strict=True):
        assert found == {key: pytest.approx(value) for key, value in wanted.items()}


def test_detect_answers_with_what_grpc_gives(server, cells):
    reply = server.http("POST", f"{DETECT}?id=a+%22b%22%0A%FF.jpg", cells)
    assert_same(reply, server.detect(cells))
    assert reply.headers["Content-Type"] == "application/json"
    answer = reply.json()
    assert list(answer)[:6] == ["source", "width", "height", "detections", "model", "timings"]
    assert (answer["model_version"], answer["request_id"]) == (1, reply.headers["X-Request-Id"])
    assert (answer["source"], answer["model"]) == ('a "b"\n\ufffd.jpg', "quick")
    assert (answer["width"], answer["height"]) == (640, 480)
    assert list(answer["timings"]) == [
        f.name for f in server.detect(cells).timings.DESCRIPTOR.fields
    ]
    assert 0 < answer["timings"]["inference_ms"] < answer["timings"]["total_ms"]


@pytest.mark.parametrize(
    ("query", "fields"),
    [
        ("threshold=0", {"threshold": 0}),
        ("nms_threshold=0.05", {"nms_threshold": 0.05}),
        ("max_detections=2&timeout=600", {"max_detections": 2}),
        ("labels=white+cell&threshold=0", {"labels": ["white cell"], "threshold": 0}),
        ("labels=plate%2C%20let,1", {"labels": ["plate, let", "red cell"]}),
        ("labels=1&labels=2&", {"labels": ["red cell", "white cell"]}),
    ],
)
def test_query_parameters_are_the_requests_options(server, cells, query, fields):
    assert_same(server.http("POST", f"{DETECT}?{query}", cells), server.detect(cells, **fields))


def test_the_body_may_be_raw_pixels_or_chunked(server, cells):
    expected = server.detect(cells)
    bgr = Image.open(io.BytesIO(cells)).tobytes("raw", "BGR")
    assert_same(
        server.http("POST", f"{DETECT}?pixel_format=bgr&width=640&height=480", bgr), expected
    )
    assert_same(server.http("POST", DETECT, iter([cells[:1000], cells[1000:]])), expected)


@pytest.mark.parametrize(
    ("method", "target", "headers", "status", "words"),
    [
        ("POST", "/v1/models/absent/detect", {}, 404, "quick"),
        ("POST", "/v1/detect", {}, 404, "/v1/models/NAME/detect"),
        ("POST", "/v1/models/%zz/detect", {}, 400, "%25"),
        ("POST", f"{DETECT}?id=%4", {}, 400, "%25"),
        ("POST", f"{DETECT}?treshold=0.5", {}, 400, "threshold"),
        ("POST", f"{DETECT}?threshold=0.5x", {}, 400, "a number"),
        ("POST", f"{DETECT}?threshold", {}, 400, "a number"),
        ("POST", f"{DETECT}?threshold=nan", {}, 400, "threshold"),
        ("POST", f"{DETECT}?threshold=2", {}, 400, "threshold"),
        ("POST", f"{DETECT}?max_detections=-1", {}, 400, "negative"),
        ("POST", f"{DETECT}?timeout=0", {}, 400, "timeout"),
        ("POST", f"{DETECT}?labels=dog", {}, 400, "dog"),
        ("POST", f"{DETECT}?width=4", {}, 400, "pixel_format"),
        ("POST", f"{DETECT}?pixel_format=yuv", {}, 400, "bgr"),
        ("POST", DETECT, {"Content-Type": "multipart/form-data"}, 400, "boundary"),
        ("POST", DETECT, {"Content-Type": "multipart/mixed"}, 415, "multipart/form-data"),
        ("POST", "/v2/models/quick/infer", {"Content-Type": "multipart/form-data"}, 415, "/detect"),
        ("POST", DETECT, {"Content-Encoding": "gzip"}, 415, "gzip"),
        ("POST", DETECT, {"Cookie": "x" * 20_000}, 431, "headers"),
        ("POST", DETECT, {"Origin": "https://example.com"}, 403, "example.com"),
        ("POST", DETECT, {"Origin": "null"}, 403, "null"),
        ("POST", DETECT, {"Origin": "http://127.0.0.1:1"}, 403, "127.0.0.1:1"),
        ("POST", DETECT, {"Host": "example.com", "Origin": "http://example.com"}, 403, "Host"),
        ("GET", "/metrics", {"Host": "127.0.0.1.example.com"}, 403, "Host"),
        ("GET", "/metrics", {"Host": "localhost.example.com:80"}, 403, "Host"),
        ("GET", DETECT, {}, 405, "POST"),
        ("POST", "/healthz", {}, 405, "GET"),
    ],
)
def test_a_wrong_request_gets_a_json_error(server, cells, method, target, headers, status, words):
    reply = server.http(method, target, cells, headers)
    assert (reply.status, reply.headers["Content-Type"]) == (status, "application/json")
    assert words in reply.json()["error"]


@pytest.mark.parametrize("body", [b"", b"plain text"])
def test_a_body_that_is_no_image_is_a_bad_request(server, body):
    assert server.http("POST", DETECT, body).status == 400


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:80", "[::1]:8000"])
def test_a_page_of_the_servers_own_is_served(server, cells, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert server.http("POST", DETECT, cells, headers).status == 200


def test_the_command_in_the_ready_message_works(server, cells, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(cells)
    command = [*server.wait_for_log("curl .*")[0].split(), "--noproxy", "*", "--fail"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b'"red cell"' in result.stdout
