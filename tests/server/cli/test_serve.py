import queue
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from support.command import boxcar
from support.server import failure, pb, pb_grpc, serve, wait_until

ONE_AT_A_TIME = ["--threads", 1, "--max-batch-size", 1]
SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING


def test_it_is_alive_but_not_ready_during_a_download_and_stops_promptly(tmp_path, cells):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": tmp_path,
            "HF_HUB_CACHE": tmp_path,
            "HF_HUB_OFFLINE": 0,
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        with serve(env=env, ready=False) as server, hub.accept()[0] as download:
            assert b"facebook/detr-resnet-50" in download.recv(4096)

            assert server.http("GET", "/healthz").status == 200
            assert server.http("GET", "/readyz").status == 503
            assert server.metric("boxcar_build_info") == 1
            assert server.http("POST", "/v1/models/detr-resnet-50/detect", cells).status == 503
            assert failure(server.detect, cells)[0] == StatusCode.UNAVAILABLE
            listing = failure(server.stub.ListModels, pb.ListModelsRequest())
            assert listing[0] == StatusCode.UNAVAILABLE
            health = HealthStub(server.channel)
            assert health.Check(HealthCheckRequest()).status == NOT_SERVING
            watch = health.Watch(HealthCheckRequest())
            assert next(watch).status == NOT_SERVING

            assert server.stop() == 0
            assert failure(next, watch)[0] == StatusCode.UNAVAILABLE


def test_a_signal_during_a_load_abandons_it(served_models):
    models = [f"copy{i}={served_models / 'slow'}" for i in range(8)]
    with serve(*models, ready=False) as server:
        assert server.stop(signal.SIGINT) == 0
        assert "Ready" not in server.log()


def test_a_model_that_does_not_load_ends_the_server_with_the_reason(tmp_path):
    (tmp_path / "damaged.pth").write_text("not a checkpoint")
    result = boxcar("serve", tmp_path / "damaged.pth", "--grpc-port=0", "--http-port=0", status=1)
    assert "damaged.pth" in result.stderr.splitlines()[-1]


def test_flags_come_from_variables_but_not_from_kubernetes(served_models, cells):
    env = {
        "BOXCAR_MODEL": f"named={served_models / 'quick'}",
        "BOXCAR_HOST": "localhost",
        "BOXCAR_MAX_IMAGE_BYTES": "1KiB",
        "BOXCAR_MAX_QUEUE": "tcp://127.0.0.1:1",
        "BOXCAR_GRPC_PORT": "tcp://127.0.0.1:1",
    }
    with serve("--grpc-port", 0, env=env) as server:
        assert server.http("POST", "/v1/models/named/detect", cells).status == 413


def test_stopping_finishes_what_was_accepted_and_ends_streams(served_models, cells):
    flags = [*ONE_AT_A_TIME, "--drain-timeout", 600]
    with serve(served_models / "slow", *flags, ready=False) as server, ThreadPoolExecutor() as pool:
        health = HealthStub(server.channel)
        watch = health.Watch(HealthCheckRequest(), timeout=600)
        assert SERVING in (next(watch).status for _ in range(2))
        assert server.http("GET", "/readyz").status == 200

        frames = queue.Queue()
        busy = server.stub.DetectStream(iter(frames.get, None))
        silence = queue.Queue()
        idle = server.stub.DetectStream(iter(silence.get, None))
        for name in "abc":
            frames.put(pb.DetectRequest(id=name, image=cells))
        calls = server.start_detects(cells, 4)
        posted = pool.submit(server.http, "POST", "/v1/models/slow/detect", cells)
        wait_until(lambda: server.metric("boxcar_requests_total") + server.in_progress() == 8)

        with server.http_socket() as unused:
            server.process.send_signal(signal.SIGTERM)
            assert next(watch).status == NOT_SERVING
            assert server.http("GET", "/readyz").status == 503
            assert server.http("GET", "/healthz").status == 200
            assert failure(server.detect, cells)[0] == StatusCode.UNAVAILABLE

            assert all(call.result().detections for call in calls)
            assert posted.result().json()["detections"]
            answers = [next(busy) for _ in range(3)]
            assert [answer.id for answer in answers if answer.detections] == ["a", "b", "c"]
            for stream in busy, idle, watch:
                code, message = failure(next, stream)
                assert (code, "stopping" in message) == (StatusCode.UNAVAILABLE, True)
            assert server.process.wait(120) == 0
            assert unused.recv(1) == b""
        frames.put(None)
        silence.put(None)


def test_work_that_outlasts_the_drain_timeout_is_cut_off(served_models, cells):
    flags = [*ONE_AT_A_TIME, "--drain-timeout", 0.5]
    with serve(served_models / "slow", *flags) as server, ThreadPoolExecutor() as pool:
        calls = server.start_detects(cells, 100)
        wait_until(lambda: server.metric("boxcar_requests_total") + server.in_progress() == 100)
        posted = pool.submit(server.http, "POST", "/v1/models/slow/detect", cells)
        wait_until(lambda: server.metric("boxcar_requests_total") + server.in_progress() == 101)

        assert server.stop() == 0
        assert "--drain-timeout" in server.log()
        assert {call.code() for call in calls} - {StatusCode.OK} == {StatusCode.UNAVAILABLE}
        assert posted.result().status == 503


def test_a_second_interrupt_ends_it_at_once(served_models, cells):
    with serve(served_models / "slow", *ONE_AT_A_TIME, "--drain-timeout", 600) as server:
        calls = server.start_detects(cells, 100)
        wait_until(lambda: server.in_progress() > 50)
        server.process.send_signal(signal.SIGINT)
        server.wait_for_log("Stopping")
        assert server.stop(signal.SIGINT) == -signal.SIGINT
        assert StatusCode.UNAVAILABLE in {call.code() for call in calls}


@pytest.mark.parametrize("flag", ["--grpc-port=65536", "--http-timeout=0", "--drain-timeout=soon"])
def test_a_wrong_flag_is_a_usage_error_that_names_it(flag, tmp_path):
    assert flag.split("=")[0] in boxcar("serve", tmp_path, flag, status=2).stderr


@pytest.mark.parametrize("seed", range(3))
def test_it_stops_cleanly_among_clients_that_come_and_go(served_models, cells, seed):
    frames = [pb.DetectRequest(image=image) for image in (cells, cells[:2000], b"")]
    rounds = []

    def client(rng):
        while server.process.poll() is None and len(rounds) < 2000:
            with server.new_channel() as channel:
                stub = pb_grpc.DetectorStub(channel)
                calls = [
                    stub.DetectStream(iter(rng.choices(frames, k=12))),
                    stub.Detect.future(rng.choice(frames), timeout=rng.random()),
                    HealthStub(channel).Watch(HealthCheckRequest()),
                ]
                time.sleep(rng.random() / 10)
                rng.choice(calls).cancel()
            rounds.append(None)

    flags = ["--set=min_size=96", "--drain-timeout", 100]
    with ThreadPoolExecutor(4) as pool, serve(served_models / "quick", *flags) as server:
        clients = [pool.submit(client, random.Random(f"{seed} {i}")) for i in range(4)]
        wait_until(lambda: len(rounds) > 40 and server.metric("boxcar_requests_total") > 40)
        assert server.stop() == 0
        assert "cut off" not in server.log()
        for finished in clients:
            finished.result()
