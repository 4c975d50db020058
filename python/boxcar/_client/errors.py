"""What a request fails with."""

from typing import Any

import grpc

from boxcar._client.tls import hint_for

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class RequestError(Exception):
    """The server refused a request, or could not be reached.

    `code` is the `grpc.StatusCode`, and `message` the server's account of the cause and the cure.
    `request_id` is what the server's log knows the call by, or None if the server did not say.
    """

    def __init__(self, code: grpc.StatusCode, message: str, request_id: str | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.request_id = request_id

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def trailers_of(call: grpc.RpcError) -> dict[str, Any]:
    return dict(tuple(call.trailing_metadata() or ()))


def error_of_call(call: grpc.RpcError, secure: bool) -> RequestError:
    message = call.details() or "the server gave no reason"
    if call.code() == grpc.StatusCode.UNAVAILABLE and (hint := hint_for(message, secure)):
        message = f"{message.rstrip('. ')}. {hint}"
    return RequestError(call.code(), message, trailers_of(call).get("x-request-id"))


def error_of_reply(reply: Any) -> RequestError:
    code = _CODES.get(reply.error_code, grpc.StatusCode.UNKNOWN)
    return RequestError(code, reply.error, reply.request_id or None)
