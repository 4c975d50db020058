import io
import json
import random

import pytest
import requests
from PIL import Image
from support.command import run
from support.server import serve
from support.watching import SMALL_INPUT

DETECT = "/v1/models/quick/detect"
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
FILE = 'name="image"; filename="a.jpg"'
LIMIT = 3 << 20


@pytest.fixture(scope="module")
def server(served_models):
    with serve(served_models / "quick", *SMALL_INPUT, "--max-image-bytes", LIMIT) as running:
        yield running


def part(parameters, content, headers=""):
    head = f"--b\r\nContent-Disposition: form-data; {parameters}\r\n{headers}\r\n"
    return head.encode() + content + b"\r\n"


def form(*parts):
    return b"".join(parts) + b"--b--\r\n"


def boxes(server, image, query=""):
    found = server.http("POST", f"{DETECT}?{query}", image).json()["detections"]
    assert found
    return found


def test_curl_sends_a_file_and_options(server, cells, vga_photos):
    fields = [f"-Fphoto=@{vga_photos[0]}", "-Fthreshold=0", "-Flabels=white cell,1", "-Fid=50%+"]
    url = f"{server.url}{DETECT}?max_detections=7"
    answer = json.loads(run("curl", "--noproxy", "*", *fields, url).stdout)
    wanted = boxes(server, cells, "threshold=0&labels=2,1&max_detections=7")
    assert (answer["detections"], answer["source"]) == (wanted, "50%+")
    assert wanted != boxes(server, cells)


def test_requests_sends_raw_pixels_and_a_field_outranks_the_query(server, cells):
    pixels = Image.open(io.BytesIO(cells)).tobytes()
    fields = {"pixel_format": "rgb", "width": 640, "max_detections": 2, "threshold": ""}
    with requests.Session() as session:
        session.trust_env = False
        url = f"{server.url}{DETECT}?height=480&max_detections=1"
        answer = session.post(url, data=fields, files={"file": pixels}).json()
    assert answer["detections"] == boxes(server, cells, "max_detections=2")


@pytest.mark.parametrize(
    ("content_type", "parameters", "before", "after"),
    [
        ('Multipart/Form-Data; charset=utf-8; BOUNDARY="b"', FILE, b"", b""),
        (FORM["Content-Type"], "name=x; filename=a.jpg; filename*=utf-8''a.jpg", b"", b""),
        (FORM["Content-Type"], 'filename="a\\";name=\\"b.jpg"; name="x"', b"", b""),
        (FORM["Content-Type"], 'name="x"; filename="a\\"', b"", b""),
        (FORM["Content-Type"], 'name="image"', b"A preamble.\r\n", b"An epilogue."),
    ],
    ids=["cases", "dotnet", "escaped", "browser-backslash", "preamble"],
)
def test_each_clients_spelling_is_read(server, cells, content_type, parameters, before, after):
    body = before + form(part(parameters, cells, "Content-Transfer-Encoding: binary\r\n")) + after
    reply = server.http("POST", DETECT, iter([body[:9], body[9:]]), {"Content-Type": content_type})
    assert reply.json()["detections"] == boxes(server, cells)


def test_the_limit_is_on_the_image_and_not_on_its_form(server, cells):
    def post(size):
        return server.http("POST", DETECT, form(part(FILE, cells.ljust(size, b"\0"))), FORM)

    assert post(LIMIT).json()["detections"] == boxes(server, cells)
    for size in LIMIT + 1, 2 * LIMIT:
        reply = post(size)
        assert (reply.status, "--max-image-bytes" in reply.json()["error"]) == (413, True)


IMAGE = part(FILE, b"bytes")
WRONG_FORMS = {
    "empty": (b"", 400, "cut off"),
    "no parts": (form(), 400, "no file"),
    "no file chosen": (form(part('name="image"; filename=""', b"")), 400, "no file"),
    "no @": (form(part('name="image"', b"photo.jpg")), 400, "mind the @"),
    "two files": (form(IMAGE, IMAGE), 400, "several files"),
    "no end": (IMAGE, 400, "cut off"),
    "half an end": (IMAGE + b"--b", 400, "cut off"),
    "other boundary": (form(IMAGE).replace(b"--b", b"--c"), 400, "boundary"),
    "longer boundary": (form(IMAGE.replace(b"--b", b"--bb")), 400, "after a boundary"),
    "bare line feeds": (form(IMAGE).replace(b"\r", b""), 400, "CR LF"),
    "no name": (form(part('filename="a"', b"x")), 400, "name=NAME"),
    "no headers": (form(b"--b\r\n\r\nx\r\n"), 400, "name=NAME"),
    "two names": (form(part("name=a; name=b", b"x")), 400, "twice"),
    "no value": (form(part("name; filename=b", b"x")), 400, "NAME=VALUE"),
    "open quote": (form(part('name="a', b"x")), 400, "not closed"),
    "after quote": (form(part('name="a"b', b"x")), 400, "after a closing"),
    "no colon": (form(part(FILE, b"x", "Header\r\n")), 400, "NAME: VALUE"),
    "two dispositions": (form(part(FILE, b"x", "Content-Disposition: a\r\n")), 400, "two"),
    "base64": (form(part(FILE, b"eA==", "Content-Transfer-Encoding: base64\r\n")), 415, "as they"),
    "long headers": (form(part(FILE, b"x", f"A: {'a' * 5000}\r\n")), 400, "4.0 KiB"),
    "many parts": (form(*[part("name=id", b"x")] * 64, IMAGE), 400, "64 parts"),
    "long field": (form(part("name=id", bytes(17_000)), IMAGE), 400, "16.0 KiB"),
    "unknown field": (form(part("name=treshold", b"1"), IMAGE), 400, "'treshold'"),
    "wrong field": (form(IMAGE, part("name=threshold", b"2")), 400, "threshold"),
}


@pytest.mark.parametrize(("body", "status", "words"), WRONG_FORMS.values(), ids=WRONG_FORMS)
def test_a_wrong_form_is_refused_and_counted(server, body, status, words):
    before = server.metric("boxcar_requests_total", model="quick")
    reply = server.http("POST", DETECT, body, FORM)
    assert (reply.status, words in reply.json()["error"]) == (status, True), reply.body
    assert server.metric("boxcar_requests_total", model="quick") == before + 1


def test_damaged_forms_are_the_clients_fault(server):
    sound = form(part('name="threshold"', b"0.5"), part(FILE, b"no image", "Content-Type: a/b\r\n"))
    pieces = [b"", b"\r\n", b"--b", b"--", b'"', b"\\", b";", b"=", b":", b"\0", b"\xff"]
    chance = random.Random(0)
    errors = set()
    with server.http_connection() as connection:
        for _ in range(1000):
            body = bytearray(sound)
            for _ in range(chance.randint(1, 3)):
                at = chance.randrange(len(body))
                body[at : at + chance.randint(0, 4)] = chance.choice(pieces)
            connection.request("POST", DETECT, body, FORM)
            reply = connection.getresponse()
            errors.add(json.loads(reply.read())["error"][:40])
            assert reply.status == 400, body
    assert len(errors) > 10
