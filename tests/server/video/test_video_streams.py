"""Streams from servers on loopback, their passwords, and the decoder's process."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support.cameras import USER, MjpegCamera, RtspCameras, children_of
from support.command import environment
from support.server import wait_until
from support.videos import (
    H264,
    next_frame,
    opencv_frames,
    pattern,
    probe_command,
    read,
    web_server,
    whole,
)

ODD_PASSWORD = "sesame 'a\"@\\b\nfile x:+%é"


@pytest.fixture(scope="module")
def jpeg(tmp_path_factory):
    return pattern(tmp_path_factory.mktemp("jpeg") / "a.jpg", "-c:v", "mjpeg", frames=1)


@contextlib.contextmanager
def reading(source, **options):
    """The probe, once it has given a frame, and its decoder's id."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    variables = environment({"SOURCE": source})
    with subprocess.Popen(probe_command(), env=variables, **pipes, **options) as probe:
        try:
            assert next_frame(probe.stdout), probe.stderr.read()
            (decoder,) = children_of(probe)
            yield probe, decoder
        finally:
            probe.kill()


def test_mjpeg_over_http_is_timed_by_its_arrival(jpeg):
    with MjpegCamera([jpeg], fps=5) as camera:
        started = time.monotonic()
        frames = whole(camera.url, most=8)
        elapsed = time.monotonic() - started
    np.testing.assert_array_equal(frames[-1].pixels, opencv_frames(jpeg)[0])
    # At FFmpeg's own 25 frames a second, it would be 0.28.
    assert frames[0].time == 0
    assert 0.5 < frames[-1].time < elapsed


def test_rtsp_gives_the_clips_frames_in_order_at_their_pace(tmp_path):
    clip = pattern(tmp_path / "a.mp4", *H264, "-bf", 0, "-g", 5)
    known = {pixels.tobytes(): number for number, pixels in enumerate(opencv_frames(clip))}
    with RtspCameras(clip, tmp_path, password="a@b!c#d") as cameras:
        frames = whole(cameras.url(), most=10)
        _, error = read(cameras.url().replace("a%40b", "wrong"))
    numbers = [known[frame.pixels.tobytes()] for frame in frames]
    assert set(np.diff(numbers) % 30) == {1}
    assert np.median(np.diff([frame.time for frame in frames])) == pytest.approx(0.1, abs=0.001)
    assert "check the user name and the password" in error
    assert "wrong" not in error


def test_a_file_on_a_web_server_is_read_whole(tmp_path):
    video = pattern(tmp_path / "a b.mkv")
    (tmp_path / "cut.mkv").write_bytes(video.read_bytes()[:20000])
    with web_server(tmp_path) as root:
        frames = whole(f"{root}/a b.mkv?token=it's")
        some, cut = read(f"{root}/cut.mkv")
        _, missing = read(f"{root}/none.mkv?token=sesame")
    np.testing.assert_array_equal([frame.pixels for frame in frames], opencv_frames(video))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10)
    assert f"cut off or damaged after frame {len(some) - 1}" in cut
    assert "404" in missing
    assert "sesame" not in missing


@pytest.mark.parametrize("escaped", [True, False])
def test_an_odd_password_reaches_the_camera_but_not_the_decoders_command(jpeg, escaped):
    with MjpegCamera([jpeg], password=ODD_PASSWORD) as camera:
        host = camera.url.rpartition("@")[2]
        with reading(camera.url if escaped else f"http://{USER}:{ODD_PASSWORD}@{host}") as (_, pid):
            for part in "cmdline", "environ":
                assert b"sesame" not in Path(f"/proc/{pid}/{part}").read_bytes()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rtsp://me:sesame@{host}/door", "Connection refused"),
        ("rtsp://me:x y'@sesame\n@{host}/door", "Connection refused"),
        ("http://{host}/video?user=me&key=sesame", "Connection refused"),
        ("rtsp://{host}/user=me&password=sesame&channel=1", "Connection refused"),
        ("rtsp://me:12/sesame@{host}/door", "write / as %2F"),
        ("rtsp://me:x@sesame#@{host}/door", "write / as %2F"),
        ("ftp://me:sesame@{host}/a.mp4", "starts with one of rtsp"),
    ],
)
def test_no_error_has_the_password(url, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        _, error = read(url.format(host=f"127.0.0.1:{closed.getsockname()[1]}"))
    assert cause in error
    assert "sesame" not in error


def test_a_server_that_says_nothing_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, error = read(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/door", stall=0.3)
    assert "stalled before its first frame: nothing came for 0.3 s" in error


def test_a_decoder_that_dies_is_an_error(jpeg):
    with MjpegCamera([jpeg]) as camera, reading(camera.url) as (probe, decoder):
        os.kill(decoder, signal.SIGKILL)
        assert b"FFmpeg was ended by signal 9 (Killed) after frame" in probe.communicate()[1]


def test_the_decoder_inherits_nothing_and_ends_with_its_parent(jpeg, tmp_path):
    def leave_signals_odd():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    def has_ended(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        return True

    with MjpegCamera([jpeg]) as camera, (tmp_path / "private").open("w") as private:
        odd = {"pass_fds": [private.fileno()], "preexec_fn": leave_signals_odd}
        with reading(camera.url, **odd) as (probe, decoder):
            camera.stall()  # So that it has nothing to write, and meets no broken pipe.
            assert private.name not in map(os.readlink, Path(f"/proc/{decoder}/fd").iterdir())
            lines = Path(f"/proc/{decoder}/status").read_text().splitlines()
            status = dict(line.split(":", 1) for line in lines)
            assert not int(status["SigIgn"], 16) & 1 << (signal.SIGHUP - 1)
            assert not int(status["SigBlk"], 16) & 1 << (signal.SIGUSR1 - 1)
            time.sleep(0.3)
            probe.kill()
            wait_until(lambda: has_ended(decoder), timeout=10)
