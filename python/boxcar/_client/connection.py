"""Opens a channel to the Detector service, blocking or for asyncio."""

import re
from typing import Any

from boxcar._client import messages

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
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


def check_address(address: str) -> str:
    if not address or address.startswith(("http://", "https://")):
        raise ValueError(
            f"expected the server's gRPC address, such as 'localhost:8001', got {address!r}"
        )
    return address


class Connection:
    """`api` is `grpc` or `grpc.aio`. The methods take requests that are already serialised."""

    def __init__(self, api: Any, address: str, credentials: Any) -> None:
        # An http_proxy meant for the internet cannot reach this machine's loopback.
        use_proxy = not _LOOPBACK.fullmatch(address)
        options = [*_OPTIONS.items(), ("grpc.enable_http_proxy", int(use_proxy))]
        if credentials is None:
            self.channel = api.insecure_channel(address, options)
        else:
            self.channel = api.secure_channel(address, credentials, options)

        service = f"/{messages.PACKAGE}.Detector/"
        self.detect = self.channel.unary_unary(
            service + "Detect", response_deserializer=messages.DetectResponse.FromString
        )
        self.detect_stream = self.channel.stream_stream(
            service + "DetectStream", response_deserializer=messages.DetectResponse.FromString
        )
        self.list_models = self.channel.unary_unary(
            service + "ListModels", response_deserializer=messages.ListModelsResponse.FromString
        )
