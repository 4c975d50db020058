"""Streams from a camera, which may be faster than the server or fall silent."""

import asyncio
import queue
import signal
import threading
import time

import boxcar
import pytest
from boxcar._client import live_window
from boxcar._client.frames import Frame
from support.server import pb, serve, wait_until


class Camera:
    """A source whose frames the test gives out."""

    def __init__(self, image):
        self._image = image
        self._frames = queue.Queue()

    def __iter__(self):
        while (frame := self._frames.get(timeout=60)) is not None:
            yield frame
            self._frames.task_done()

    def shoot(self, count=1):
        for _ in range(count):
            self._frames.put(self._image)

    def wait_until_drained(self):
        wait_until(lambda: not self._frames.unfinished_tasks)

    def stop(self):
        self._frames.put(None)


@pytest.fixture
def camera(vga_photos):
    return Camera(vga_photos[0].read_bytes())


def assert_accounted(results, count):
    previous = -1
    for found in results:
        assert found.dropped == found.index - previous - 1 >= 0
        previous = found.index
    assert previous == count - 1


def test_each_result_is_that_of_the_frame_it_names(client, cells_server, vga_photos):
    photos = vga_photos[:3]
    right = [client.detect(photo).boxes.tolist() for photo in photos]
    results, taken = [], []

    def dropped_by_server():
        return cells_server.metric("boxcar_requests_total", status="dropped")

    def source():
        while len(results) < 4 or dropped_by_server() == before:
            yield photos[len(taken) % 3]
            taken.append(None)

    before = dropped_by_server()
    for found in client.stream(source(), latest_only=True):
        results.append(found)
        assert found.boxes.tolist() == right[found.index % 3]
        assert len(results) < 200
    assert_accounted(results, len(taken))


@pytest.mark.parametrize("count", [0, 1, 500])
def test_the_last_frame_is_answered(client, vga_photos, count):
    assert_accounted(list(client.stream([vga_photos[0]] * count, latest_only=True)), count)


def test_a_slow_caller_gets_the_newest_frame(client, camera):
    results = client.stream(camera, latest_only=True)
    camera.shoot()
    start = time.monotonic()
    assert next(results).index == 0
    trip = time.monotonic() - start
    for _ in range(3):
        camera.shoot(100)
        camera.wait_until_drained()
    time.sleep(trip + 0.2)
    camera.stop()
    assert [(found.index, found.dropped) for found in results] == [(300, 299)]


def test_a_camera_is_drained_while_the_event_loop_is_blocked(cells_server, camera):
    async def main():
        async with boxcar.AsyncClient(cells_server.address) as client:
            results = client.stream(camera, latest_only=True)
            camera.shoot()
            await anext(results)
            camera.shoot(100)
            camera.wait_until_drained()
            camera.stop()
            return [found.index async for found in results]

    assert asyncio.run(main()) == [100]


def test_an_async_iterable_is_drained(cells_server, vga_photos):
    async def source():
        for _ in range(50):
            yield vga_photos[0]

    async def main():
        async with boxcar.AsyncClient(cells_server.address) as client:
            return [found async for found in client.stream(source(), latest_only=True)]

    assert_accounted(asyncio.run(main()), 50)


def test_failures_are_not_counted_as_dropped(client, vga_photos):
    source = queue.Queue()

    def frames():
        yield from iter(source.get, None)
        raise OSError("unplugged")

    results = client.stream(frames(), latest_only=True, return_exceptions=True)
    for image, error in [(b"no image", boxcar.RequestError), ("no/such.jpg", FileNotFoundError)]:
        source.put(image)
        assert isinstance(next(results), error)
    source.put(vga_photos[0])
    source.put(None)
    found = next(results)
    assert (found.index, found.dropped) == (2, 0)
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_closing_stops_reading_an_endless_source(client, vga_photos):
    results = client.stream(iter(vga_photos[0].read_bytes, None), latest_only=True)
    assert next(results).index < next(results).index
    results.close()
    wait_until(lambda: all(thread.name != "boxcar" for thread in threading.enumerate()))


def test_only_the_newest_frame_is_sent_after_a_restart(connect, cells_model, camera):
    with serve(*cells_model) as server:
        results = connect(server.address, retries=60).stream(camera, latest_only=True)
        camera.shoot()
        next(results)
        server.stop(signal.SIGKILL)
    camera.shoot(20)
    camera.wait_until_drained()
    camera.stop()
    with serve(*cells_model, "--grpc-port", server.address.rpartition(":")[2]) as server:
        assert [(found.index, found.dropped) for found in results] == [(20, 19)]
        assert server.metric("boxcar_requests_total") == 1


@pytest.fixture(scope="module")
def strict_server(cells_model):
    with serve(*cells_model, "--idle-timeout", "300ms", "--max-image-bytes", "100KB") as server:
        yield server


@pytest.mark.parametrize("latest_only", [False, True])
def test_an_idle_stream_is_reopened_without_a_retry(connect, strict_server, camera, latest_only):
    results = connect(strict_server.address, retries=0).stream(camera, latest_only=latest_only)
    camera.shoot()
    first = next(results)
    # One that is opened later is ended no sooner.
    silent = queue.Queue()
    assert "idle-timeout" in strict_server.stub.DetectStream(iter(silent.get, None)).details()
    silent.put(None)
    camera.shoot()
    second = next(results)
    assert (second.index, second.dropped) == (1, 0)
    assert second.request_id != first.request_id
    camera.stop()
    assert list(results) == []


def test_a_frame_that_is_too_large_fails_alone(connect, strict_server, vga_photos):
    source = queue.Queue()
    client = connect(strict_server.address)
    results = client.stream(iter(source.get, None), latest_only=True, return_exceptions=True)
    source.put(bytes(200_000))
    assert "max-image-bytes" in next(results).message
    source.put(vga_photos[0])
    source.put(None)
    assert [(found.index, found.dropped) for found in results] == [(1, 0)]


@pytest.mark.parametrize(
    ("network", "model", "caller"),
    [(1, 0.01, 0), (0.001, 1, 0), (0.001, 0.01, 0.09), (0.001, 0.01, 5), (0.5, 0.5, 0.5)],
)
def test_the_lag_does_not_grow_behind_the_slowest_stage(monkeypatch, network, model, caller):
    """On a fake clock, with 100 frames a second and buffers that take any number of them."""
    now = link_free = model_free = caller_back = 0
    monkeypatch.setattr(live_window, "time", type("Clock", (), {"monotonic": lambda: now}))
    window, lags = live_window.LiveWindow(8), []
    arrivals, held, replies, away = [], [], [], False
    answer = pb.DetectResponse(timings=pb.Timings(total_ms=model * 1000))
    for tick in range(6000):
        now = tick / 100
        window.add(Frame(b"", None, tick, now))
        if window.can_send() and window.next_request() is not None:
            arrivals.append(link_free := max(link_free, now) + network)
        while arrivals and arrivals[0] <= now:
            held.append(arrivals.pop(0))
        if held and model_free <= now:
            replies += [(now, pb.DetectResponse(dropped=True, error_code=10))] * (len(held) - 1)
            replies.append((model_free := now + model, answer))
            held.clear()
        if away and caller_back <= now:
            window.resume()
            away = False
        while not away and replies and replies[0][0] <= now:
            if not window.pass_over(reply := replies.pop(0)[1]):
                lags.append(now - window.settle(reply).index / 100)
                away, caller_back = True, now + caller
    assert len(lags) > 0.6 * 60 / max(network, model, caller + 0.05)
    assert max(lags) < 1.5 * (network + model) + 0.25
