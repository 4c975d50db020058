"""Cameras that drop, stall and crash, and the secrets in their URLs."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from support.cameras import MjpegCamera, children_of, next_error, next_frames, watching
from support.server import serve, wait_until

PASSWORD = "hunter/2@sesame"


def test_a_camera_comes_back_from_a_drop_a_crash_and_a_stall(light, small_frames):
    with (
        MjpegCamera(small_frames) as camera,
        serve(*light, f"--camera=door={camera.url}", "--camera-timeout=3") as server,
        watching(server) as watch,
    ):
        seen = []
        results = (seen.append(one) or one for one in watch)

        def crash():
            (decoder,) = children_of(server.process)
            os.kill(decoder, signal.SIGKILL)

        next_frames(results)
        for harm, sign in (camera.drop, "down"), (crash, "signal 9"), (camera.stall, "stalled"):
            harm()
            assert sign in next_error(results).error
            camera.resume()
            next_frames(results, 2)
            assert len(children_of(server.process)) == 1
        assert server.metric("boxcar_camera_outages_total") == 3
        assert server.metric("boxcar_camera_up") == 1
    for a, b in itertools.pairwise(seen):
        assert (a.frame < b.frame and a.time < b.time) or b.error
        assert a.frame <= b.frame
        assert a.time <= b.time
    assert seen[-1].time - seen[-4].time > 3


def test_a_camera_that_is_down_is_tried_less_and_less_and_new_watchers_hear_why(
    light, small_frames
):
    with MjpegCamera(small_frames) as camera:
        camera.drop(refuse=True)
        cameras = [f"--camera=door={camera.url}", "--camera=usb=/dev/video63"]
        with serve(*light, *cameras) as server:
            wait_until(lambda: camera.attempts)
            start = time.monotonic()
            wait_until(lambda: server.metric("boxcar_camera_outages_total", camera="door") == 4)
            assert time.monotonic() - start > 2.4
            with watching(server, "door") as watch:
                assert "503" in next(watch).error
            assert camera.attempts == 4
            door, usb = server.http("GET", "/v1/cameras").json()["cameras"]
            assert (door["connected"], usb["connected"]) == (False, False)
            assert "No such file" in usb["error"]
            assert server.log().count("Camera 'door' is down") == 1
            assert server.http("GET", "/readyz").status == 200


@pytest.mark.parametrize("way", ["flag", "variable", "file"])
def test_a_password_opens_the_camera_and_shows_nowhere(way, light, small_frames, tmp_path):
    with MjpegCamera(small_frames, password=PASSWORD) as camera:
        wrong = camera.url.replace("sesame", "sesame2") + "/sesame-key?token=sesame"
        lines = [f"door={camera.url}", f"wrong={wrong}"]
        (tmp_path / "cameras").write_text("# The house\r\n\r\n" + "\r\n".join(lines))
        flags = {
            "flag": ["--camera", lines[0], f"--camera={lines[1]}"],
            "file": ["--camera-file", tmp_path / "cameras"],
        }.get(way, [])
        env = {"BOXCAR_CAMERA": "\n".join(lines)} if way == "variable" else {}
        with serve(*light, *flags, "--log-requests=all", env=env) as server:
            with watching(server, "door") as door, watching(server, "wrong") as refused:
                assert next_frames(door)
                told = next_error(refused).error
            assert "check the user name and the password" in told
            told += server.http("GET", "/v1/cameras").body.decode()
            assert "127.0.0.1" not in told
            texts = [told, server.log(), server.http("GET", "/metrics").body.decode()]
            processes = [server.process.pid, *children_of(server.process)]
            for pid, part in itertools.product(processes, ["cmdline", "environ"]):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    texts.append(Path(f"/proc/{pid}/{part}").read_text())
    assert any("ffmpeg\0" in text for text in texts)
    assert [text for text in texts if "sesame" in text or "hunter" in text] == []


def test_stopping_waits_for_no_camera_and_leaves_no_decoder(light, small_frames):
    with MjpegCamera(small_frames) as live, MjpegCamera(small_frames) as silent:
        silent.stall()
        cameras = [f"--camera=live={live.url}", f"--camera=silent={silent.url}"]
        flags = ["--camera-timeout=10m", "--camera-set=fps=0.001"]
        with serve(*light, *cameras, *flags) as server, watching(server, "live"):
            wait_until(lambda: server.metric("boxcar_camera_up") and silent.connections)
            decoders = children_of(server.process)
            assert server.stop() == 0
            assert "warning" not in server.log().partition("Stopping")[2]
    assert len(decoders) == 2
    assert not any(Path(f"/proc/{pid}").exists() for pid in decoders)
