"""The mix: what one user does, from ordinary calls to pulling out the plug."""

import contextlib
import random
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
from soak.client import (
    PATIENCE,
    Answer,
    Client,
    detect_request,
    detect_target,
    grpc_failure,
    read_detect,
    settle,
    tagged,
)
from soak.ledger import LATE, LEFT, PASSED_OVER
from support.server import connect, pb_grpc

USERS = 8


def _reset(connection):
    """Makes close() send a TCP reset."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _relay(near, far, most_bytes, seconds):
    """Copies both ways, until either limit is reached or either side closes."""
    end = time.monotonic() + seconds
    with contextlib.suppress(ConnectionError):
        while most_bytes > 0 and (left := end - time.monotonic()) > 0:
            for source in select.select([near, far], [], [], left)[0]:
                if not (data := source.recv(4096)):
                    return
                (far if source is near else near).sendall(data)
                most_bytes -= len(data)


class User:
    """`excuses` are the failures that any of its requests may meet."""

    def __init__(self, soak, seed, excuses=None):
        self.server, self.cases, self.ledger = soak.server, soak.cases, soak.ledger
        self.random = random.Random(seed)
        self.excuses = excuses or {}
        self.client = Client(self.server)

    def close(self):
        self.client.close()

    def moment(self):
        """From a millisecond to a third of a second, to hit every stage on any machine."""
        return 10 ** self.random.uniform(-3, -0.5)

    def ask(self, protocol, case, timeout=None):
        key = self.ledger.open(case)
        answer = protocol(self.client, key, case, self.random.randrange(10), timeout)
        self.ledger.close(key, case, answer, LATE if timeout else self.excuses)
        return answer

    def call(self, timeout=None):
        if self.random.random() < 0.2:
            protocols, case = ("grpc_infer", "http_infer"), self.random.choice(self.cases.tensors)
        else:
            protocols = ("grpc_detect", "http_detect", "grpc_infer")
            case = self.cases.image(self.random)
        self.ask(getattr(Client, self.random.choice(protocols)), case, timeout)

    def call_with_deadline(self):
        self.call(self.moment())

    def stream(self, cases=None, latest_only=False, cancel=False):
        cases = cases or [self.cases.image(self.random) for _ in range(self.random.randint(1, 12))]
        frames = {self.ledger.open(case): case for case in cases}
        priority = self.random.randrange(10)
        call = self.client.start_stream(frames, latest_only=latest_only, priority=priority)
        if cancel:
            time.sleep(self.moment())
            call.cancel()
        answers, ending = [], Answer("unanswered", "the stream ended well, without its reply")
        try:
            for reply in call:
                answers.append(read_detect(reply))
        except grpc.RpcError as error:
            ending = grpc_failure(error.code(), error.details())
        last = next(reversed(frames))
        if len(answers) > len(frames):
            self.ledger.fault("account", last, f"{len(answers)} replies to {len(frames)} frames")
        answers += [ending] * len(frames)
        for (key, case), answer in zip(frames.items(), answers, strict=False):
            excuses = LEFT if cancel else self.excuses
            if latest_only and key != last:
                excuses = excuses | PASSED_OVER
            self.ledger.close(key, case, answer, excuses)

    def live_stream(self):
        self.stream(latest_only=True)

    def cancel_stream(self):
        self.stream(cancel=True)

    def cancel_call(self):
        case = self.cases.image(self.random)
        key = self.ledger.open(case)
        call = self.client.start_detect(key, case)
        time.sleep(self.moment())
        call.cancel()
        self.ledger.close(key, case, settle(call), LEFT)

    def drop_http(self):
        """Closes or resets the connection, during the upload or after it."""
        case = self.random.choice(self.cases.good)
        key = self.ledger.open(case)
        message = (
            f"POST {detect_target(key, case)} HTTP/1.1\r\nHost: localhost\r\n"
            f"X-Request-Id: {key}\r\nContent-Length: {len(case.data)}\r\n\r\n"
        ).encode() + case.data
        with self.server.http_socket() as connection:
            connection.sendall(message[: self.random.randrange(2 * len(message))])
            time.sleep(self.moment())
            if self.random.random() < 0.5:
                _reset(connection)
        self.ledger.close(key, case, Answer("disconnected"), LEFT)

    def drop_grpc(self):
        """Cuts a relay, since closing a channel would cancel its calls politely."""
        cases = self.random.sample(self.cases.good, 3)
        keys = [self.ledger.open(case) for case in cases]
        most_bytes = self.random.randrange(2 * sum(len(case.data) for case in cases))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(PATIENCE)
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                detect = pb_grpc.DetectorStub(channel).Detect
                calls = [
                    detect.future(detect_request(key, case), PATIENCE, tagged(key))
                    for key, case in zip(keys, cases, strict=True)
                ]
                with listener.accept()[0] as near, connect(self.server.address) as far:
                    _relay(near, far, most_bytes, self.moment())
                    _reset(far)
        for key, case, call in zip(keys, cases, calls, strict=True):
            self.ledger.close(key, case, settle(call), LEFT)


# How often a user does each thing.
PATIENT = {User.call: 20, User.stream: 3, User.live_stream: 2}
EVERYTHING = PATIENT | {
    User.call_with_deadline: 5,
    User.cancel_call: 2,
    User.cancel_stream: 1,
    User.drop_http: 2,
    User.drop_grpc: 1,
}


@contextlib.contextmanager
def traffic(soak, actions, excuses=None):
    """Keeps USERS users busy. On leaving, they have finished and their connections are closed."""
    stop = Event()

    def act(seed):
        with contextlib.closing(User(soak, seed, excuses)) as user:
            while not stop.is_set() and soak.server.process.returncode is None:
                user.random.choices(list(actions), actions.values())[0](user)

    with ThreadPoolExecutor(USERS) as pool:
        users = [pool.submit(act, soak.random.random()) for _ in range(USERS)]
        try:
            yield
        finally:
            stop.set()
        for user in users:
            user.result()
