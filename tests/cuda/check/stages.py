"""Runs the stages of `make gpu-check`, and writes each result as soon as there is one."""

import contextlib
import os
import signal
import subprocess
import threading
import time
import traceback


def run_for(seconds, command):
    """Its status and its output. Out of time, it is killed with its children, and has no status."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None, ""
    return process.returncode, output


class Stages:
    def __init__(self, report, seconds):
        self.failures = 0
        self._file = report
        self._lock = threading.Lock()
        self._start = time.monotonic()
        self._end = self._start + seconds

    def seconds_left(self):
        return max(self._end - time.monotonic(), 1)

    def write(self, mark, text):
        with self._lock:
            self.failures += mark == "FAILED"
            line = f"{time.monotonic() - self._start:3.0f} s  {mark:6} {text}"
            print(line, flush=True)
            with self._file.open("a") as file:
                print(line, file=file)

    def expect(self, holds, text):
        self.write("ok" if holds else "FAILED", text)

    @contextlib.contextmanager
    def stage(self, name):
        """Whatever goes wrong inside is this stage's failure, and the next one still runs."""
        try:
            yield
        except Exception:
            self.write("FAILED", f"{name}: {traceback.format_exc(limit=-2)}")

    def relay(self, name, *command):
        """Runs a program whose lines start with marks, as gpu_check's do."""
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with self.stage(name), subprocess.Popen(command, **output) as process:
            timer = threading.Timer(self.seconds_left() / 3, process.kill)
            timer.start()
            for line in process.stdout:
                mark, _, text = line.rstrip().partition(" ")
                known = mark in ("ok", "FAILED", "note")
                self.write(*(mark, text.strip()) if known else ("note", line.rstrip()))
            timer.cancel()
            if process.wait() != 0:
                self.write("FAILED", f"{name}: it ended with status {process.returncode}")
