"""Starts the server under test, with a log that outlives it."""

import contextlib
import os
import subprocess

from soak.cases import MAX_PIXELS
from soak.client import PATIENCE
from support.server import Server

# Two threads on any machine, so that one Python process can offer ten times their capacity.
FLAGS = (
    "--host 127.0.0.1 --grpc-port 0 --http-port 0 --threads 2 --log-format json "
    "--allow-model-changes --watch-interval 100ms "
    f"--max-image-pixels {MAX_PIXELS} --drain-timeout {PATIENCE}s"
)


def _under_tsan(output):
    """The launcher. The caller's own TSAN_OPTIONS come last, and so win."""
    for old in output.glob("tsan.*"):
        old.unlink()
    # Debian's gRPC, abseil, protobuf, oneDNN and libgomp synchronise where TSan cannot see.
    options = f"ignore_noninstrumented_modules=1 log_path={output.resolve()}/tsan"
    launcher = ["env", f"TSAN_OPTIONS={options} {os.environ.get('TSAN_OPTIONS', '')}"]
    # As in scripts/sanitize.
    fixed_addresses = ["setarch", "--addr-no-randomize"]
    if subprocess.run([*fixed_addresses, "true"], stderr=subprocess.DEVNULL).returncode == 0:
        launcher += fixed_addresses
    return launcher


@contextlib.contextmanager
def launch(boxcar, repository, log_path, tsan):
    launcher = _under_tsan(log_path.parent) if tsan else []
    command = [*launcher, boxcar.resolve(), "serve", "--repository", repository, *FLAGS.split()]
    with log_path.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        server = Server(process, log_path)
        with server.channel:
            server.wait_until_ready()
            yield server
    finally:
        process.kill()
        process.wait()
