"""Ten times the server's capacity, in rounds that alternate with rounds at its peak rate."""

import contextlib
import gc
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from soak.client import PATIENCE, detect_request, read_detect, settle, tagged
from soak.ledger import OVERLOADED
from soak.mix import at_rest
from support.server import pb

FACTOR = 10
# Two full batches for each of the two workers.
PEAK_CALLS = 16
# The deadline, as the time that this many images take, so that it suits any machine.
DEADLINE_IMAGES = 20


@dataclass
class Rate:
    count: int = 0
    seconds: float = 0

    def add(self, count, seconds):
        self.count += count
        self.seconds += seconds

    @property
    def per_second(self):
        return self.count / self.seconds


@dataclass
class Overload:
    peak: Rate = field(default_factory=Rate)
    offered: Rate = field(default_factory=Rate)
    timely: Rate = field(default_factory=Rate)
    refusals: list = field(default_factory=list)  # Seconds to each outcome but a timely answer.
    health: list = field(default_factory=list)  # Seconds to each check's answer.
    unhealthy: list = field(default_factory=list)


class _Generator:
    """Shares the server's cores, so it leaves parsing and checking until a round is over."""

    def __init__(self, soak, channel):
        self._soak = soak
        self._detect = channel.unary_unary("/boxcar.v1.Detector/Detect")
        self._requests = [(c, detect_request("", c).SerializeToString()) for c in soak.cases.slow]
        self._ended = queue.SimpleQueue()

    def _send(self, timeout):
        case, request = self._soak.random.choice(self._requests)
        key, sent = self._soak.ledger.open(case), time.monotonic()
        call = self._detect.future(request, timeout, tagged(key))
        call.add_done_callback(lambda _: self._ended.put((key, case, call, sent, time.monotonic())))

    def _record(self, ended, excuses=None):
        """Returns whether each call was answered, and how long it took."""

        def read(reply):
            return read_detect(pb.DetectResponse.FromString(reply))._replace(id=None)

        outcomes = []
        for key, case, call, sent, end in ended:
            answer = settle(call, read)
            self._soak.ledger.close(key, case, answer, excuses)
            outcomes.append((answer.status == "ok", end - sent))
        return outcomes

    def at_peak(self, seconds, result):
        """A closed loop with no deadlines. Returns this round's rate."""
        start, ended = time.monotonic(), []
        for _ in range(PEAK_CALLS):
            self._send(PATIENCE)
        while time.monotonic() < start + seconds:
            ended.append(self._ended.get())
            self._send(PATIENCE)
        ended += [self._ended.get() for _ in range(PEAK_CALLS)]
        took = time.monotonic() - start
        result.peak.add(len(ended), took)
        self._record(ended)
        return len(ended) / took

    def overloaded(self, seconds, peak, result):
        """An open loop: arrivals are Poisson, whatever the server does."""
        deadline, count = DEADLINE_IMAGES / peak, round(FACTOR * peak * seconds)
        arrivals = sorted(self._soak.random.uniform(0, seconds) for _ in range(count))
        start = time.monotonic()
        for arrival in arrivals:
            time.sleep(max(0, start + arrival - time.monotonic()))
            self._send(deadline)
        result.offered.add(count, time.monotonic() - start)
        ended = [self._ended.get() for _ in range(count)]
        took = time.monotonic() - start
        outcomes = self._record(ended, OVERLOADED)
        rest = [wait for answered, wait in outcomes if not answered or wait > deadline]
        result.timely.add(count - len(rest), took)
        result.refusals += rest


def _check_health(server, stop, result):
    check = health_pb2_grpc.HealthStub(server.channel).Check
    serving = health_pb2.HealthCheckResponse.SERVING
    probes = {
        "/healthz": lambda: server.http("GET", "/healthz").status == 200,
        "/readyz": lambda: server.http("GET", "/readyz").status == 200,
        "gRPC": lambda: check(health_pb2.HealthCheckRequest(), PATIENCE).status == serving,
    }
    while not stop.wait(0.25):
        for name, probe in probes.items():
            start = time.monotonic()
            try:
                if not probe():
                    result.unhealthy.append(f"{name} says that the server is not well")
            except (OSError, grpc.RpcError) as error:
                result.unhealthy.append(f"{name}: {error!r}")
            result.health.append(time.monotonic() - start)


@contextlib.contextmanager
def _health_checks(server, result):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        checks = pool.submit(_check_health, server, stop, result)
        try:
            yield
        finally:
            stop.set()
        checks.result()


def run_overload(soak, seconds):
    result = Overload()
    # Short rounds, so that both kinds meet the same changes in the machine's speed.
    each = min(10, seconds / 4)
    # A full collection over the ledger would pause the generator, and look like a slow refusal.
    gc.freeze()
    with soak.server.new_channel() as channel:
        generator = _Generator(soak, channel)
        for _ in range(round(seconds / each / 2)):
            peak = generator.at_peak(each, result)
            with _health_checks(soak.server, result):
                generator.overloaded(each, peak, result)
            at_rest(soak.server)
    return result
