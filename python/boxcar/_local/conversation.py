"""Requests and their replies on one socket.

The other end of this protocol is server/cli/embedded/conversation.cpp.
"""

import contextlib
import os
import socket
import struct
from typing import Any

from boxcar._client import messages
from boxcar._client.frames import SplitRequest
from boxcar._local.process import Process

# The kind of a message, its bytes, and the bytes of the image that follows it.
_HEADER = struct.Struct("=IIQ")
_DETECT, _DESCRIBE, _BUSY = range(3)
# So that a frame is written without waiting for its reader. The system may allow less.
_BUFFER_BYTES = 4 << 20


class Conversation:
    """Replies come in their requests' order. One thread may send while another receives."""

    def __init__(self, process: Process) -> None:
        self.pid = os.getpid()
        self._process = process
        self._socket = process.connect()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)

    def describe(self) -> Any:
        """A ListModelsResponse."""
        self._send(_DESCRIBE, b"", b"")
        return messages.ListModelsResponse.FromString(self._receive()[1])

    def send(self, request: SplitRequest) -> None:
        self._send(_DETECT, *request)

    def receive(self) -> tuple[Any, bool]:
        """A DetectResponse, and whether its error may pass once other work is done."""
        kind, message = self._receive()
        return messages.DetectResponse.FromString(message), kind == _BUSY

    def hang_up(self) -> None:
        """Cancels what is unanswered, and wakes any thread that waits on the socket."""
        if os.getpid() == self.pid:  # A forked child must leave its parent's alone.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        self._socket.close()

    def _send(self, kind: int, message: bytes, image: bytes) -> None:
        head = _HEADER.pack(kind, len(message), len(image)) + message
        # The reading that follows finds that the process has hung up, and says why.
        with contextlib.suppress(ConnectionError):
            sent = self._socket.sendmsg([head, image], (), socket.MSG_NOSIGNAL)
            for part in (head, image):
                if sent < len(part):
                    self._socket.sendall(memoryview(part)[sent:], socket.MSG_NOSIGNAL)
                sent = max(0, sent - len(part))

    def _receive(self) -> tuple[int, bytes]:
        kind, count, _ = _HEADER.unpack(self._read(_HEADER.size))
        return kind, self._read(count)

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            try:
                more = self._socket.recv(count - len(data), socket.MSG_WAITALL)
            except ConnectionError:
                more = b""
            if not more:
                raise self._process.failure() from None
            data += more
        return data
