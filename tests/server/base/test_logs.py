import re
import subprocess

import grpc
import pytest
from support.paths import BOXCAR
from support.server import pb, serve, wait_until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
DETECT = "/v1/models/quick/detect"


@pytest.fixture(scope="module")
def logging_server(served_models):
    with serve(served_models / "quick", "--log-format", "json") as running:
        yield running


def line_of(server, request_id):
    (line,) = wait_until(
        lambda: [r for r in server.records("request") if r["request_id"] == request_id]
    )
    return line


def test_a_call_keeps_its_id_and_trace_from_request_to_reply_and_log(logging_server, cells):
    metadata = [("x-request-id", 'a"b\\c'), ("traceparent", f"00-{TRACE}-{PARENT}-01")]
    request = pb.DetectRequest(image=cells, id='x"}\n{"level":"error"')
    reply, call = logging_server.stub.Detect.with_call(request, metadata=metadata)
    assert reply.request_id == dict(call.trailing_metadata())["x-request-id"] == 'a"b\\c'
    expected = {
        "level": "info",
        "trace_id": TRACE,
        "parent_id": PARENT,
        "protocol": "grpc",
        "method": "Detect",
        "model": "quick",
        "version": 1,
        "id": request.id,
        "status": "ok",
        "detections": len(reply.detections),
    }
    assert expected.items() <= line_of(logging_server, reply.request_id).items()


def test_a_failure_has_an_id_too(logging_server):
    with pytest.raises(grpc.RpcError) as caught:
        logging_server.detect(b"junk")
    line = line_of(logging_server, dict(caught.value.trailing_metadata())["x-request-id"])
    assert (line["status"], line["error"]) == ("invalid_argument", caught.value.details())
    reply = logging_server.http("POST", "/v2/models/absent/infer", b"{}")
    assert line_of(logging_server, reply.headers["X-Request-Id"])["status"] == "not_found"


@pytest.mark.parametrize(
    ("traceparent", "taken"),
    [
        (f"00-{TRACE}-{PARENT}-00", True),
        (f"01-{TRACE}-{PARENT}-01-more", True),
        (f"00-{TRACE}-{PARENT}-01-more", False),
        (f"ff-{TRACE}-{PARENT}-01", False),
        (f"00-{'0' * 32}-{PARENT}-01", False),
        (f"00-{TRACE.upper()}-{PARENT}-01", False),
    ],
)
def test_malformed_headers_count_as_missing(logging_server, traceparent, taken):
    reply = logging_server.http(
        "POST", DETECT, b"", {"traceparent": traceparent, "X-Request-Id": "x" * 129}
    )
    assert re.fullmatch("[0-9a-f]{32}", reply.headers["X-Request-Id"])
    assert line_of(logging_server, reply.headers["X-Request-Id"]).get("trace_id") == (
        TRACE if taken else None
    )


def test_text_logs_can_have_the_failures_alone(served_models, cells):
    with serve(served_models / "quick", "--log-requests", "failed") as server:
        server.http("POST", f"{DETECT}?id=good", cells)
        server.http("POST", f"{DETECT}?id=bad%0Aline", b"junk")
        server.wait_for_log(r'info: request .* id="bad\\nline" status="invalid_argument"')
        assert "good" not in server.log()


def test_a_log_that_nobody_reads_stops_no_request(tmp_path):
    command = [
        BOXCAR,
        "serve",
        "--repository",
        tmp_path,
        "--grpc-port=0",
        "--http-port=0",
        "--log-requests=all",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = process.stderr.readline().split()[-1]
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                stream = channel.stream_stream("/boxcar.v1.Detector/DetectStream")
                assert sum(1 for _ in stream(iter([b""] * 6000), timeout=300)) == 6000
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
