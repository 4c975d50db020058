"""How long the process behind `boxcar.load` lives, and who can reach it."""

import contextlib
import gc
import itertools
import os
import signal
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import boxcar
import psutil
import pytest
from support import command
from support.paths import ROOT
from support.server import wait_until
from support.yolo import restored

pytestmark = pytest.mark.usefixtures("built_program")


def programs_of(pid=None):
    return {child for child in psutil.Process(pid).children() if "embedded" in words_of(child)}


def words_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def has_ended(process):
    """An orphan stays a zombie where the first process reaps none."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def load():
    """A model, and its process."""
    before = programs_of()
    model = boxcar.load(restored("yolo11n"), threads=1)
    (process,) = programs_of() - before
    return model, process


@contextlib.contextmanager
def python(code, photo, env=None):
    """Runs code that has `weights` and `photo`, in a process group of its own."""
    start = "import boxcar, os, sys, time\nweights, photo = sys.argv[1:]\n"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", start + textwrap.dedent(code), restored("yolo11n"), photo],
        env=command.environment({"PYTHONPATH": ROOT / "python", **(env or {})}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as running:
        try:
            yield running
        finally:
            running.kill()


@pytest.fixture(scope="module")
def photo(coco_photos):
    return coco_photos[0]


def test_it_has_no_port_and_no_socket_with_a_name(photo):
    model, process = load()
    with model:
        model.detect(photo)
        sockets = process.net_connections("all")
        assert {(one.family, one.laddr) for one in sockets} == {(socket.AF_UNIX, "")}


def test_closing_ends_it_and_leaves_no_file_open(photo):
    gc.collect()
    before = psutil.Process().num_fds()
    model, process = load()
    with model:
        model.detect(photo)
        results = model.stream(itertools.repeat(photo))
        next(results)
    assert not process.is_running()
    with pytest.raises(ValueError, match="the model is closed"):
        list(results)
    with pytest.raises(ValueError, match="the model is closed"):
        model.detect(photo)
    model.close()
    wait_until(lambda: psutil.Process().num_fds() <= before)


def test_it_lasts_as_long_as_its_model_or_a_stream(photo):
    model, process = load()
    results = model.stream([photo] * 2)
    del model
    gc.collect()
    assert [bool(found) for found in results] == [True, True]
    del results
    gc.collect()
    wait_until(lambda: not process.is_running())


def test_calls_raise_if_it_is_killed(photo):
    model, process = load()
    with model, ThreadPoolExecutor(2) as pool:
        model.detect(photo)
        process.suspend()
        calls = [pool.submit(model.detect, photo), pool.submit(list, model.stream([photo]))]
        wait_until(lambda: all(call.running() for call in calls))
        process.kill()
        for call in [*calls, pool.submit(model.detect, photo)]:
            with pytest.raises(RuntimeError, match="was killed"):
                call.result(30)


def test_it_outlives_its_thread_and_ends_with_python_though_a_fork_lives_on(photo):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            model = pool.submit(boxcar.load, weights, threads=1).result()
        time.sleep(0.5)
        count = len(model.detect(photo))
        if os.fork():
            print(count)
        sys.stdin.read()
    """
    with python(code, photo) as running:
        assert int(running.stdout.readline()) > 0
        (process,) = programs_of(running.pid)
        (fork,) = set(psutil.Process(running.pid).children()) - {process}
        running.kill()
        wait_until(lambda: has_ended(process), timeout=20)
        assert not has_ended(fork)


def test_a_fork_can_use_it_and_cannot_end_it(photo):
    code = """
        with boxcar.load(weights, threads=1) as model:
            expected = model.detect(photo).to_json()
            is_parent = os.fork()
            wanted = 1 if is_parent else 2
            counts = {len(model.detect(photo, max_detections=wanted)) for _ in range(4)}
            if not is_parent:
                sys.exit(counts != {2})
            print(os.wait()[1], counts, model.detect(photo).to_json() == expected)
    """
    with python(code, photo) as running:
        assert running.stdout.read() == "0 {1} True\n"
        assert running.wait() == 0


def test_it_survives_ctrl_c_and_the_next_call_gets_its_own_answer(photo):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = boxcar.load(weights, threads=1)
        def call():
            model.detect(photo, max_detections=1)
        def stream():
            next(model.stream([photo], max_detections=1))
        for work in (call, stream):
            try:
                print("working")
                while True:
                    work()
            except KeyboardInterrupt:
                print(len(model.detect(photo, max_detections=2)))
    """
    with python(code, photo) as running:
        for _ in range(2):
            assert running.stdout.readline() == "working\n"
            (process,) = programs_of(running.pid)
            busy = process.cpu_times().user + 0.05
            wait_until(lambda: process.cpu_times().user > busy)  # noqa: B023
            os.killpg(running.pid, signal.SIGINT)
            assert running.stdout.readline() == "2\n"
        assert running.wait() == 0
        wait_until(lambda: has_ended(process), timeout=20)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_download_does_not_outlast_its_caller(photo, tmp_path, number):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            boxcar.load("hf:owner/name")
        except KeyboardInterrupt:
            sys.stdin.read()
    """
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "no_proxy": "127.0.0.1"}
        env |= {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 0, "HF_TOKEN": ""}
        with python(code, photo, env) as running, hub.accept()[0] as download:
            assert b"owner/name" in download.recv(4096)
            (process,) = programs_of(running.pid)
            running.send_signal(number)
            wait_until(lambda: has_ended(process), timeout=8)


def test_its_command_is_not_offered_to_people():
    assert "embedded" not in command.boxcar("--help").stdout
    tried = command.boxcar("embedded", "best.pt", "--owner=1", status=2, stdin=subprocess.DEVNULL)
    assert "boxcar.load" in tried.stderr
