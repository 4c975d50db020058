import asyncio
import contextlib
import threading

import boxcar
import pytest
from support.paths import BOXCAR
from support.scripted import scripted
from support.server import serve


class ThroughAsyncio:
    """An AsyncClient behind Client's methods, so that one test covers both."""

    def __init__(self, *arguments, **options):
        self._client = boxcar.AsyncClient(*arguments, **options)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def _run(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result(120)

    def detect(self, *arguments, **options):
        return self._run(self._client.detect(*arguments, **options))

    def list_models(self):
        return self._run(self._client.list_models())

    def cameras(self):
        return self._run(self._client.cameras())

    def stream(self, *arguments, **options):
        return self._blocking(self._client.stream(*arguments, **options))

    def video(self, *arguments, **options):
        return self._blocking(self._client.video(*arguments, **options))

    def watch(self, *arguments, **options):
        return self._blocking(self._client.watch(*arguments, **options))

    def _blocking(self, results):
        try:
            while (result := self._run(anext(results, None))) is not None:
                yield result
        finally:
            if self._loop.is_running():
                self._run(results.aclose())

    def close(self):
        self._run(self._client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture(params=[boxcar.Client, ThroughAsyncio], ids=["blocking", "asyncio"])
def connect(request):
    """connect(address, **options) is a client of each kind in turn."""
    with contextlib.ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(contextlib.closing(request.param(*a, **k)))


@pytest.fixture(scope="session")
def cells_model(seeded_checkpoint):
    """The arguments that serve a quick model, as "cells"."""
    settings = [
        "labels=[background, RBC, WBC, Platelets]",
        "min_size=320",
        "rpn_post_nms_top_n_test=40",
    ]
    flags = [word for setting in settings for word in ("--set", setting)]
    return [f"cells={seeded_checkpoint}", "--threads", 1, *flags]


@pytest.fixture(scope="module")
def cells_server(cells_model):
    with serve(*cells_model) as running:
        yield running


@pytest.fixture
def client(connect, cells_server):
    return connect(cells_server.address)


@pytest.fixture(scope="module")
def built_program():
    """Makes `boxcar.load` run the program that was built, here and in child processes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOXCAR_EXECUTABLE", str(BOXCAR))
        yield


@pytest.fixture
def script():
    with scripted() as running:
        yield running
