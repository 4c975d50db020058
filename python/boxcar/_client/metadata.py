"""What a call sends beside its requests."""

import os
import re
from typing import TypeAlias

from boxcar._client.options import Options

Metadata: TypeAlias = tuple[tuple[str, str], ...]

_WORD = re.compile(r"[!-~]+")
# The server would put a random one in place of a longer one.
_LONGEST_REQUEST_ID = 128


def key_metadata(api_key: str | None) -> Metadata:
    name = "BOXCAR_API_KEY" if api_key is None else "api_key"
    key = os.environ.get(name, "") if api_key is None else api_key
    if not isinstance(key, str):
        raise TypeError(f"api_key must be a str, got {type(key).__name__}")
    if not (key := key.strip()):  # One from a file ends in a newline.
        return ()
    if not _WORD.fullmatch(key):  # gRPC's own complaint would quote it.
        raise ValueError(f"{name} must be the key alone: ASCII characters, with no spaces")
    return (("authorization", f"Bearer {key}"),)


def trace_metadata(options: Options) -> Metadata:
    request_id, traceparent = options.get("request_id"), options.get("traceparent")
    if request_id and (len(request_id) > _LONGEST_REQUEST_ID or not _WORD.fullmatch(request_id)):
        raise ValueError(
            f"request_id must be up to {_LONGEST_REQUEST_ID} ASCII characters with no spaces, "
            f"got {request_id!r}"
        )
    if traceparent and not _WORD.fullmatch(traceparent):
        raise ValueError(f"traceparent must be a W3C Trace Context header, got {traceparent!r}")
    pairs = {"x-request-id": request_id, "traceparent": traceparent}
    return tuple((name, value) for name, value in pairs.items() if value)
