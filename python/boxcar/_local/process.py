"""The process that runs a loaded model: `boxcar embedded`."""

import array
import contextlib
import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections import deque

from boxcar import _program

# A process that has closed its sockets is about to be reported as ended.
_EXIT_SECONDS = 2
_LINES_KEPT = 10
_ASSUMPTIONS = re.compile(r"\S+: assumed ")

_log = logging.getLogger("boxcar")


class LoadError(Exception):
    """A model could not be loaded. The message is the loader's, with the cause and the cure."""


class ModelWarning(UserWarning):
    """The loader had to assume some of a model's settings, or has doubts about it."""


def _socket_pair(kind: socket.SocketKind) -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(socket.AF_UNIX, kind)
    for end in pair:
        end.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
    return pair


def _level_and_message(line: bytes) -> tuple[str, str]:
    """What is not the log's JSON is from before the log began, or from a crash."""
    text = line.decode(errors="replace").rstrip()
    try:
        entry = json.loads(text)
        return entry["level"], entry["message"]
    except (ValueError, TypeError, KeyError):
        return "error", text


class Process:
    """Threads may share one. So may the owner's forked children, which cannot end it."""

    def __init__(self, arguments: list[str]) -> None:
        self._owner = os.getpid()
        self._closed = False
        self._errors: deque[str] = deque(maxlen=_LINES_KEPT)
        self._log_reader = threading.Thread(target=self._read_log, name="boxcar", daemon=True)
        command = [str(_program.find()), "embedded", f"--owner={self._owner}", *arguments]
        self._control, theirs = _socket_pair(socket.SOCK_SEQPACKET)
        with theirs:
            try:
                # In a session of its own, it gets none of a terminal's or a notebook's signals.
                self._child = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except BaseException:
                self._control.close()
                raise
        assert self._child.stderr is not None
        # Unbuffered, since a forked child could not close a buffer whose lock a thread held.
        self._stderr = self._child.stderr.detach()  # type: ignore[attr-defined]

    def wait_until_loaded(self) -> list[str]:
        """Returns the loader's warnings, or raises its error."""
        warnings: list[str] = []
        for level, message in map(_level_and_message, self._stderr):
            if (level, message) == ("info", "Ready"):
                self._errors.clear()
                self._log_reader.start()
                return warnings
            if level == "error":
                self._errors.append(message)
            elif level == "warning" or _ASSUMPTIONS.match(message):
                warnings.append(message.replace("use --set or", "use keywords of load, or"))
            elif message.startswith("downloading"):
                print(f"boxcar: {message}", file=sys.stderr)
            else:
                _log.info("%s", message)
        if self._child.wait() > 0 and self._errors:
            lines = [line for line in self._errors if not line.startswith("Run 'boxcar")]
            raise LoadError("\n".join(lines).removeprefix("boxcar: "))
        raise LoadError(self._how_it_ended())

    def _read_log(self) -> None:
        with self._stderr:
            for _, message in map(_level_and_message, self._stderr):
                self._errors.append(message)
                _log.warning("%s", message)

    def connect(self) -> socket.socket:
        """A new socket, on which the process answers requests."""
        ours, theirs = _socket_pair(socket.SOCK_STREAM)
        with theirs:
            passed = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [theirs.fileno()])
            try:
                self._control.sendmsg([b"\0"], [passed], socket.MSG_NOSIGNAL)
            except OSError as error:
                ours.close()
                raise self.failure() from (None if self._closed else error)
        return ours

    def failure(self) -> Exception:
        """What to raise when the process has hung up."""
        if not self._closed and os.getpid() != self._owner:
            return RuntimeError("the model was closed by the process that loaded it, or has ended")
        if not self._closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_EXIT_SECONDS)
                self._log_reader.join(_EXIT_SECONDS)
        if self._closed:
            return ValueError("the model is closed; load it again")
        return RuntimeError(self._how_it_ended())

    def _how_it_ended(self) -> str:
        status = self._child.returncode
        if status is None:
            how = "dropped the call"
        elif status == -signal.SIGKILL:
            how = "was killed, perhaps for lack of memory; load it again"
        elif status < 0:
            how = f"ended with the signal {signal.strsignal(-status)!r}; load it again"
        else:
            how = f"ended with status {status}; load it again"
        return "\n".join([f"the model's process {how}", *self._errors])

    def close(self) -> None:
        self._closed = True
        if os.getpid() == self._owner:
            with contextlib.suppress(OSError):  # This ends it even if a script stands between.
                self._control.shutdown(socket.SHUT_RDWR)
            self._child.kill()
            self._child.wait()
            if self._log_reader.ident is None:
                self._stderr.close()
        self._control.close()
