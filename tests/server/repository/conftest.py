"""Stand-ins on loopback for the hub, its storage host and torchvision's download site."""

import hashlib
import json
import os
import threading
import time
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

Request = namedtuple("Request", "method path range token")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        headers = self.headers
        request = Request(self.command, self.path, headers["Range"], headers["Authorization"])
        self.server.requests.append(request)
        with suppress(ConnectionError):
            if time.time() < self.server.limited_until:
                return self.start(429, self.server.limit_headers)
            self.server.answer(self)

    do_HEAD = do_GET

    def start(self, status, headers=(), length=0):
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        """Keeps the tests' output clear."""


class Site(ThreadingHTTPServer):
    """Serves `files` by path. Each download takes the next of `faults`, while there are any."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.faults = {}, [], []
        self.limited_until, self.limit_headers = 0, {}  # Until then, every answer is a 429.
        self.proceed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.proceed.set()
        self.shutdown()
        self.server_close()

    def downloads(self):
        return [request for request in self.requests if request.method == "GET"]

    def answer(self, handler):
        if handler.path in self.files:
            self.send_file(handler, self.files[handler.path])
        else:
            handler.start(404)

    def send_file(self, handler, data, headers=()):
        if handler.command == "HEAD":
            return handler.start(200, headers, len(data))
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            return handler.start(fault)
        if fault == "corrupt":
            data = data[:-1] + bytes([data[-1] ^ 1])
        asked = None if fault == "no ranges" else handler.headers["Range"]
        first = int(asked.removeprefix("bytes=").rstrip("-")) if asked else 0
        if first >= len(data):
            return handler.start(416)
        if asked:
            span = f"bytes {first}-{len(data) - 1}/{len(data)}"
            headers = dict(headers) | {"Content-Range": span}
        handler.start(206 if asked else 200, headers, len(data) - first)

        middle = (first + len(data)) // 2
        handler.wfile.write(data[first:middle])
        if fault == "drop":
            handler.close_connection = True
            return
        if fault == "stall":
            self.proceed.wait(30)
        step = (len(data) - middle) // 5 + 1
        for at in range(middle, len(data), step):
            time.sleep(0.12 if fault == "slow" else 0)
            handler.wfile.write(data[at : at + step])


class Hub(Site):
    """One repository. As on the real hub, all but JSON and YAML is redirected to `storage`."""

    repository = "acme/tiny"
    model = f"hf:{repository}"

    def __init__(self, storage):
        self.storage, self.commits, self.refs = storage, {}, {}
        self.refusal = None  # A status and an X-Error-Code, for every request.
        self.silent = False
        self.expired_token = None
        super().__init__()

    def publish(self, files, revision="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = {
            name: data if isinstance(data, bytes) else json.dumps(data).encode()
            for name, data in files.items()
        }
        self.refs[revision] = commit
        return commit

    def answer(self, handler):
        if self.silent:
            return self.proceed.wait(30)
        if self.refusal:
            return handler.start(self.refusal[0], {"X-Error-Code": self.refusal[1]})
        if handler.headers["Authorization"] == f"Bearer {self.expired_token}":
            return handler.start(401)
        repository, _, rest = handler.path[1:].partition("/resolve/")
        if repository == "acme/former-name":
            return handler.start(307, {"Location": f"/{self.repository}/resolve/{rest}"})
        if repository != self.repository:
            return handler.start(401, {"X-Error-Code": "RepoNotFound"})
        revision, name = map(unquote, rest.split("/", 1))
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return handler.start(404, {"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": commit}
        data = self.commits[commit].get(name)
        if data is None:
            return handler.start(404, headers | {"X-Error-Code": "EntryNotFound"})
        if name.endswith((".json", ".yaml")):
            etag = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            return self.send_file(handler, data, headers | {"ETag": f'"{etag}"'})
        etag = hashlib.sha256(data).hexdigest()
        path = f"/{etag}?signature=secret"
        self.storage.files[path] = data
        headers |= {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(data)}
        handler.start(302, headers | {"Location": self.storage.url + path})


@pytest.fixture
def storage():
    site = Site()
    yield site
    site.stop()


@pytest.fixture
def hub(storage):
    site = Hub(storage)
    yield site
    site.stop()


@pytest.fixture
def env(hub, storage, tmp_path):
    """Variables for a user with an empty home, whose downloads all come from the stand-ins."""
    prefixes = ("HF_", "HUGGING", "TRANSFORMERS_", "TORCH_", "XDG_")
    inherited = [key for key in os.environ if key.startswith(prefixes) or "proxy" in key.lower()]
    return dict.fromkeys(inherited) | {
        "HOME": tmp_path,
        "HF_ENDPOINT": hub.url,
        "BOXCAR_TORCHVISION_MIRROR": storage.url,
    }
