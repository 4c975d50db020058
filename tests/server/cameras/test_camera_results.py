"""What a camera's watchers get, and what the cameras share."""

import io
import itertools
import shutil

import grpc
import numpy as np
import pytest
from PIL import Image
from support.cameras import MjpegCamera, encode_clip, next_error, next_frames, watching
from support.command import run
from support.paths import program
from support.server import as_dicts, failure, pb, pb_grpc, serve, wait_until

FRAMES = "boxcar_camera_frames_total"
THRESHOLD = 0.5


@pytest.fixture(scope="module")
def wide_photo(vga_photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.jpg"
    Image.open(vga_photos[0]).resize((1280, 960)).save(path)
    return path


@pytest.fixture(scope="module")
def decoded(wide_photo):
    """The photo as FFmpeg decodes it."""
    path = wide_photo.with_suffix(".png")
    run(program("ffmpeg"), "-i", wide_photo, "-vf", "scale=flags=bicubic,format=rgb24", path)
    return path


@pytest.fixture(scope="module")
def house(light, wide_photo, small_frames):
    settings = [
        f"door.threshold={THRESHOLD}",
        "threshold=0.05",
        "yard.labels=red cell",
        "yard.fps=1",
    ]
    with (
        MjpegCamera([wide_photo], fps=8) as door,
        MjpegCamera(small_frames) as yard,
        serve(
            *(*light, "--log-format=json", "--max-watchers=4"),
            *("--camera", f"door={door.url}", f"yard={yard.url}"),
            *(f"--camera-set={setting}" for setting in settings),
        ) as server,
    ):
        yield server


def test_a_watcher_gets_the_frames_own_boxes_whoever_else_tracks(house, decoded):
    expected = as_dicts(house.detect(decoded, threshold=THRESHOLD))
    assert 0 < len(expected) < len(house.detect(decoded, threshold=0.1).detections)
    with watching(house, "door") as plain:
        (alone,) = next_frames(plain)
        assert (alone.camera, alone.width, alone.height) == ("door", 1280, 960)
        assert as_dicts(alone) == expected
        with watching(house, "door", track=True) as tracking:
            *_, before, last = next_frames(tracking, 8)
            beside = next(one for one in plain if one.frame >= before.frame)
    assert as_dicts(beside) == expected
    assert not any(found.HasField("track_id") for found in beside.detections)
    ids = [found.track_id for found in last.detections]
    assert sorted(ids) == list(range(1, len(expected) + 1))
    assert ids == [found.track_id for found in before.detections]


def test_a_camera_that_tracks_has_its_own_limits(light, wide_photo):
    settings = ["track=true", "busy.threshold=0.5", "busy.max_detections=1", "empty.threshold=1"]
    with (
        MjpegCamera([wide_photo], fps=8) as busy,
        MjpegCamera([wide_photo], fps=2) as empty,
        serve(
            *(*light, "--camera", f"busy={busy.url}", f"empty={empty.url}"),
            *(f"--camera-set={setting}" for setting in settings),
        ) as server,
    ):
        with watching(server, "empty") as watch:
            (nothing,) = next_frames(watch)
        with watching(server, "busy") as watch:
            *_, last = next_frames(watch, 4)
    assert nothing.tracked and not nothing.detections
    assert last.tracked and [found.track_id for found in last.detections] == [1]


def test_only_those_who_ask_get_a_picture_which_is_reduced(house, decoded):
    with watching(house, "door", pictures=True) as asking, watching(house, "door") as other:
        picture = Image.open(io.BytesIO(next_frames(asking)[0].picture))
        assert not any(one.picture for one in next_frames(other, 2))
    assert (picture.format, picture.size) == ("JPEG", (640, 480))
    expected = np.asarray(Image.open(decoded).reduce(2), dtype=float)
    assert np.abs(np.asarray(picture) - expected).mean() < 4


def test_a_camera_has_its_own_labels_and_rate(house):
    with watching(house, "yard") as watch:
        frames = next_frames(watch, 3)
    assert {found.label for one in frames for found in one.detections} == {"red cell"}
    assert frames[2].frame - frames[0].frame >= 5


def test_a_watcher_that_does_not_read_loses_results_and_holds_nobody_up(house):
    options = [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)]
    with (
        grpc.insecure_channel(house.address, options) as channel,
        watching(house, "door", stub=pb_grpc.DetectorStub(channel), pictures=True) as slow,
        watching(house, "door") as quick,
    ):
        seen = []
        while house.metric("boxcar_camera_results_lost_total") < 3:
            seen.append(next(quick).frame)
        seen += [one.frame for one in next_frames(quick, 2)]
        late = [one.frame for one in itertools.takewhile(lambda one: one.frame < seen[-1], slow)]
    assert late == sorted(late)
    assert len(set(seen[:-1]) - set(late)) >= 3


