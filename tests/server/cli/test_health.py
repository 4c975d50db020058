import signal

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from support.certificates import Authority
from support.command import boxcar
from support.server import serve


def port_of(server):
    return {"BOXCAR_HTTP_PORT": server.http_address.split(":")[1]}


def test_in_its_drain_delay_a_server_is_not_ready_but_goes_on_serving(served_models, cells):
    with serve(served_models / "quick", "--drain-delay", 600) as server:
        env = port_of(server) | {"BOXCAR_HOST": "0.0.0.0", "http_proxy": "http://127.0.0.1:1"}
        assert boxcar("health", env=env).stdout == "ready\n"
        assert server.http("GET", "/healthz").headers["Connection"] == "keep-alive"
        watch = HealthStub(server.channel).Watch(HealthCheckRequest(), timeout=600)
        assert next(watch).status == HealthCheckResponse.SERVING

        server.process.send_signal(signal.SIGTERM)
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        assert "503" in boxcar("health", env=env, status=1).stderr
        assert boxcar("health", "--live", env=env).stdout == "live\n"
        assert server.detect(cells).detections
        reply = server.http("POST", "/v1/models/quick/detect", cells)
        assert (reply.status, reply.headers["Connection"]) == (200, "close")

        server.stop(signal.SIGKILL)
        assert "--http-port" in boxcar("health", "--live", env=env, status=1).stderr


def test_it_follows_the_servers_variables_for_tls(served_models, tmp_path):
    authority = Authority(tmp_path)
    env = dict(zip(["BOXCAR_TLS_CERT", "BOXCAR_TLS_KEY"], authority.issue("server"), strict=True))
    with serve(served_models / "quick", env=env) as server:
        boxcar("health", env=env | port_of(server))
        assert "speaks TLS" in boxcar("health", env=port_of(server), status=1).stderr
    with serve(served_models / "quick", "--tls-client-ca", authority.ca, env=env) as server:
        env |= port_of(server)
        assert "--client-cert" in boxcar("health", env=env, status=1).stderr
        cert, key = authority.issue("client")
        boxcar("health", "--client-cert", cert, "--client-key", key, env=env)
