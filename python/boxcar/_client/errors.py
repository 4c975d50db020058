"""What a request fails with."""

from typing import Any

import grpc

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class RequestError(Exception):
    """The server refused a request, or could not be reached.

    `code` is the `grpc.StatusCode`, and `message` the server's account of the cause and the cure.
    """

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def error_of_call(call: grpc.RpcError) -> RequestError:
    return RequestError(call.code(), call.details() or "the server gave no reason")


def error_of_reply(reply: Any) -> RequestError:
    return RequestError(_CODES.get(reply.error_code, grpc.StatusCode.UNKNOWN), reply.error)