def test_watchers_are_counted_and_limited_and_name_a_camera(house):
    def refusal(camera):
        return failure(next, house.stub.Watch(pb.WatchRequest(camera=camera), timeout=60))

    for name in "", "gate":
        code, message = refusal(name)
        assert code == grpc.StatusCode.NOT_FOUND
        assert "'door', 'yard'" in message
    wait_until(lambda: house.metric("boxcar_camera_watchers") == 0)
    calls = [house.stub.Watch(pb.WatchRequest(camera="yard")) for _ in range(4)]
    wait_until(lambda: house.metric("boxcar_camera_watchers", camera="yard") == 4)
    code, message = refusal("door")
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "--max-watchers" in message
    for call in calls:
        call.cancel()
    wait_until(lambda: house.metric("boxcar_camera_watchers") == 0)
    with watching(house, "door") as watch:
        assert next_frames(watch)


def test_the_request_log_has_requests_and_no_frames(house, cells):
    wait_until(lambda: house.metric(FRAMES, status="ok") > 2)
    house.detect(cells, id="mine")
    wait_until(lambda: any(line.get("id") == "mine" for line in house.records("request")))
    assert {line["protocol"] for line in house.records("request")} <= {"grpc", "http"}


def test_a_slow_model_gets_the_newest_frames_in_shared_batches_and_requests_get_their_turn(
    served_models, small_frames, cells
):
    with MjpegCamera(small_frames, fps=40) as camera:
        cameras = [f"--camera={name}={camera.url}" for name in "abc"]
        flags = ["--threads=1", "--camera-timeout=5m", "--set=rpn_post_nms_top_n_test=30"]
        with serve(served_models / "slow", *flags, *cameras) as server:
            wait_until(lambda: server.metric("boxcar_camera_up") == 3)

            def answered():
                rows = [s for s in server.samples() if s.name == FRAMES]
                return np.array([s.value for s in rows if s.labels["status"] == "ok"])

            start = answered()
            assert server.detect(cells).detections
            assert server.metric("boxcar_queue_depth") <= 3
            with watching(server, "a") as watch:
                next_frames(watch, 2)
                assert np.ptp(answered() - start) <= 2
                camera.stall()
                at_stall = answered()
                # The last frame of all is answered, with no backlog before it.
                while next(watch).frame != server.metric(FRAMES, camera="a") - 1:
                    pass
                assert max(answered() - at_stall) <= 3
            assert server.metric(FRAMES, status="skipped") > server.metric(FRAMES, status="ok")
            batches = server.metric("boxcar_batch_size_count")
            assert server.metric("boxcar_batch_size_sum") > batches


def test_a_frame_that_the_memory_budget_has_no_room_for_fails_alone(light, small_frames, tmp_path):
    Image.open(small_frames[0]).resize((4000, 3000)).save(tmp_path / "huge.jpg")
    with MjpegCamera([tmp_path / "huge.jpg"], fps=2) as huge, MjpegCamera(small_frames) as small:
        cameras = [f"--camera=huge={huge.url}", f"--camera=small={small.url}"]
        with serve(*light, "--max-memory=32MiB", "--threads=1", *cameras) as server:
            with watching(server, "huge") as watch:
                assert "--max-memory" in next_error(watch).error
                next_error(watch)
            with watching(server, "small") as watch:
                assert next_frames(watch)
            assert server.metric(FRAMES, camera="huge", status="failed") >= 2
            assert server.log().count("A frame of camera 'huge' failed") == 1


def test_a_camera_keeps_to_its_model_as_a_repository_changes(light, small_frames, tmp_path):
    def publish(name, version):
        shutil.copytree(light[0], tmp_path / "new")
        (tmp_path / "models" / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "new").rename(tmp_path / "models" / name / str(version))

    publish("first", 1)
    with MjpegCamera(small_frames, fps=4) as camera:
        flags = ["--repository", tmp_path / "models", "--watch-interval=50ms", *light[1:]]
        flags += [f"--camera=a={camera.url}", f"--camera=b={camera.url}"]
        with (
            serve(*flags, "--camera-set=b.model=second") as server,
            watching(server, "a") as a,
            watching(server, "b") as b,
        ):
            assert "no model is named 'second'" in next_error(b).error
            publish("second", 1)
            assert next_frames(b)[0].model == "second"
            publish("first", 2)
            for one in a:
                assert one.model == "first", one.error
                if one.model_version == 2:
                    break


def test_a_file_plays_at_its_own_pace_over_and_over_with_ids_for_all(light, vga_photos, tmp_path):
    clip = encode_clip(vga_photos[0], tmp_path / "clip.mp4", fps=5, seconds=1)
    with serve(*light, f"--camera=clip={clip}", "--track") as server, watching(server) as watch:
        frames = next_frames(watch, 8)
        assert server.metric("boxcar_camera_outages_total") == 0
    steps = [
        (b.time - a.time) / (b.frame - a.frame)
        for a, b in itertools.pairwise(frames)
        if a.frame // 5 == b.frame // 5
    ]
    assert steps == pytest.approx([0.2] * len(steps))
    assert frames[-1].frame < 60
    assert any(found.track_id for found in frames[-1].detections)


def test_the_servers_tiles_are_the_default_for_requests(light, cells):
    with serve(*light, "--tile=320", "--tile-overlap=0.1") as server:
        usual = as_dicts(server.detect(cells))
        assert usual == as_dicts(server.detect(cells, tile=320, tile_overlap=0.1))
        assert usual != as_dicts(server.detect(cells, tile=0))
        assert usual != as_dicts(server.detect(cells, tile_overlap=0.5))
