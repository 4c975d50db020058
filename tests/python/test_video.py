"""A video file or URL in one call. OpenCV and ffprobe say what its frames are."""

import contextlib
import itertools
import sys
import time

import numpy as np
import pytest
from support import videos
from support.cameras import MjpegCamera, RtspCameras
from support.certificates import Authority
from support.command import run
from support.paths import program
from support.server import pb, wait_until


@pytest.fixture
def sent(script):
    """The requests that reach the server."""
    requests = []

    def answer(stream, context):
        for request in stream:
            requests.append(request)
            yield pb.DetectResponse()

    script.on_stream = answer
    return requests


@pytest.fixture
def client(connect, script, sent):
    return connect(script.address)


def pixels_of(request):
    pixels = request.pixels
    assert pixels.format == pb.PIXEL_FORMAT_RGB
    return np.frombuffer(pixels.data, np.uint8).reshape(pixels.height, pixels.width, 3)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return videos.pattern(tmp_path_factory.mktemp("v") / "a.mp4", *videos.H264, *videos.uneven())


def test_frames_and_times_are_the_containers(client, sent, uneven):
    results = list(client.video(uneven, every=4, track=True, bgr=True))
    assert [(found.index, found.frame) for found in results] == list(enumerate(range(0, 30, 4)))
    times = videos.describe(uneven)[1][::4]
    assert [found.time for found in results] == pytest.approx(times)
    assert [request.time for request in sent] == pytest.approx(times)
    for request, wanted in zip(sent, videos.opencv_frames(uneven)[::4], strict=True):
        assert videos.distance(pixels_of(request), wanted) < 1
        assert not request.latest_only


def test_a_phones_video_is_upright(client, sent, uneven, tmp_path):
    if "-display_rotation" in run(program("ffmpeg"), "-h", "long").stdout:
        flags = ["-display_rotation", 90, "-i", uneven]
    else:
        flags = ["-i", uneven, "-metadata:s:v", "rotate=90"]
    turned = videos.ffmpeg(*flags, "-c", "copy", tmp_path / "a.mov")
    list(client.video(turned, every=100))
    assert pixels_of(sent[0]).shape == (160, 120, 3)
    assert videos.distance(pixels_of(sent[0]), videos.opencv_frames(turned)[0]) < 1


def test_bt709_in_ten_bits_has_its_true_colours(client, sent, tmp_path):
    colour = ["-f", "lavfi", "-i", "color=0x20C040:size=64x64,format=rgb24", "-frames:v", 1]
    flags = ["-vf", "scale=out_color_matrix=bt709,format=yuv420p10le", "-colorspace", "bt709"]
    list(client.video(videos.ffmpeg(*colour, *flags, *videos.H264, tmp_path / "a.mp4")))
    assert pixels_of(sent[0])[32, 32].tolist() == pytest.approx([0x20, 0xC0, 0x40], abs=3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_off_video_gives_its_whole_frames_and_then_the_place(client, tmp_path, name):
    sound = ["-f", "lavfi", "-i", "sine=duration=5"]  # It outlasts the pictures.
    pictures = videos.pattern(tmp_path / f"silent{name}", "-c:v", "mjpeg")
    flags = ["-c:v", "copy", "-c:a", "aac", "-b:a", "8k", "-movflags", "faststart"]
    path = videos.ffmpeg("-i", pictures, *sound, *flags, tmp_path / name)
    assert len(list(client.video(path))) == 30
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    results = []
    with pytest.raises(OSError, match="cut off") as caught:
        results.extend(client.video(path))
    assert 10 <= len(results) <= 16
    assert f"{name} from frame {len(results)}, at " in str(caught.value)


@pytest.mark.parametrize("name", ["a.wmv", "a.flv", "a.ts"])
def test_a_whole_video_whose_length_is_a_guess_ends_without_an_error(client, tmp_path, name):
    sources = ["testsrc2=size=64x64:rate=25:duration=0.4", "sine=duration=3"]
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    assert len(list(client.video(videos.ffmpeg(*inputs, tmp_path / name)))) == 10


def test_a_file_whose_name_looks_like_a_protocol(client, uneven, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "door:12.mp4").write_bytes(uneven.read_bytes())
    assert len(list(client.video("door:12.mp4", every=10))) == 3


def test_what_is_no_video_is_refused(client, tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"gone\.mp4"):
        next(client.video(tmp_path / "gone.mp4"))
    (tmp_path / "a.mp4").write_text("words")
    with pytest.raises(OSError, match=r"cannot open .*a\.mp4 as a video"):
        next(client.video(tmp_path / "a.mp4"))
    sound = videos.ffmpeg("-f", "lavfi", "-i", "sine=duration=0.1", tmp_path / "a.wav")
    with pytest.raises(OSError, match="has no video"):
        next(client.video(sound))
    with pytest.raises(ValueError, match="every must be"):
        client.video(sound, every=0)
    with pytest.raises(TypeError, match="use stream"):
        client.video([sound])
    monkeypatch.setattr("av.__version__", "14.2.0")
    with pytest.raises(ImportError, match="pip install -U av"):
        client.video(sound)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match="pip install av"):
        client.video(sound)


def has_hung_up(camera):
    before = camera.sent
    time.sleep(0.2)
    return camera.sent == before


def test_a_url_is_read_and_its_password_is_in_no_error(client, vga_photos):
    with MjpegCamera(vga_photos[:2], fps=100, password="open-sesame") as camera:
        with contextlib.closing(client.video(camera.url)) as results:
            assert [found.frame for found in itertools.islice(results, 3)] == [0, 1, 2]
        wait_until(lambda: has_hung_up(camera))
        with pytest.raises(OSError, match=r"http://127.*401") as caught:
            next(client.video(camera.url.replace("open", "shut")))
        assert "sesame" not in str(caught.value)
        assert caught.value.__cause__ is None
    closed = camera.url.partition("@")[2].partition("/")[0]
    for path in ("user=admin&password=sesame&channel=1", "x;password=sesame"):
        with pytest.raises(OSError, match=closed) as caught:
            next(client.video(f"rtsp://{closed}/{path}"))
        assert "sesame" not in str(caught.value)


def test_joined_recordings_and_an_avi_from_a_pipe_are_whole(client, tmp_path):
    part = videos.pattern(tmp_path / "a.ts", frames=5).read_bytes()
    (tmp_path / "joined.ts").write_bytes(2 * part)
    assert len(list(client.video(tmp_path / "joined.ts"))) == 10
    piped = videos.pattern(tmp_path / "a.avi", "-c:v", "mjpeg", "-seekable", 0, frames=5)
    assert len(list(client.video(piped))) == 5


def test_a_web_servers_certificate_is_checked(client, tmp_path, monkeypatch):
    videos.pattern(tmp_path / "a.mkv", frames=3)
    authority = Authority(tmp_path)
    with videos.web_server(tmp_path, authority.issue("web")) as root:
        with pytest.raises(OSError, match=r"a\.mkv"):
            next(client.video(f"{root}/a.mkv"))
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.ca))
        assert len(list(client.video(f"{root}/a.mkv"))) == 3


@pytest.mark.long
def test_rtsp_is_live(client, sent, tmp_path):
    clip = videos.pattern(tmp_path / "a.mp4", *videos.H264, "-g", 5, "-bf", 0)
    with RtspCameras(clip, tmp_path) as cameras:
        results = client.video(cameras.url(), track=True)
        times = [found.time for found in itertools.islice(results, 8)]
        results.close()
    assert times == sorted(set(times))
    assert 0.6 < times[-1] - times[0] < 10
    assert all(request.latest_only for request in sent)
