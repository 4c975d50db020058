"""A model's process behind methods that act as gRPC's, so that the client's code can call it."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import grpc

from boxcar._client.errors import RequestError, error_of_reply
from boxcar._client.frames import SplitRequest
from boxcar._client.metadata import Metadata
from boxcar._local.conversation import Conversation
from boxcar._local.process import Process


class _Refusal(grpc.RpcError):  # type: ignore[misc]
    """A reply's error, with the trailer by which a server says that another try is useless."""

    def __init__(self, reply: Any, busy: bool) -> None:
        self.error = error_of_reply(reply)
        self._busy = busy

    def details(self) -> str:
        return self.error.message

    def trailing_metadata(self) -> Metadata:
        return () if self._busy else (("grpc-retry-pushback-ms", "-1"),)


def _request_id(metadata: Metadata) -> str:
    """No log names the calls, so one has an id only if its caller gave it one."""
    return dict(metadata).get("x-request-id", "")


class _Method:
    def __init__(self, process: Process) -> None:
        self._process = process

    def error_of(self, call: grpc.RpcError) -> RequestError:
        assert isinstance(call, _Refusal)
        return call.error


class _Detect(_Method):
    """Each call has a conversation to itself, so threads need no lock, and one that is interrupted
    leaves no reply behind for the next to read."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self._idle: deque[Conversation] = deque()

    def __call__(
        self, request: SplitRequest, *, metadata: Metadata = (), timeout: float | None = None
    ) -> Any:
        conversation = self._take_idle() or Conversation(self._process)
        try:
            conversation.send(request)
            reply, busy = conversation.receive()
        except BaseException:
            conversation.close()
            raise
        self._idle.append(conversation)
        reply.request_id = _request_id(metadata)
        if reply.error_code:
            raise _Refusal(reply, busy)
        return reply

    def _take_idle(self) -> Conversation | None:
        try:
            while (conversation := self._idle.pop()).pid != os.getpid():
                conversation.close()  # It is the parent's, from before a fork.
        except IndexError:
            return None
        return conversation

    def close(self) -> None:
        while conversation := self._take_idle():
            conversation.close()


class _StreamCall:
    def __init__(self, process: Process, requests: Iterator[SplitRequest], request_id: str) -> None:
        self._conversation = Conversation(process)
        self._request_id = request_id
        self._cancelled = threading.Event()
        try:
            threading.Thread(target=self._send, args=[requests], name="boxcar", daemon=True).start()
        except BaseException:  # After Ctrl-C the thread may be running, and nobody holds the call.
            self.cancel()
            raise

    def _send(self, requests: Iterator[SplitRequest]) -> None:
        try:
            for request in requests:
                self._conversation.send(request)
        except BaseException:
            self._conversation.hang_up()  # Or the caller would wait for a reply for ever.
            raise
        finally:
            self._cancelled.wait()
            self._conversation.close()

    def __next__(self) -> Any:
        reply, _ = self._conversation.receive()
        reply.request_id = self._request_id
        return reply

    def cancel(self) -> None:
        self._conversation.hang_up()
        self._cancelled.set()


class _DetectStream(_Method):
    def __call__(
        self,
        requests: Iterator[SplitRequest],
        *,
        metadata: Metadata = (),
        timeout: float | None = None,
    ) -> _StreamCall:
        return _StreamCall(self._process, requests, _request_id(metadata))


def _close(process: Process, detect: _Detect) -> None:
    process.close()
    detect.close()


class LocalConnection:
    """The process lasts until `close`, or until neither a model nor a stream holds this."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self.detect = _Detect(process)
        self.detect_stream = _DetectStream(process)
        self.close = weakref.finalize(self, _close, process, self.detect)
        # At exit it is left to end by itself, since another exit handler may still need it.
        self.close.atexit = False

    def describe(self) -> Any:
        conversation = Conversation(self._process)
        try:
            return conversation.describe()
        finally:
            conversation.close()
