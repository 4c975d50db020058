"""Blocking calls and streams that outlast a server's restart."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol

import grpc

from boxcar._client.errors import RequestError, error_of_reply
from boxcar._client.frames import Frame, Request
from boxcar._client.metadata import Metadata
from boxcar._client.results import Detections
from boxcar._client.retries import Attempts, Code, Patience, is_about_frame, needs_own_call
from boxcar._client.window import SOURCE_GRACE, Window


class Callee(Protocol):
    """A method that behaves as gRPC's do."""

    def __call__(
        self, request: Any, /, *, metadata: Metadata = (), timeout: float | None = None
    ) -> Any: ...

    def error_of(self, call: grpc.RpcError) -> RequestError: ...


class Detector(Protocol):
    """A connection to a server, or to the process of a model that was loaded here."""

    @property
    def detect(self) -> Callee: ...

    @property
    def detect_stream(self) -> Callee: ...


def call(
    method: Callee, request: Callable[[], Request], attempts: Attempts, metadata: Metadata = ()
) -> Any:
    """Each try asks for its request, since a live stream has a newer one by then."""
    while True:
        try:
            return method(request(), metadata=metadata, timeout=attempts.time_left())
        except grpc.RpcError as failed:
            time.sleep(attempts.pause_after_call(failed, method.error_of(failed)))


class Stream:
    """Three threads share the window: one fills it, gRPC's sends, and the caller's receives.

    The source has a thread of its own so that results arrive while it waits for its next frame.
    """

    def __init__(
        self, connection: Detector, patience: Patience, window: Window, metadata: Metadata
    ) -> None:
        self._connection = connection
        self._patience = patience
        self._window = window
        self._metadata = metadata
        self._changed = threading.Condition()
        self._call: Any = None
        self._calls_ended = 0
        self._closed = False

    def results(
        self, frames: Iterator[Frame | Exception], return_exceptions: bool
    ) -> Generator[Detections | Exception, None, None]:
        filler = threading.Thread(target=self._fill, args=[frames], name="boxcar", daemon=True)
        try:
            filler.start()
            while (frame := self._oldest()) is not None:
                outcome = self._answer() if isinstance(frame, Frame) else frame
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                with self._changing():
                    result = self._window.settle(outcome)
                yield result
        finally:
            # At exit the other threads are frozen, perhaps with a lock in hand.
            if not sys.is_finalizing():
                self._close(filler)

    def _close(self, filler: threading.Thread) -> None:
        with self._changing():
            self._closed = True
        self._end_call()
        # The collector may run in any thread.
        if filler.is_alive() and filler is not threading.current_thread():
            filler.join(SOURCE_GRACE)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()

    def _fill(self, frames: Iterator[Frame | Exception]) -> None:
        failure = None
        try:
            while self._wait_for_room() and (frame := next(frames, None)) is not None:
                with self._changing():
                    self._window.add(frame)
        except BaseException as error:
            failure = error
        with self._changing():
            self._window.end(failure)

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._window.has_room())
            return not self._closed

    def _requests(self, calls_ended: int) -> Iterator[Request]:
        def stale() -> bool:
            return self._calls_ended != calls_ended

        while True:
            with self._changed:
                self._changed.wait_for(lambda: stale() or self._window.can_send())
                request = None if stale() else self._window.next_request()
            if request is None:
                return
            yield request

    def _oldest(self) -> Frame | Exception | None:
        with self._changed:
            self._window.resume()
            self._changed.wait_for(self._window.has_oldest)
            return self._window.oldest()

    def _answer(self) -> Any:
        """Returns a reply or an error for the oldest frame. Raises one that ends the stream."""
        attempts = Attempts(self._patience)
        while True:
            try:
                reply = self._receive(attempts)
            except RequestError as broken:
                error = broken
                self._end_call()
            else:
                with self._changing():
                    if self._window.pass_over(reply):
                        continue
                if not reply.error_code:
                    return reply
                error = error_of_reply(reply)
                if not is_about_frame(error):
                    self._end_call()
                elif not needs_own_call(error):
                    return error
            if needs_own_call(error):
                return self._answer_alone(attempts)
            time.sleep(attempts.pause_after_stream(error))

    def _answer_alone(self, attempts: Attempts) -> Any:
        if self._window.live:  # It skips to its newest frame, past the replies that are due.
            self._end_call()
        try:
            return call(self._connection.detect, self._lone_request, attempts, self._metadata)
        except RequestError as error:
            if is_about_frame(error):
                return error
            raise

    def _lone_request(self) -> Request:
        with self._changed:
            return self._window.lone_request()

    def _receive(self, attempts: Attempts) -> Any:
        if self._call is None:
            requests = self._requests(self._calls_ended)
            self._call = self._connection.detect_stream(requests, metadata=self._metadata)
        # A gRPC deadline would cover the whole stream, and not one reply.
        left = attempts.time_left()
        alarm = None if left is None else threading.Timer(left, self._call.cancel)
        try:
            if alarm:
                alarm.start()
            return next(self._call)
        except StopIteration:
            raise RequestError(Code.UNAVAILABLE, "the server ended the stream early") from None
        except grpc.RpcError as failed:
            if attempts.time_left() == 0:
                raise attempts.timed_out() from None
            raise self._connection.detect_stream.error_of(failed) from None
        finally:
            if alarm:
                alarm.cancel()

    def _end_call(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None
        with self._changing():
            self._calls_ended += 1
            self._window.rewind()
