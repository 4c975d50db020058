"""`boxcar detect` on videos and streams."""

import itertools
import json
import os
import pty
import signal
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from support.cameras import MjpegCamera, children_of
from support.certificates import Authority
from support.command import boxcar, detect
from support.parity import assert_parity
from support.paths import BOXCAR, program, shared
from support.server import serve, wait_until
from support.videos import (
    H264,
    describe,
    distance,
    ffmpeg,
    opencv_frames,
    pattern,
    slides,
    uneven,
    web_server,
    whole,
)

NOTHING = ["--threshold", 1]


@pytest.fixture(scope="module")
def model(seeded_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "weights.pth").symlink_to(seeded_checkpoint)
    small = "min_size: 192\nmax_size: 256\nrpn_post_nms_top_n_test: 30\nbox_score_thresh: 0.3\n"
    (folder / "model.yaml").write_text(f"format: 1\nlabels: [background, a, b, c]\n{small}")
    return folder


@pytest.fixture(scope="module")
def video(vga_photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "photos.mp4"
    untagged = "scale=320:240:out_range=tv,format=yuv420p,setparams=colorspace=unknown"
    return slides(vga_photos[:12], path, "-vf", untagged, *H264, "-movflags", "+faststart")


@pytest.fixture(scope="module")
def still(vga_photos, tmp_path_factory):
    """Ten frames that are all alike."""
    path = tmp_path_factory.mktemp("still") / "still.mkv"
    return slides([vga_photos[0]] * 10, path, "-c", "copy")


def lines(*arguments, **options):
    return [
        json.loads(line) for line in boxcar("detect", *arguments, **options).stdout.splitlines()
    ]


def write_opencvs_frames(video, folder, every=1):
    frames = opencv_frames(video)[::every]
    paths = [folder / f"{number:04}.bmp" for number in range(len(frames))]
    for path, pixels in zip(paths, frames, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


def test_each_frame_gets_a_line_with_the_boxes_of_opencvs_frame(model, video, tmp_path):
    found = lines("--model", model, video, "--threshold", 0.05)
    assert list(found[0]) == ["source", "frame", "time", "width", "height", "detections"]
    starts = [list(line.values())[:5] for line in found]
    assert starts == [[str(video), n, n / 10, 320, 240] for n in range(12)]
    expected = detect(model, write_opencvs_frames(video, tmp_path), "--threshold", 0.05)
    assert_parity([line["detections"] for line in found], expected, 0.05)


@pytest.mark.long
def test_a_real_clip_has_the_boxes_of_ultralytics_on_opencvs_frames(tmp_path):
    from support import yolo

    clip, model = shared("data/video/one-by-one-person-detection.mp4"), yolo.restored("yolo11n")
    clip = ffmpeg("-i", clip, "-t", 40, "-c", "copy", tmp_path / "people.mp4")
    expected = yolo.ultralytics_detections(model, write_opencvs_frames(clip, tmp_path, every=10))
    assert_parity(detect(model, [clip], "--every", 10), expected, 0.25)


def test_images_and_videos_keep_their_order_and_one_failure_stops_no_other(
    model, video, vga_photos, tmp_path
):
    (cut := tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:-100])
    (unnamed := tmp_path / "upload").symlink_to(video)
    given = [vga_photos[0], cut, vga_photos[1], vga_photos[2], unnamed, vga_photos[3]]
    flags = ["--every", 5, "--track", "--draw", tmp_path / "drawn"]
    found = lines("--model", model, *given, *flags, status=1)
    assert [key for key, _ in itertools.groupby(line["source"] for line in found)] == [
        str(path) for path in given
    ]
    (failure,) = (line for line in found if "error" in line)
    assert "cut off or damaged after frame" in failure["error"]
    assert [line["frame"] for line in found if line["source"] == str(unnamed)] == [0, 5, 10]
    names = {"cut.mp4", "upload.mp4", *(photo.name for photo in vga_photos[:4])}
    assert {path.name for path in (tmp_path / "drawn").iterdir()} == names
    good = sum(line["source"] == str(cut) for line in found) - 1
    assert len(describe(tmp_path / "drawn/cut.mp4")[1]) == good


def test_tracks_keep_their_ids_in_json_and_in_mot_rows(model, still):
    found = lines("--model", model, still, "--track")
    ids = [[one.get("track_id") for one in line["detections"]] for line in found]
    assert 1 in ids[-1]
    assert ids[-1] == ids[-2] == ids[-3]

    def rows(*flags):
        text = boxcar("detect", "--model", model, still, "--format", "mot", *flags).stdout
        return np.loadtxt(text.splitlines(), delimiter=",")

    expected = [
        [line["frame"] + 1, one["track_id"], x, y, right - x, bottom - y, one["score"], -1, -1, -1]
        for line in found
        for one in line["detections"]
        for x, y, right, bottom in [one["box"]]
        if "track_id" in one
    ]
    np.testing.assert_allclose(rows("--track"), expected, atol=0.006)
    assert set(rows()[:, 1]) == {-1}


def test_a_server_gives_the_same_lines_even_with_a_short_queue(model, video, still):
    with serve(model, "--max-queue", 2) as server:
        for arguments in [video], [still, "--track"]:
            remote = lines("--server", server.address, *arguments)
            assert remote == lines("--model", model, *arguments)


def mp4_boxes(path):
    data, at, names = path.read_bytes(), 0, []
    while at < len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        assert 8 <= size <= len(data) - at
        names.append(name)
        at += size
    return names


def test_a_drawing_has_the_times_and_colours_of_an_odd_uneven_video(model, tmp_path):
    flags = [*uneven("scale=161:121,format=yuv444p"), *H264, "-bf", 0]
    source = pattern(tmp_path / "odd.mkv", *flags, frames=12)
    boxcar("detect", "--model", model, source, *NOTHING, "--draw", tmp_path)
    stream, times = describe(drawn := tmp_path / "odd.mp4")
    keys = ["codec_name", "pix_fmt", "width", "height"]
    assert [stream[key] for key in keys] == ["h264", "yuv420p", 162, 122]
    assert times == pytest.approx([0.003 * n * n for n in range(12)], abs=1e-4)
    assert mp4_boxes(drawn).index(b"moov") < mp4_boxes(drawn).index(b"mdat")
    ours, theirs = whole(drawn)[-1].pixels[:121, :161], whole(source)[-1].pixels
    assert np.median(np.abs(ours.astype(int) - theirs).max(axis=2)) <= 5


def test_a_drawing_fits_frames_of_another_size_into_its_own(model, tmp_path):
    parts = [
        pattern(tmp_path / f"{size}.ts", size=size, frames=6) for size in ("160x120", "60x120")
    ]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    boxcar("detect", "--model", model, joined, *NOTHING, "--draw", tmp_path)
    drawn = whole(tmp_path / "joined.mp4")
    assert len(drawn) == 12
    narrow = np.pad(opencv_frames(parts[1])[-1], [(0, 0), (50, 50), (0, 0)])
    assert distance(drawn[-1].pixels, narrow) < distance(drawn[0].pixels, narrow) / 10


def test_a_drawing_has_the_boxes_and_replaces_only_an_earlier_drawing(model, video, tmp_path):
    (source := tmp_path / "a.mp4").write_bytes(video.read_bytes())
    found = detect(model, [source], "--draw", tmp_path, "--every", 12)
    (boxed,) = whole(tmp_path / "a-2.mp4")
    detect(model, [source], "--draw", tmp_path, "--every", 12, *NOTHING)
    (bare,) = whole(tmp_path / "a-2.mp4")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-2.mp4", "a.mp4"]
    assert source.read_bytes() == video.read_bytes()
    left, top, _, bottom = np.floor(found[0][0]["box"]).astype(int)
    edge = np.s_[top:bottom, left : left + 1]
    assert distance(boxed.pixels[edge], bare.pixels[edge]) > 20


@pytest.mark.long
def test_a_browser_plays_the_drawing(model, video, tmp_path, monkeypatch):
    boxcar("detect", "--model", model, video, "--draw", tmp_path)
    (page := tmp_path / "page.html").write_text("<video src='photos.mp4' muted autoplay></video>")
    script = (
        "const v = document.querySelector('video'); return v.ended && [v.videoWidth, v.duration]"
    )
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = [
        "disable-background-networking",
        "no-proxy-server",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ]
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "disable-gpu", *quiet:
        options.add_argument(f"--{flag}")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        browser.get(page.as_uri())
        assert wait_until(lambda: browser.execute_script(script)) == [320, pytest.approx(1.2)]


def started(*arguments, **options):
    command = [str(part) for part in (BOXCAR, "detect", *arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options)


def test_a_stream_skips_to_its_newest_frame_and_ctrl_c_leaves_a_playable_file(
    model, vga_photos, tmp_path
):
    flags = ["--set", "min_size=800", "--set", "max_size=1333", "--threads", 1, "--draw", tmp_path]
    jpeg = ffmpeg("-i", vga_photos[0], "-s", "160x120", tmp_path / "small.jpg")
    with (
        MjpegCamera([jpeg], fps=200, password="sesame") as camera,
        started("--model", model, camera.url, *flags) as process,
    ):
        try:
            text = b"".join(itertools.islice(process.stdout, 6))
            os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
            text += process.stdout.read()
            assert process.wait() == 0
        finally:
            process.kill()
    assert b"sesame" not in text
    found = [json.loads(line) for line in text.splitlines()]
    assert found[-1]["frame"] > 2 * len(found)
    times = [line["time"] - found[0]["time"] for line in found]
    assert describe(tmp_path / "video.mp4")[1] == pytest.approx(times, abs=1e-3)


def test_a_terminal_gets_a_bar_and_ctrl_c_on_a_file_is_not_success(model, tmp_path):
    long_video = pattern(tmp_path / "long.mp4", *H264, size="32x32", frames=3000)
    ours, theirs = pty.openpty()
    options = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with started("--model", model, long_video, *NOTHING, **options) as process:
        os.close(theirs)
        shown = b""
        while b" of 5m 0s" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        process.communicate()
    os.close(ours)
    assert b"detecting [" in shown
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("a.jpg --track", "--track needs a video"),
        ("a.jpg --every 2", "--every needs a video"),
        ("a.mp4 --every 0", "--every"),
        ("a.mp4 b.mp4 --format mot", "one video and nothing else"),
        ("a.jpg --format mot", "one video and nothing else"),
        ("a.mp4 --format coco", "coco is for images"),
    ],
)
def test_flags_that_do_not_suit_the_inputs_are_refused(flags, cause):
    assert cause in boxcar("detect", "--model", "m", *flags.split(), status=2).stderr


