"""Reads a stream's images without holding up the event loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from concurrent.futures import Future

from boxcar._client.frames import Frame, FrameMaker
from boxcar._client.images import ImageLike
from boxcar._client.timing import Shot
from boxcar._client.window import SOURCE_GRACE


def frames_of(
    images: Iterable[ImageLike | Shot] | AsyncIterable[ImageLike], maker: FrameMaker, live: bool
) -> AsyncGenerator[Frame | Exception, None]:
    if isinstance(images, AsyncIterable):
        return _from_async(images, maker)
    return (_from_live if live else _from_blocking)(map(maker.try_make, images))


async def _from_async(
    images: AsyncIterable[ImageLike], maker: FrameMaker
) -> AsyncGenerator[Frame | Exception, None]:
    async for image in images:
        yield await asyncio.to_thread(maker.try_make, image)


async def _from_blocking(
    frames: Iterator[Frame | Exception],
) -> AsyncGenerator[Frame | Exception, None]:
    # Not an executor, whose threads Python waits for at exit: a source may never return.
    asks: queue.SimpleQueue[Future[Frame | Exception | None] | None] = queue.SimpleQueue()

    def work() -> None:
        while (ask := asks.get()) is not None and ask.set_running_or_notify_cancel():
            try:
                ask.set_result(next(frames, None))
            except BaseException as error:
                ask.set_exception(error)

    reader = threading.Thread(target=work, name="boxcar", daemon=True)
    reader.start()
    try:
        while True:
            ask: Future[Frame | Exception | None] = Future()
            asks.put(ask)
            if (frame := await asyncio.wrap_future(ask)) is None:
                return
            yield frame
    finally:
        asks.put(None)
        if ask.running():
            await asyncio.to_thread(reader.join, SOURCE_GRACE)


async def _from_live(
    frames: Iterator[Frame | Exception],
) -> AsyncGenerator[Frame | Exception, None]:
    """Its thread does not wait to be asked, so a camera is drained even while the loop is busy."""
    loop = asyncio.get_running_loop()
    ready, lock = asyncio.Event(), threading.Lock()
    newest: list[Frame | Exception] = []
    end: Future[None] = Future()
    closed = False

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(ready.set)

    def work() -> None:
        try:
            while not closed and (frame := next(frames, None)) is not None:
                with lock:
                    if not newest:  # Or a busy loop would collect a callback for every frame.
                        wake()
                    newest[:] = [frame]
            end.set_result(None)
        except BaseException as error:
            end.set_exception(error)
        wake()

    reader = threading.Thread(target=work, name="boxcar", daemon=True)
    reader.start()
    try:
        while True:
            await ready.wait()
            ready.clear()
            with lock:
                taken, newest[:], ended = newest[:], [], end.done()
            for frame in taken:
                yield frame
            if ended:
                end.result()
                return
    finally:
        closed = True
        if not end.done():
            await asyncio.to_thread(reader.join, SOURCE_GRACE)
