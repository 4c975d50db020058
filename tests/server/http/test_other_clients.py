"""Other servers' routes give Boxcar's own boxes, in the shapes that their clients read."""

import base64
import json

import pytest
import requests
from huggingface_hub import InferenceClient
from huggingface_hub.errors import BadRequestError, HfHubHTTPError
from support.command import boxcar, run
from support.server import serve, wait_until
from support.watching import SMALL_INPUT

LIMIT = 1 << 20
CORNERS = ["x_min", "y_min", "x_max", "y_max"]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def server(served_models):
    """Its model finds a crowd, and has a threshold that is none of the other servers'."""
    crowd = ["rpn_post_nms_top_n_test=200", "box_nms_thresh=0.9", "box_score_thresh=0.05"]
    flags = [*SMALL_INPUT, *(f"--set={setting}" for setting in crowd)]
    flags += ["--max-image-bytes", LIMIT, "--log-format", "json"]
    with serve(served_models / "quick", *flags) as running:
        yield running


def own(server, image, model="quick", **options):
    url = f"{server.url}/v1/models/{model}/detect"
    found = requests.post(url, image, params=options).json()["detections"]
    assert found
    return found


def in_whole_pixels(found):
    return [(d["label"], d["score"], [int(at) for at in d["box"]]) for d in found]


def deepstack(server, image, route="detection", **fields):
    """As Frigate, Home Assistant and DeepStack's own package call it."""
    url = f"{server.url}/v1/vision/{route}"
    return requests.post(url, data={"api_key": "", **fields}, files={"image": image})


def predictions(reply):
    answer = reply.json()
    assert (answer["success"], answer["count"]) == (True, len(answer["predictions"]))
    assert all(type(p[name]) is int for p in answer["predictions"] for name in CORNERS)
    return [(p["label"], p["confidence"], [p[c] for c in CORNERS]) for p in answer["predictions"]]


def test_frigate_gets_no_more_boxes_than_it_has_room_for(server, cells):
    crowd = in_whole_pixels(own(server, cells, threshold=0.4))
    assert 20 < len(crowd) < len(own(server, cells))
    assert predictions(deepstack(server, cells)) == crowd[:20]
    assert predictions(deepstack(server, cells, "detection?threshold=0.1")) == crowd[:20]
    assert predictions(deepstack(server, cells, "detection?max_detections=1000")) == crowd


@pytest.mark.parametrize("route", ["detection", "custom/quick"])
def test_a_client_that_names_a_confidence_gets_every_box(server, cells, route):
    reply = deepstack(server, cells, route, min_confidence=0.1, api_key="unused", camera="door")
    assert predictions(reply) == in_whole_pixels(own(server, cells, threshold=0.1))
    assert predictions(deepstack(server, cells, route, min_confidence=1)) == []


def test_a_flag_names_the_usual_one_of_several_models(served_models, cells):
    models = [f"{name}={served_models / 'quick'}" for name in ("first", "second")]
    with serve(*models, *SMALL_INPUT) as several:
        reply = deepstack(several, cells)
        assert (reply.status_code, "--deepstack-model" in reply.json()["error"]) == (400, True)
        for method in "GET", "POST":
            listed = requests.request(method, f"{several.url}/v1/vision/custom/list").json()
            assert (listed["success"], listed["models"]) == (True, ["first", "second"])
    with serve(*models, *SMALL_INPUT, "--deepstack-model", "second") as named:
        assert predictions(deepstack(named, cells))
        assert named.metric("boxcar_requests_total", model="second", status="ok") == 1
    ports = ["--grpc-port=0", "--http-port=0"]
    refused = boxcar("serve", *models, *ports, "--deepstack-model=third", status=2, timeout=60)
    assert "'third'; the server has first, second" in refused.stderr


@pytest.mark.parametrize(
    ("route", "flags"),
    [
        ("quick", ["-T", "{}"]),
        ("quick", ["--data-binary", "@{}"]),
        ("quick/1.0", ["-F", "data=@{}", "-F", "unread=1"]),
        ("quick/1", ["-F", "data=<{}"]),
    ],
)
def test_torchserves_commands_work(server, cells, vga_photos, route, flags):
    flags = [flag.format(vga_photos[0]) for flag in flags]
    answer = json.loads(run("curl", f"{server.url}/predictions/{route}", *flags).stdout)
    wanted = [d for d in own(server, cells) if d["score"] >= 0.5]
    assert 0 < len(wanted) < len(own(server, cells))
    # Its clients take the first key for the label.
    assert [list(found.items()) for found in answer] == [
        [(d["label"], d["box"]), ("score", d["score"])] for d in wanted
    ]


def test_ping_says_whether_requests_are_taken(server, tmp_path):
    assert server.http("GET", "/ping").json() == {"status": "Healthy"}
    with serve("--repository", tmp_path, "--drain-delay", 60) as leaving:
        leaving.process.terminate()
        wait_until(lambda: leaving.http("GET", "/ping").status == 503)
        assert leaving.http("GET", "/ping").json() == {"status": "Unhealthy"}
        leaving.process.kill()
        leaving.process.wait()