def test_a_pasted_camera_does_not_show_its_password():
    pasted = "door=rtsp://me:sesame@127.0.0.1:1/stream"
    for arguments in (["detect", "--model", "m", pasted], [f"--camera={pasted}", "serve"]):
        assert "sesame" not in boxcar(*arguments, status=2).stderr


def test_a_file_on_a_web_server_loses_no_frame_whatever_its_name(model, tmp_path):
    pattern(tmp_path / "download", *H264, "-f", "mpegts")
    with web_server(tmp_path) as root:
        printed = lines("--model", model, f"{root}/download", *NOTHING)
    assert [line["frame"] for line in printed] == list(range(30))


def test_a_web_servers_certificate_is_checked(model, tmp_path):
    pattern(tmp_path / "a.mkv", frames=3)
    authority = Authority(tmp_path, "an authority")
    with web_server(tmp_path, authority.issue("web")) as root:
        command = ["--model", model, f"{root}/a.mkv", *NOTHING]
        (refused,) = lines(*command, status=1)
        assert "SSL_CERT_FILE" in refused["error"]
        assert len(lines(*command, env={"SSL_CERT_FILE": authority.ca})) == 3
        assert len(lines(*command, "--trust-any-stream")) == 3


def test_a_named_pipe_is_read_and_waiting_for_its_writer_can_be_stopped(model, still, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.mkv")
    command = [BOXCAR, "detect", "--model", model, pipe]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        pipe.write_bytes(still.read_bytes())
        assert len(process.stdout.readlines()) == 10
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        wait_until(lambda: children_of(process))
        process.terminate()
        assert process.wait(30) == 130


def test_a_folder_gives_no_videos_and_says_so(model, video):
    result = boxcar("detect", "--model", model, video.parent, status=1)
    assert f"name any video that is wanted, such as '{video}'" in result.stderr


def test_a_fault_in_every_frame_is_told_once(model, video):
    (line,) = lines("--model", model, video, "--max-memory", "1MiB", status=1)
    assert line["error"].startswith("frame 0: ")
    assert "--max-memory" in line["error"]
    (line,) = lines("--model", model, video, "--max-image-pixels", 320 * 240 - 1, status=1)
    assert "--max-image-pixels" in line["error"]


def test_a_missing_ffmpeg_names_the_package_and_images_need_none(
    model, video, vga_photos, tmp_path
):
    bare = {"PATH": tmp_path}
    assert (
        "apt install ffmpeg" in boxcar("detect", "--model", model, video, env=bare, status=1).stderr
    )
    assert len(detect(model, vga_photos[:1], env=bare)) == 1
