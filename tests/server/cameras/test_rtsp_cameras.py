"""Cameras on MediaMTX, a real RTSP server."""

import collections
import contextlib
import itertools
import os
import re
import statistics
import threading
import time
from pathlib import Path

import grpc
import pytest
from support.cameras import RtspCameras, children_of, encode_clip, next_error, next_frames, watching
from support.server import serve, wait_until


def test_a_camera_with_a_password_outlasts_its_server(light, vga_photos, tmp_path):
    clip = encode_clip(vga_photos[0], tmp_path / "clip.mp4")
    with (
        RtspCameras(clip, tmp_path, password="sesame!1") as rtsp,
        serve(*light, env={"BOXCAR_CAMERA": f"door={rtsp.url()}"}) as server,
        watching(server) as watch,
    ):
        (before,) = next_frames(watch)
        assert (before.width, before.height) == (320, 240)
        assert before.detections
        rtsp.kill()
        next_error(watch)
        refused = next_error(watch).error
        assert "Connection refused" in refused
        assert "127.0.0.1" not in refused
        rtsp.start()
        (after,) = next_frames(watch)
        assert after.frame > before.frame
        assert after.time > before.time
        assert "sesame" not in server.log()


Usage = collections.namedtuple("Usage", "megabytes descriptors threads decoders zombies")


def usage_of(process):
    def field(pid, name):
        return re.search(rf"{name}:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]

    children = children_of(process)
    return Usage(
        megabytes=int(field(process.pid, "VmRSS")) * 1024 / 1e6,
        descriptors=len(os.listdir(f"/proc/{process.pid}/fd")),
        threads=int(field(process.pid, "Threads")),
        decoders=len(children),
        zombies=sum(field(child, "State") == "Z" for child in children),
    )


@pytest.mark.long
def test_sixteen_cameras_last_ten_minutes_in_which_their_server_is_killed(
    light, vga_photos, tmp_path
):
    names = [f"camera-{number}" for number in range(16)]
    clip = encode_clip(vga_photos[0], tmp_path / "clip.mp4", size=(160, 120), fps=4, seconds=10)
    seen = {name: [] for name in names}

    def follow(name, watch):
        with contextlib.suppress(grpc.RpcError):
            for one in watch:
                seen[name].append((one.frame, one.time, bool(one.error)))

    def all_are(down):
        return all(results and results[-1][2] == down for results in seen.values())

    with contextlib.ExitStack() as stack:
        rtsp = stack.enter_context(RtspCameras(clip, tmp_path, names, password="sesame"))
        cameras = {"BOXCAR_CAMERA": "\n".join(f"{name}={rtsp.url(name)}" for name in names)}
        flags = ["--set=min_size=96", "--camera-set=fps=1", "--track", "--threads=1"]
        server = stack.enter_context(serve(*light, *flags, env=cameras))
        for name in names:
            watch = stack.enter_context(watching(server, name, timeout=1200, pictures=True))
            threading.Thread(target=follow, args=[name, watch], daemon=True).start()
        wait_until(lambda: all_are(down=False))
        start, usages, recoveries = time.monotonic(), [], []

        def run_until(seconds):
            time.sleep(max(start + seconds - 10 - time.monotonic(), 0))
            samples = [time.sleep(2) or usage_of(server.process) for _ in range(5)]
            usages.append(Usage(*map(statistics.median, zip(*samples, strict=True))))

        for second, outage in (120, 1), (240, 30), (360, 5), (480, 1):
            run_until(second)
            rtsp.kill()
            wait_until(lambda: all_are(down=True))
            time.sleep(outage)
            rtsp.start()
            restart = time.monotonic()
            wait_until(lambda: all_are(down=False))
            recoveries.append(round(time.monotonic() - restart, 1))
        run_until(600)

        assert server.metric("boxcar_camera_up") == 16
        assert server.metric("boxcar_camera_frames_total", status="failed") == 0
        assert "sesame" not in server.log()

    answered = [sum(not failed for *_, failed in results) for results in seen.values()]
    print(f"\nframes: {min(answered)} to {max(answered)} a camera; back after {recoveries} s")
    print(*usages, sep="\n")
    assert min(answered) > 0.9 * max(answered)
    for results in seen.values():
        assert all(a[0] <= b[0] and a[1] <= b[1] for a, b in itertools.pairwise(results))
    for usage in usages:
        assert (usage.decoders, usage.zombies) == (16, 0)
        assert usage.descriptors <= usages[0].descriptors
        assert usage.megabytes < 1.1 * usages[0].megabytes
