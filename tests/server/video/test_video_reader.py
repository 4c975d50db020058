"""The pixels and the times that a file gives."""

import os
import struct
import threading

import numpy as np
import pytest
from PIL import Image
from support.videos import H264, H265, describe, ffmpeg, opencv_frames, pattern, read, uneven, whole

KINDS = {
    "h264.mp4": H264,
    "h264.mov": H264,
    "h264.mkv": H264,
    "h264.ts": H264,
    "h265.mp4": H265,
    "h265.mov": H265,
    "h265.mkv": H265,
    "vp8.webm": ["-c:v", "libvpx", "-deadline", "realtime"],
    "vp9.webm": ["-c:v", "libvpx-vp9", "-deadline", "realtime"],
    "mpeg4.avi": ["-c:v", "mpeg4"],
    "mjpeg.avi": ["-c:v", "mjpeg"],
    "bare.mjpeg": ["-c:v", "mjpeg"],
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return pattern(tmp_path_factory.mktemp("plain") / "plain.mp4")


def assert_same_pixels(frames, expected):
    assert len(frames) == len(expected) > 0
    for frame, pixels in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(frame.pixels, pixels)


@pytest.mark.parametrize("name", KINDS)
def test_each_container_and_codec_gives_opencvs_pixels(name, tmp_path):
    video = pattern(tmp_path / name, *KINDS[name], frames=8)
    frames = whole(video)
    assert_same_pixels(frames, opencv_frames(video))
    assert [frame.index for frame in frames] == list(range(8))
    gap = 0.04 if name == "bare.mjpeg" else 0.1  # That one has no times.
    assert [frame.time for frame in frames] == pytest.approx(np.arange(8) * gap)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_rotation_is_undone(plain, turns, tmp_path):
    cos, sin = [(0, 1), (-1, 0), (0, -1)][turns - 1]
    data = bytearray(plain.read_bytes())
    struct.pack_into(
        ">5i", data, data.index(b"tkhd") + 44, *np.array([cos, sin, 0, -sin, cos]) << 16
    )
    (turned := tmp_path / "turned.mp4").write_bytes(data)
    assert_same_pixels(whole(turned), [np.rot90(one, -turns) for one in opencv_frames(plain)])


@pytest.mark.parametrize("name", ["uneven.mp4", "uneven.mkv"])
def test_uneven_frames_keep_their_times_and_none_is_repeated_or_dropped(name, tmp_path):
    video = pattern(tmp_path / name, *uneven(), *H264, "-bf", 0)
    times = [frame.time for frame in whole(video)]
    assert times == pytest.approx([0.003 * n * n for n in range(30)], abs=1e-6)
    assert times == pytest.approx(describe(video)[1], abs=1e-6)


@pytest.mark.parametrize(
    ("matrix", "levels", "depth"),
    [("bt709", "tv", 8), ("bt709", "pc", 8), ("bt470bg", "pc", 8), ("bt709", "tv", 10)],
)
def test_tagged_colours_come_back(matrix, levels, depth, tmp_path):
    colours = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200], [235, 235, 235]]], np.uint8)
    Image.fromarray(colours.repeat(64, 0).repeat(32, 1)).save(tmp_path / "bars.png")
    layout = "yuv420p" if depth == 8 else "yuv420p10le"
    convert = f"scale=out_color_matrix={matrix}:out_range={levels},format={layout}"
    flags = ["-vf", convert, "-colorspace", matrix, "-color_range", levels]
    codec = H264 if depth == 8 else H265
    video = ffmpeg("-i", tmp_path / "bars.png", *flags, *codec, "-crf", 1, tmp_path / "bars.mp4")
    (frame,) = whole(video)
    # The wrong matrix or range would be off by 15 or more.
    np.testing.assert_allclose(frame.pixels[32, 16::32], colours[0], atol=4)


def test_a_change_of_size_gives_each_frame_at_its_own(tmp_path):
    sizes = ["160x120", "96x128", "128x96"]
    parts = [pattern(tmp_path / f"{size}.ts", size=size, frames=9) for size in sizes]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = whole(joined)
    assert_same_pixels(frames, [pixels for part in parts for pixels in opencv_frames(part)])
    assert [frame.index for frame in whole(joined, every=3)] == list(range(0, 27, 3))


def test_every_passes_frames_over_and_still_counts_them(plain):
    frames = whole(plain, every=7)
    assert [(frame.index, frame.time) for frame in frames] == [(n, n / 10) for n in range(0, 30, 7)]
    assert_same_pixels(frames, opencv_frames(plain)[::7])


def test_a_named_pipe_is_read(tmp_path):
    video = pattern(tmp_path / "file.mkv")
    os.mkfifo(pipe := tmp_path / "pipe.mkv")
    threading.Thread(target=pipe.write_bytes, args=[video.read_bytes()], daemon=True).start()
    assert_same_pixels(whole(pipe), opencv_frames(video))


@pytest.mark.parametrize("name", ["-i", "concat:a.mp4|b.mp4", "pipe:3", "it's\n%03d.mp4"])
def test_a_files_name_is_only_a_name(plain, name, tmp_path):
    (tmp_path / name).symlink_to(plain)
    assert len(whole(name, cwd=tmp_path)) == 30


def test_a_title_is_not_taken_for_ffmpegs_own_words(plain, tmp_path):
    title = "x\nStream mapping:\n[error] n: 0 pts: 0 sar:1/1 s:8x8 \n"
    video = ffmpeg("-i", plain, "-c", "copy", "-metadata", f"title={title}", tmp_path / "a.mkv")
    assert_same_pixels(whole(video), opencv_frames(plain))


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{other}\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_a_playlist_in_a_videos_name_opens_no_other_file(text, tmp_path):
    other = pattern(tmp_path / "other.ts")
    (tmp_path / "holiday.mp4").write_text(text.format(other=other))
    frames, error = read("holiday.mp4", cwd=tmp_path)
    assert not frames
    assert "not a video" in error


def test_what_is_no_video_gets_an_error_with_the_cause(plain, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("hello\n" * 100)
    (tmp_path / "unfinished.mp4").write_bytes(plain.read_bytes()[:9000])
    ffmpeg("-f", "lavfi", "-i", "sine=duration=0.1", tmp_path / "sound.mp4")
    causes = {
        "missing.mp4": "No such file",
        "empty.mp4": "the file is empty",
        "text.mp4": "not a video",
        "unfinished.mp4": "cut off before its index",
        "sound.mp4": "no video in it",
        ".": "not a file or a camera",
    }
    for name, cause in causes.items():
        frames, error = read(tmp_path / name)
        assert not frames
        assert cause in error
