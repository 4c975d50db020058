"""Opens a channel to the Detector service, blocking or for asyncio."""

import re
from typing import Any

import grpc

from boxcar._client import messages
from boxcar._client.errors import RequestError, error_of_call
from boxcar._client.metadata import Metadata, key_metadata
from boxcar._client.tls import Tls, credentials_of

_OPTIONS = {
    "grpc.max_send_message_length": -1,
    "grpc.max_receive_message_length": -1,
    # A server that vanishes sends nothing, and only a ping finds that out.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # gRPC's own pause between connections grows to two minutes, which would outlast our retries.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}
# A name may stand for several replicas. It is looked up again when a connection ends, and gRPC's
# own 30 s between lookups would outlast our retries too.
_REMOTE = {"grpc.lb_policy_name": "round_robin", "grpc.dns_min_time_between_resolutions_ms": 2000}
# An http_proxy meant for the internet cannot reach this machine's loopback.
_LOCAL = {"grpc.enable_http_proxy": 0}
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


class Endpoint:
    """Where a server is, and how to be let in. No dataclass, whose repr would show the key."""

    def __init__(
        self, address: str, credentials: Any, tls: Tls | bool | None, api_key: str | None
    ) -> None:
        if not address or address.startswith(("http://", "https://")):
            raise ValueError(
                f"expected the server's gRPC address, such as 'localhost:8001', got {address!r}"
            )
        if not isinstance(tls, Tls | bool | None):
            raise TypeError(f"tls must be True or a boxcar.Tls, got {type(tls).__name__}")
        if tls and credentials is not None:
            raise ValueError("give tls or credentials, and not both")
        if tls:
            credentials = credentials_of(tls if isinstance(tls, Tls) else Tls())
        self.address = address
        self.credentials = credentials
        self.metadata = key_metadata(api_key)


class Method:
    """One of the service's methods. Each call of it carries the API key."""

    def __init__(self, start: Any, endpoint: Endpoint) -> None:
        self._start = start
        self._endpoint = endpoint

    def __call__(self, *request: Any, metadata: Metadata = (), timeout: float | None = None) -> Any:
        return self._start(*request, metadata=self._endpoint.metadata + metadata, timeout=timeout)

    def error_of(self, call: grpc.RpcError) -> RequestError:
        return error_of_call(call, secure=self._endpoint.credentials is not None)


class Connection:
    """`api` is `grpc` or `grpc.aio`. The methods take requests that are already serialised."""

    def __init__(self, api: Any, endpoint: Endpoint) -> None:
        address, credentials = endpoint.address, endpoint.credentials
        options = list((_OPTIONS | (_LOCAL if _LOOPBACK.fullmatch(address) else _REMOTE)).items())
        if credentials is None:
            self.channel = api.insecure_channel(address, options)
        else:
            self.channel = api.secure_channel(address, credentials, options)

        def method(kind: Any, name: str, reply: Any) -> Method:
            path = f"/{messages.FILE.package}.Detector/{name}"
            return Method(kind(path, response_deserializer=reply.FromString), endpoint)

        unary, stream = self.channel.unary_unary, self.channel.stream_stream
        self.detect = method(unary, "Detect", messages.DetectResponse)
        self.detect_stream = method(stream, "DetectStream", messages.DetectResponse)
        self.watch = method(self.channel.unary_stream, "Watch", messages.DetectResponse)
        self.list_cameras = method(unary, "ListCameras", messages.ListCamerasResponse)
        self.list_models = method(unary, "ListModels", messages.ListModelsResponse)
