"""A gRPC server that does what a test tells it to, for the Python clients."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc

from support.server import pb, pb_grpc


def frames(count):
    return [b"%d" % number for number in range(count)]


def numbers(results):
    return [found.width for found in results]


def echo(request):
    return pb.DetectResponse(width=int(request.image))


def refusal(code):
    return pb.DetectResponse(error="not now", error_code=code.value[0])


class Scripted(pb_grpc.DetectorServicer):
    """Answers an image, which is a number, with that number as its width.

    `on_frame` and `on_detect` take the request and the context. `streams` and `calls` hold the
    numbers that arrived. A test may set `on_watch`, which yields the replies of one Watch,
    or replace `on_stream`.
    """

    def __init__(self):
        self.on_frame = self.on_detect = lambda request, context: echo(request)
        self.streams, self.calls, self.contexts = [], [], []

    def Detect(self, request, context):
        self.calls.append(int(request.image))
        return self.on_detect(request, context)

    def Watch(self, request, context):
        self.contexts.append(context)
        return self.on_watch(request, context)

    def DetectStream(self, requests, context):
        return self.on_stream(requests, context)

    def on_stream(self, requests, context):
        self.streams.append(seen := [])
        self.contexts.append(context)
        self.unread = requests
        for request in requests:
            seen.append(int(request.image))
            if (reply := self.on_frame(request, context)) is None:
                return
            yield reply


@contextlib.contextmanager
def scripted(credentials=None):
    script = Scripted()
    server = grpc.server(ThreadPoolExecutor(8))
    pb_grpc.add_DetectorServicer_to_server(script, server)
    if credentials:
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    script.address = f"127.0.0.1:{port}"
    server.start()
    try:
        yield script
    finally:
        server.stop(0).wait()
