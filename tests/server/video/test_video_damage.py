"""A cut-off or damaged file gives its whole frames, and then an error that names the place."""

import json
import re

import numpy as np
import pytest
from support.command import run
from support.paths import program
from support.videos import H264, H265, opencv_frames, pattern, read, uneven, whole

FAST = ["-movflags", "+faststart"]
KINDS = {
    "h264.mp4": [*H264, *FAST],
    "h264.mkv": H264,
    "h265.mp4": [*H265, *FAST],
    "vp8.webm": ["-c:v", "libvpx", "-deadline", "realtime"],
    "mjpeg.avi": ["-c:v", "mjpeg"],
}


def packets(video):
    """In the file's order. Each has its place, its size and the number of its frame."""
    flags = ["-v", "error", "-show_entries", "packet=pos,size,pts_time", "-of", "json"]
    rows = json.loads(run(program("ffprobe"), *flags, video).stdout)["packets"]
    return [(int(p["pos"]), int(p["size"]), round(10 * float(p["pts_time"]))) for p in rows]


def assert_stops(broken, original, least, most):
    frames, error = read(broken)
    assert least <= len(frames) <= most, error
    for number, (frame, pixels) in enumerate(zip(frames, opencv_frames(original), strict=False)):
        assert (frame.index, frame.time) == (number, pytest.approx(number / 10))
        np.testing.assert_array_equal(frame.pixels, pixels)
    assert f"damaged after frame {frames[-1].index}, at {frames[-1].time:.3f} s" in error


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("share", [0, 0.5], ids=["between frames", "within a frame"])
def test_a_cut_off_file_gives_every_frame_before_the_first_that_is_lost(name, share, tmp_path):
    video = pattern(tmp_path / name, *KINDS[name], frames=50)
    lost = packets(video)[35:]
    place, size, _ = lost[0]
    (cut := tmp_path / f"cut-{name}").write_bytes(video.read_bytes()[: place + int(share * size)])
    first_lost = min(number for _, _, number in lost)
    assert_stops(cut, video, first_lost, first_lost)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h265.mp4"])
def test_damage_in_the_middle_ends_the_video_before_any_spoilt_frame(name, tmp_path):
    video = pattern(tmp_path / name, *KINDS[name], frames=50)
    spoilt = packets(video)[35:]
    place, size, _ = spoilt[0]
    data = bytearray(video.read_bytes())
    data[place + 6 : place + size] = np.random.default_rng(1).bytes(size - 6)
    (damaged := tmp_path / f"damaged-{name}").write_bytes(data)
    first_spoilt = min(number for _, _, number in spoilt)
    # A decoder holds two frames back, to put them in order.
    assert_stops(damaged, video, first_spoilt - 2, first_spoilt)


def test_a_pause_in_a_cut_off_recording_is_not_taken_for_the_cut(tmp_path):
    video = pattern(tmp_path / "a.mp4", *uneven(), *H264, "-bf", 0, *FAST)
    video.write_bytes(video.read_bytes()[: packets(video)[25][0]])
    frames, error = read(video)
    assert len(frames) == 25
    assert "damaged after frame 24, at 1.728 s" in error


def test_every_keeps_its_step_up_to_the_damage(tmp_path):
    video = pattern(tmp_path / "a.mp4", *H264, "-bf", 0, frames=50)
    place, size, _ = packets(video)[41]
    data = bytearray(video.read_bytes())
    data[place : place + size] = b"\xff" * size
    video.write_bytes(data)
    frames, error = read(video, every=4)
    assert [frame.index for frame in frames] == list(range(0, 41, 4))
    assert re.search(r"after frame 40, at 4\.000 s", error)


@pytest.mark.parametrize("codec", [H264, H265], ids=["H.264", "H.265"])
def test_a_cut_off_transport_stream_gives_no_part_of_a_frame(codec, tmp_path):
    video = pattern(tmp_path / "a.ts", *codec, "-bf", 0, frames=50)
    place, size, _ = packets(video)[35]
    (cut := tmp_path / "cut.ts").write_bytes(video.read_bytes()[: place + size // 2 | 1])
    assert_stops(cut, video, 35, 35)


@pytest.mark.parametrize("codec", [H264, [*H265, "-bf", 0]], ids=["H.264", "H.265"])
def test_a_recording_that_starts_between_key_frames_is_not_damaged(codec, tmp_path):
    video = pattern(tmp_path / "a.ts", *codec, "-g", 10)
    (late := tmp_path / "late.ts").write_bytes(video.read_bytes()[packets(video)[4][0] :])
    frames = whole(late)
    np.testing.assert_array_equal([frame.pixels for frame in frames], opencv_frames(video)[10:])
