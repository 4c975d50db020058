import json
import queue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support.command import boxcar
from support.server import failure, pb, serve, wait_until
from support.triton import PROTOCOLS, Triton
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

USER, ADMIN, WRONG = "user-0123456789abcdef", "admin-0123456789abcdef", "wrong-0123456789abcdef"
OPEN_ROUTES = {
    "/",
    "/openapi.json",
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/ping",
}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(served_models, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    text = f"# As Notepad saves it.\n\n{USER}\n  {ADMIN}\tchange-models name=deploy # ours\n"
    keys.write_text(text, "utf-8-sig", newline="\r\n")
    changes = ["--repository", tmp_path_factory.mktemp("empty"), "--allow-model-changes"]
    with serve(
        served_models / "quick", "--api-keys", keys, "--log-format", "json", *changes
    ) as running:
        yield running
        running.stop()
        assert "0123456789abcdef" not in running.log()


def test_every_route_and_method_but_health_needs_a_key(guarded):
    for path, item in guarded.http("GET", "/openapi.json").json()["paths"].items():
        for method in item.keys() & {"get", "post", "put"}:
            for headers in {}, bearer(WRONG):
                reply = guarded.http(method.upper(), path, None, headers)
                assert reply.status == (200 if path in OPEN_ROUTES else 401), path
                assert reply.headers["WWW-Authenticate"] == (
                    None if path in OPEN_ROUTES else "Bearer"
                )

    for service in [
        *service_pb2.DESCRIPTOR.services_by_name.values(),
        *pb.DESCRIPTOR.services_by_name.values(),
    ]:
        for method in service.methods:
            call = guarded.channel.unary_unary(f"/{service.full_name}/{method.name}")
            if method.name in ("ServerLive", "ServerReady"):
                assert call(b"")
            else:
                assert failure(call, b"")[0] == grpc.StatusCode.UNAUTHENTICATED, method.name
    assert (
        health_pb2_grpc.HealthStub(guarded.channel).Check(health_pb2.HealthCheckRequest()).status
        == 1
    )


@pytest.mark.parametrize(
    "headers", [bearer(USER), {"authorization": f"bearer  {USER}"}, {"x-api-key": USER}]
)
def test_a_key_opens_both_ports_and_the_log_has_its_name(guarded, cells, headers):
    assert guarded.stub.Detect(
        pb.DetectRequest(image=cells), metadata=[*headers.items()]
    ).detections
    answer = guarded.http("POST", "/v1/models/quick/detect", cells, headers).json()
    line = wait_until(
        lambda: [r for r in guarded.records("request") if r["request_id"] == answer["request_id"]]
    )
    assert line[0]["key_name"] == "line 3"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_changing_models_is_a_right_of_its_own(guarded, protocol):
    triton = Triton(guarded, protocol)
    for change in triton.load_model, triton.unload_model:
        with pytest.raises(InferenceServerException, match="may not change models"):
            change("absent", headers=bearer(USER))
        with pytest.raises(InferenceServerException, match="has no model 'absent'"):
            change("absent", headers=bearer(ADMIN))
    assert wait_until(lambda: guarded.records("load"))[0]["key_name"] == "deploy"


def test_the_command_takes_a_key_from_a_variable_or_a_file(guarded, vga_photos, tmp_path):
    detect = ["detect", "--server", guarded.address, vga_photos[0]]
    assert "needs an API key; set BOXCAR_API_KEY" in boxcar(*detect, status=1).stderr
    assert WRONG not in boxcar(*detect, env={"BOXCAR_API_KEY": WRONG}, status=1).stderr
    assert json.loads(boxcar(*detect, env={"BOXCAR_API_KEY": USER}).stdout)["detections"]
    (tmp_path / "key").write_text(f"{USER}\r\n", "utf-8-sig")
    assert json.loads(boxcar(*detect, "--api-key-file", tmp_path / "key").stdout)["detections"]


def test_a_key_that_leaves_the_file_stops_working_even_in_an_open_stream(
    served_models, cells, tmp_path
):
    keys = tmp_path / "keys.txt"
    keys.write_text(USER)
    with serve(served_models / "quick", "--api-keys", keys) as server:
        frames = queue.Queue()
        stream = server.stub.DetectStream(iter(frames.get, None), metadata=[*bearer(USER).items()])
        keys.write_text(f"short\n{USER}")
        server.wait_for_log("Left out the malformed lines.*line 1")
        frames.put(pb.DetectRequest(image=cells))
        assert next(stream).detections

        keys.write_text(ADMIN)
        wait_until(lambda: server.http("GET", "/metrics", None, bearer(ADMIN)).status == 200)
        frames.put(pb.DetectRequest(image=cells))
        assert failure(next, stream)[0] == grpc.StatusCode.UNAUTHENTICATED
        frames.put(None)


def test_a_removed_key_stops_working_whatever_else_is_wrong_with_the_file(tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_text(f"{USER}\n{ADMIN}\n")
    with serve("--repository", tmp_path, "--api-keys", keys) as server:

        def statuses():
            return [server.http("GET", "/v2", None, bearer(key)).status for key in (USER, ADMIN)]

        assert statuses() == [200, 200]
        keys.write_text(f"short\n{ADMIN}\n")
        wait_until(lambda: statuses() == [401, 200])
        keys.unlink()
        wait_until(lambda: statuses() == [401, 401])
        keys.write_text(f"{USER}\n{ADMIN} misspelt\n")
        wait_until(lambda: statuses() == [200, 401])


@pytest.mark.parametrize("flag", ["--api-keys", "--tls-cert", "--tls-key", "--tls-client-ca"])
def test_an_empty_setting_stops_the_start(flag, tmp_path):
    command = ["serve", "--repository", tmp_path, "--grpc-port", 0, "--http-port", 0]
    variable = "BOXCAR" + flag[1:].upper().replace("-", "_")
    assert f"{flag}: it is empty" in boxcar(*command, flag, "", status=2, timeout=60).stderr
    assert flag in boxcar(*command, f"{flag}=", status=2, timeout=60).stderr
    refused = boxcar(*command, env={variable: ""}, status=2, timeout=60)
    assert f"{variable}: it is empty" in refused.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# none\n", "has no keys"),
        ("secret\n", "line 1 does not start with a key"),
        (f"{USER}\nsecret-secret-secret secret\n", "line 2: after the key"),
        ("secret-secret-secret\nsecret-secret-secret\n", "earlier line"),
    ],
)
def test_a_wrong_file_stops_the_start_and_is_not_quoted(
    served_models, tmp_path_factory, text, words
):
    keys = tmp_path_factory.mktemp("wrong") / "keys.txt"
    keys.write_text(text)
    message = boxcar("serve", served_models / "quick", "--api-keys", keys, status=1).stderr
    assert words in message and "secret" not in message


@pytest.mark.parametrize(
    ("host", "with_keys", "warns"),
    [("0.0.0.0", False, True), ("0.0.0.0", True, False), ("127.0.0.1", False, False)],
)
def test_an_unguarded_server_beyond_loopback_warns(tmp_path, host, with_keys, warns):
    (tmp_path / "keys.txt").write_text(USER)
    keys = ["--api-keys", tmp_path / "keys.txt"] if with_keys else []
    with serve("--repository", tmp_path, "--host", host, *keys) as server:
        assert ("warning: Listening beyond loopback" in server.log()) == warns
