import base64
import contextlib
import functools
import http.server
import json
import threading

import pytest
from support.command import boxcar
from support.server import wait_until
from support.watching import SMALL_INPUT, serve_cameras

DETECT = "/v1/models/quick/detect"
KEY = "cors-0123456789abcdef"
BEARER = {"Authorization": f"Bearer {KEY}"}
SITE = "https://app.example"
ASKS = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}

# Calls back with the status, the request's id and the body's start, or with the browser's refusal.
FETCH = """
const [url, headers, image, done] = arguments;
const options = {headers};
if (image) {
  options.method = 'POST';
  options.body = new FormData();
  options.body.append('image', new Blob([Uint8Array.from(atob(image), (c) => c.charCodeAt(0))]));
}
fetch(url, options).then(async (response) => {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  while (!text.includes('}\\n')) text += (await reader.read()).value;
  reader.cancel();
  done([response.status, response.headers.get('X-Request-Id'), text]);
}).catch((error) => done(error.name));
"""


@contextlib.contextmanager
def site(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as pages:
        threading.Thread(target=pages.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{pages.server_port}"
        pages.shutdown()


@pytest.fixture(scope="module")
def shared(served_models, cells, tmp_path_factory):
    """A server with keys. It names the site `named`, and not `stranger`."""
    keys = tmp_path_factory.mktemp("cors") / "keys.txt"
    keys.write_text(KEY)
    pages = tmp_path_factory.mktemp("pages")
    with site(pages) as named, site(pages) as stranger:
        origins = [f"--cors-origin={one}" for one in (named, "HTTPS://App.Example:443/")]
        flags = [*SMALL_INPUT, "--api-keys", keys, *origins]
        with serve_cameras(served_models / "quick", {"door": [cells]}, *flags, fps=2) as server:
            server.named, server.stranger, server.pages = named, stranger, pages
            yield server


def test_a_named_page_reads_boxes_errors_and_events_and_no_other_does(browser, shared, cells):
    def fetch(target, headers, image=b""):
        encoded = base64.b64encode(image).decode()
        return browser.execute_async_script(FETCH, shared.url + target, headers, encoded)

    browser.get(shared.named)
    status, request_id, text = fetch(DETECT, BEARER, cells)
    assert (status, request_id) == (200, json.loads(text)["request_id"])
    assert fetch(DETECT, {}, cells)[0] == 401
    assert fetch("/absent", BEARER)[0] == 404
    assert 'data: {"source":"door"' in fetch("/v1/cameras/door/events", BEARER)[2]

    browser.get(shared.stranger)
    assert fetch(DETECT, BEARER, cells) == fetch("/healthz", {}) == "TypeError"


def test_a_plain_form_needs_no_preflight_and_still_only_a_named_pages_is_taken(
    browser, shared, vga_photos
):
    action = f"{shared.url}/v1/vision/detection"
    (shared.pages / "form.html").write_text(
        f'<form method="post" enctype="multipart/form-data" action="{action}">'
        f'<input type="file" name="image" id="file"><input name="api_key" value="{KEY}">'
        '<input name="min_confidence"><button id="send">Send</button></form>'
    )

    def submit_from(origin):
        browser.get(f"{origin}/form.html")
        browser.find_element("id", "file").send_keys(str(vga_photos[0]))
        browser.find_element("id", "send").click()
        return json.loads(wait_until(lambda: browser.find_elements("tag name", "pre"))[0].text)

    assert submit_from(shared.named)["predictions"]
    assert "--cors-origin" in submit_from(shared.stranger)["error"]


def test_a_preflight_needs_no_key_and_keeps_its_connection(shared):
    with shared.http_connection() as connection:
        private = {"Access-Control-Request-Private-Network": "true"}
        connection.request("OPTIONS", DETECT, None, {"Origin": SITE} | ASKS | private)
        reply = connection.getresponse()
        assert (reply.status, reply.read(), reply.headers["Content-Length"]) == (204, b"", None)
        assert reply.headers["Access-Control-Allow-Origin"] == SITE
        assert reply.headers["Access-Control-Allow-Headers"] == "authorization"
        assert reply.headers["Access-Control-Allow-Private-Network"] == "true"
        assert not reply.will_close
        connection.request("GET", "/healthz")
        headers = connection.getresponse().headers
        assert (headers["Access-Control-Allow-Origin"], headers["Vary"]) == (None, "Origin")


@pytest.mark.parametrize(
    "origin", ["http://app.example", f"{SITE}:8443", f"{SITE}.other.example", "null", ""]
)
def test_an_origin_must_match_exactly(shared, origin):
    for method in "OPTIONS", "POST":
        reply = shared.http(method, DETECT, None, {"Origin": origin} | ASKS | BEARER)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_a_named_page_must_still_call_a_loopback_server_by_that_name(shared):
    assert shared.http("GET", "/healthz", None, {"Origin": SITE, "Host": "a.example"}).status == 403


def test_no_page_is_named_by_default(server):
    reply = server.http("OPTIONS", DETECT, None, {"Origin": SITE} | ASKS)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (403, None)


@pytest.mark.parametrize(
    "origin",
    ["*", "https://*.example", "null", "", "app.example", f"{SITE}/page", f"{SITE}:0", f"{SITE},b"],
)
def test_what_is_not_one_site_stops_the_start(origin, tmp_path):
    command = ["serve", "--repository", tmp_path, "--grpc-port=0", "--http-port=0"]
    assert "--cors-origin" in boxcar(*command, "--cors-origin", origin, status=2, timeout=60).stderr