@pytest.mark.parametrize(("name", "threshold"), [("quick", None), ("owner/quick", 0.2)])
def test_hugging_faces_client_gets_the_boxes(server, cells, vga_photos, name, threshold):
    client = InferenceClient(f"{server.url}/models/{name}", token="unused")
    wanted = in_whole_pixels(own(server, cells, threshold=threshold or 0.5))
    for image in cells, vga_photos[0]:
        found = client.object_detection(image, threshold=threshold)
        boxes = [[d.box.xmin, d.box.ymin, d.box.xmax, d.box.ymax] for d in found]
        assert [(d.label, d.score, box) for d, box in zip(found, boxes, strict=True)] == wanted


def test_hugging_faces_client_raises_our_messages(server, cells):
    client = InferenceClient(f"{server.url}/models/quick", token="unused")
    with pytest.raises(BadRequestError, match="threshold: expected a number"):
        client.object_detection(cells, threshold=2)
    with pytest.raises(HfHubHTTPError, match="no model is named 'absent'"):
        client.object_detection(cells, model=f"{server.url}/models/absent")
    assert client.object_detection(cells.ljust(LIMIT, b"\0"), threshold=0.5)
    with pytest.raises(HfHubHTTPError, match="--max-image-bytes"):
        client.object_detection(cells.ljust(LIMIT + 1, b"\0"), threshold=0.5)


def test_json_may_have_a_data_url_our_options_and_no_content_type(server, cells):
    inputs = "data:image/jpeg;base64," + base64.b64encode(cells).decode()
    parameters = {"threshold": 0, "labels": ["plate, let", 1], "max_detections": 9, "tile": None}
    body = json.dumps({"inputs": inputs, "parameters": parameters, "options": {}})
    found = server.http("POST", "/models/quick", body).json()
    wanted = own(server, cells, threshold=0, labels=[3, 1], max_detections=9)
    assert [(d["label"], d["score"], [*d["box"].values()]) for d in found] == in_whole_pixels(
        wanted
    )


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{", 400, "not valid JSON"),
        ("[]", 400, "not a JSON object"),
        ('{"inputs": ["AA=="]}', 400, "one image"),
        ('{"inputs": "file:///photo.jpg"}', 400, "opens no URL"),
        ('{"inputs": "AA==", "parameters": 1}', 400, "an object"),
        ('{"inputs": "AA==", "parameters": {"treshold": 1}}', 400, "'treshold'"),
        (json.dumps({"inputs": "AA==", "parameters": {"labels": ["a" * 17_000]}}), 400, "KiB"),
        (json.dumps({"inputs": [0] * 20_000}), 413, "values"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_json_is_refused(server, body, status, words):
    reply = server.http("POST", "/models/quick", body, {"Content-Type": "application/json"})
    assert (reply.status, words in reply.json()["error"]) == (status, True), reply.body


def test_deepstacks_errors_have_its_shape(server, cells):
    url = f"{server.url}/v1/vision/detection"
    for reply, status, words in [
        (deepstack(server, b"no image"), 400, "JPEG"),
        (deepstack(server, cells, min_confidence=40), 400, "min_confidence"),
        (deepstack(server, cells, "custom/absent"), 404, "'quick'"),
        (deepstack(server, cells, "face"), 404, "no route"),
        (deepstack(server, bytes(2 * LIMIT)), 413, "--max-image-bytes"),
        (requests.post(url, cells), 400, "-F image=@"),
        (requests.get(url), 405, "POST"),
    ]:
        answer = reply.json()
        assert words in answer.pop("error")
        assert (reply.status_code, answer) == (status, {"success": False, "code": status})


def test_torchserves_errors_have_its_shape(server, cells):
    # One connection, on which a route's shape must not outlast its request.
    with requests.Session() as session:
        for route, body, status, kind, words in [
            ("absent", cells, 404, "ModelNotFoundException", "'quick'"),
            ("quick/2.0", cells, 404, "ModelNotFoundException", "version 1"),
            ("quick", bytes(LIMIT + 1), 413, "BadRequestException", "--max-image-bytes"),
            ("quick", b"no image", 400, "BadRequestException", "JPEG"),
        ]:
            reply = session.post(f"{server.url}/predictions/{route}", body)
            answer = reply.json()
            assert words in answer.pop("message")
            assert (reply.status_code, answer) == (status, {"code": status, "type": kind})
        assert list(session.post(f"{server.url}/models/quick", b"").json()) == ["error"]


@pytest.mark.parametrize(
    "route",
    [
        "/v1/vision/detection",
        "/v1/vision/custom/{model}",
        "/predictions/{model}",
        "/models/{model}",
    ],
)
def test_each_is_counted_and_logged(server, cells, route):
    url = server.url + route.format(model="quick")
    for image, status in (cells, "ok"), (b"", "invalid_argument"):
        before = server.metric("boxcar_requests_total", model="quick", status=status)
        request_id = requests.post(url, files={"image": image}).headers["X-Request-Id"]
        assert server.metric("boxcar_requests_total", model="quick", status=status) == before + 1
        wait_until(lambda logged=request_id: logged in server.log())
        (line,) = [r for r in server.records("request") if r["request_id"] == request_id]
        assert (line["method"], line["model"], line["status"]) == (f"POST {route}", "quick", status)
