"""Several real servers: behind deploy/haproxy.cfg, and behind one name as in Kubernetes."""

import contextlib
import json
import signal
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import boxcar
import dnslib
import grpc
import pytest
from dnslib.server import DNSLogger, DNSServer
from support.command import boxcar as command
from support.paths import ROOT, program
from support.server import background, free_ports, pb, pb_grpc, serve, wait_until

MOST_REQUESTS = 20_000


def answered(server):
    return server.metric("boxcar_requests_total", status="ok")


def wait_for_traffic(server):
    before = answered(server)
    wait_until(lambda: answered(server) >= before + 5)


@contextlib.contextmanager
def load(*clients):
    """Each client is a generator of counts of boxes. None may fail, or find another count."""
    done = threading.Event()

    def drive(client):
        counts = []
        with contextlib.closing(client):
            while not done.is_set() and len(counts) < MOST_REQUESTS:
                counts.append(next(client))
        return counts

    with ThreadPoolExecutor(len(clients)) as pool:
        runs = [pool.submit(drive, client) for client in clients]
        try:
            yield
        finally:
            done.set()
            counts = [run.result() for run in runs]
    assert all(counts)
    (count,) = {count for client in counts for count in client}
    assert count > 0


def plain_grpc(address, photo):
    with grpc.insecure_channel(address, [("grpc.enable_retries", 0)]) as channel:
        stub = pb_grpc.DetectorStub(channel)
        while True:
            yield len(stub.Detect(pb.DetectRequest(image=photo), timeout=120).detections)


def plain_http(address, photo):
    while True:
        with urllib.request.urlopen(f"http://{address}/v1/models/cells/detect", photo) as reply:
            yield len(json.load(reply)["detections"])


def our_calls(address, photo, **options):
    with boxcar.Client(address, timeout=120, **options) as client:
        while True:
            yield len(client.detect(photo).boxes)


def our_stream(address, photo, **options):
    with boxcar.Client(address, timeout=120, **options) as client:
        results = client.stream(photo for _ in range(MOST_REQUESTS))
        for index, found in enumerate(results):
            assert found.index == index
            yield len(found.boxes)


class Cluster:
    """Three replicas, and HAProxy at `grpc` and `http`."""

    def __init__(self, model, stack):
        self._model, self._stack = model, stack
        names = ["FRONT_HTTP", "FRONT_GRPC"]
        names += [f"{protocol}_{n}" for n in (1, 2, 3) for protocol in ("HTTP", "GRPC")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        addresses = {name: f"127.0.0.1:{port}" for name, port in self._ports.items()}
        self.http, self.grpc = addresses["FRONT_HTTP"], addresses["FRONT_GRPC"]
        self.replicas = {n: self.start(n) for n in (1, 2, 3)}
        proxy = [program("haproxy"), "-db", "-f", ROOT / "deploy/haproxy.cfg"]
        stack.enter_context(background(*proxy, env=addresses))
        env = {"BOXCAR_HTTP_PORT": self._ports["FRONT_HTTP"]}
        wait_until(lambda: command("health", env=env, status=None).returncode == 0)

    def start(self, n):
        ports = ["--http-port", self._ports[f"HTTP_{n}"], "--grpc-port", self._ports[f"GRPC_{n}"]]
        flags = ["--threads", 1, "--drain-delay", 3]
        return self._stack.enter_context(serve(self._model, *ports, *flags))


@pytest.fixture(scope="module")
def cluster(small_model):
    with contextlib.ExitStack() as stack:
        made = Cluster(small_model, stack)
        yield made
        for replica in made.replicas.values():
            replica.stop(signal.SIGKILL)


def test_a_rolling_restart_fails_no_request_even_without_retries(cluster, photo):
    clients = [plain_grpc(cluster.grpc, photo) for _ in range(3)]
    clients += [plain_http(cluster.http, photo) for _ in range(3)]
    with load(*clients, our_stream(cluster.grpc, photo)):
        for n in 1, 2, 3:
            wait_for_traffic(cluster.replicas[n])
            assert cluster.replicas[n].stop() == 0
            cluster.replicas[n] = cluster.start(n)
            wait_for_traffic(cluster.replicas[n])


def test_our_client_finishes_every_request_when_a_replica_is_killed(cluster, photo):
    clients = [kind(cluster.grpc, photo) for kind in (our_calls, our_stream) for _ in range(3)]
    with load(*clients):
        victim = max(cluster.replicas.values(), key=lambda replica: replica.in_progress())
        wait_for_traffic(victim)
        wait_until(lambda: victim.in_progress() > 1)
        victim.stop(signal.SIGKILL)
        for replica in cluster.replicas.values():
            if replica is not victim:
                wait_for_traffic(replica)


class HeadlessService:
    """A DNS server that answers every name with `hosts`."""

    def __init__(self):
        self.hosts = []

    def resolve(self, request, _handler):
        reply = request.reply()
        for host in self.hosts if request.q.qtype == dnslib.QTYPE.A else []:
            reply.add_answer(dnslib.RR(request.q.qname, rdata=dnslib.A(host), ttl=0))
        return reply


def test_calls_spread_over_a_names_replicas_and_follow_their_changes(small_model, photo):
    (port,) = free_ports(1)
    service = HeadlessService()
    dns = DNSServer(service, "127.0.0.1", 0, logger=DNSLogger(logf=lambda _: None))
    address = f"dns://127.0.0.1:{dns.server.server_address[1]}/boxcar-headless.test:{port}"

    with contextlib.ExitStack() as stack:
        dns.start_thread()
        stack.callback(dns.server.server_close)
        stack.callback(dns.stop)

        def add_replica(host, *more):
            flags = ["--host", host, "--grpc-port", port, "--max-connection-age", 1, "--threads", 1]
            replica = stack.enter_context(serve(small_model, *flags, *more))
            service.hosts.append(host)
            return replica

        first = [add_replica("127.0.0.2", "--drain-delay", 8), add_replica("127.0.0.3")]
        with load(our_calls(address, photo, retries=0)):
            for replica in first:
                wait_for_traffic(replica)
            wait_for_traffic(add_replica("127.0.0.4"))
            service.hosts.remove("127.0.0.2")
            assert first[0].stop() == 0


def test_a_stream_outlives_its_connections_age(small_model, photo):
    with serve(small_model, "--max-connection-age", "100ms", "--log-format", "json") as server:
        with load(our_stream(server.address, photo, retries=0)):
            time.sleep(1)
            wait_for_traffic(server)
        assert len({line["request_id"] for line in server.records("request")}) == 1


def test_the_detect_command_spreads_its_images_too(small_model, vga_photos):
    with serve(small_model) as one, serve(small_model) as other:
        both = f"ipv4:{one.address},{other.address}"
        command("detect", "--server", both, *vga_photos[:20])
        assert answered(one) > 0 < answered(other)


def test_the_detect_command_sends_a_large_image_again(tmp_path):
    (tmp_path / "large.jpg").write_bytes(bytes(1 << 20))
    sizes = []

    class Stopping(pb_grpc.DetectorServicer):
        def ListModels(self, request, context):
            return pb.ListModelsResponse(models=[{"name": "cells"}])

        def Detect(self, request, context):
            sizes.append(len(request.image))
            if len(sizes) == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "the server is stopping")
            return pb.DetectResponse(width=1, height=1)

    server = grpc.server(ThreadPoolExecutor(1))
    pb_grpc.add_DetectorServicer_to_server(Stopping(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        command("detect", "--server", f"127.0.0.1:{port}", tmp_path / "large.jpg")
    finally:
        server.stop(None)
    assert sizes == [1 << 20] * 2
