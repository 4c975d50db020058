import base64
import json
import re

import pytest
from openapi_schema_validator import OAS30Validator
from openapi_spec_validator import validate
from support.paths import ROOT
from urllib3 import encode_multipart_formdata


@pytest.fixture(scope="module")
def document(server):
    return server.http("GET", "/openapi.json").json()


def test_it_is_valid(document):
    validate(document)


def test_each_operation_answers_as_it_says(server, document, cells):
    image = {
        "name": "image",
        "datatype": "BYTES",
        "shape": [1],
        "data": [base64.b64encode(cells).decode()],
    }
    form, form_type = encode_multipart_formdata({"image": ("cells.jpg", cells)})

    def request_for(operation):
        types = operation.get("requestBody", {}).get("content", {})
        if "multipart/form-data" in types:
            return form, {"Content-Type": form_type}
        if "InferRequest" in str(types):
            return (json.dumps({"inputs": [image]}),)
        return (cells if "application/octet-stream" in types else None,)

    # This server has no camera, so test_events.py checks the events.
    refused = {"load": 403, "unload": 403, "register": 415, "events": 404}
    for path, item in document["paths"].items():
        target = path.format(model="quick", version=1, region="region", camera="door", owner="us")
        last = path.rpartition("/")[2]
        for method in "get", "post", "put":
            reply = server.http(method.upper(), target, *request_for(item.get(method, {})))
            wanted = refused.get(last, 200) if method in item else 405
            assert reply.status == wanted, (method, path)
            if reply.status == 200:
                described = item[method]["responses"]["200"]
            else:
                responses = (item.get("post") or item["get"])["responses"]
                error = responses.get("default", {}).get("$ref", "error").rpartition("/")[2]
                described = document["components"]["responses"][error]
            kind = reply.headers.get_content_type()
            schema = described["content"][kind]["schema"] | {"components": document["components"]}
            OAS30Validator(schema).validate(reply.json() if "json" in kind else reply.body.decode())


def test_it_has_every_route_that_the_source_spells_out(document):
    source = "".join(path.read_text() for path in (ROOT / "server/http").glob("*_routes.cpp"))
    page = {"/page.css", "/page.js", "/calls.js", "/details.js", "/boxes.js", "/cameras.js"}
    pieces = set(re.findall(r'"(/[\w/{}.]*)"', source)) - page
    assert len(pieces) > 25
    assert [piece for piece in pieces if not any(piece in path for path in document["paths"])] == []
