"""What a model from `boxcar.load` answers."""

import itertools
import json
import shutil
import socket
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import boxcar
import grpc
import numpy as np
import pytest
from PIL import Image
from support import command
from support.oracles import upright
from support.parity import assert_parity
from support.paths import shared
from support.videos import ffmpeg
from support.yolo import restored, ultralytics_detections

pytestmark = [
    pytest.mark.usefixtures("built_program"),
    pytest.mark.filterwarnings("ignore::boxcar.ModelWarning"),
]


@pytest.fixture(scope="module")
def model(built_program):
    with boxcar.load(restored("yolo11n"), threads=2) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def photos(coco_photos):
    return coco_photos[:8]


def rows(found):
    return found.to_dict()["detections"]


def as_float32(value):
    """Two spellings of one float32 may differ in their last digit."""
    return json.loads(json.dumps(value), parse_float=np.float32)


@pytest.mark.parametrize("iou", [None, 0.3])
def test_it_gives_the_frameworks_boxes(model, photos, iou):
    theirs = {} if iou is None else {"iou": iou}
    expected = ultralytics_detections(restored("yolo11n"), photos, conf=0.1, **theirs)
    found = [rows(model.detect(photo, threshold=0.1, nms_threshold=iou)) for photo in photos]
    assert_parity(found, expected, 0.1)


def test_every_kind_of_image_gives_the_commands_answer(model, photos, tmp_path):
    picture, file = upright(photos[0]), tmp_path / "photo.png"
    picture.save(file)
    (expected,) = command.detect(restored("yolo11n"), [file])
    assert (expected := as_float32(expected))
    array = np.asarray(picture)
    for image in [file, str(file), file.read_bytes(), picture, array, array.transpose(2, 0, 1)]:
        assert as_float32(rows(model.detect(image))) == expected
    found = model.detect(array[..., ::-1], bgr=True, request_id="mine")
    assert (as_float32(rows(found)), found.request_id) == (expected, "mine")
    assert found.draw().size == picture.size


def test_an_array_past_a_servers_limit_is_taken(model, photos):
    picture = upright(photos[0])
    large = np.asarray(picture.resize((5600, 4200), Image.Resampling.NEAREST))
    assert large.nbytes > 64 << 20
    found = model.detect(large)
    assert (found.width, found.height) == (5600, 4200)
    assert found.labels[0] in model.detect(picture).labels


def test_it_describes_itself(model):
    assert (model.name, model.labels[0], len(model.labels)) == ("yolo11n", "person", 80)
    assert model.details == boxcar.Details()
    assert (model.info.device, model.info.precision) == ("cpu", "f32")
    assert "80 labels (cpu, f32)" in repr(model)


def test_a_bad_request_raises_at_once_and_the_model_goes_on(model, photos):
    with pytest.raises(boxcar.RequestError, match="persn") as refused:
        model.detect(photos[0], labels=["persn"])
    assert refused.value.code == grpc.StatusCode.INVALID_ARGUMENT
    for image in [b"", b"no image"]:
        with pytest.raises(boxcar.RequestError):
            model.detect(image)
    assert len(model.detect(photos[0]))


def test_threads_get_their_own_answers(model, photos):
    expected = [rows(model.detect(photo)) for photo in photos]
    with ThreadPoolExecutor(8) as pool:
        streamed = pool.submit(lambda: list(map(rows, model.stream(photos))))
        assert list(map(rows, pool.map(model.detect, photos * 2))) == expected * 2
    assert streamed.result() == expected


def test_threads_wait_for_memory_and_an_image_that_can_never_fit_is_refused(photos):
    array = np.asarray(upright(photos[0]).resize((3000, 2000)))
    with boxcar.load(restored("yolo11n"), threads=1, max_memory="100MiB") as model:
        expected = rows(model.detect(array))
        with ThreadPoolExecutor(6) as pool:
            assert list(map(rows, pool.map(model.detect, [array] * 6))) == [expected] * 6
        assert list(map(rows, model.stream([array] * 6))) == [expected] * 6
        start = time.monotonic()
        with pytest.raises(boxcar.RequestError, match="RESOURCE_EXHAUSTED"):
            model.detect(np.zeros((6000, 6000), np.uint8))
        assert time.monotonic() - start < 20  # Its retries would take a minute.


def test_a_stream_goes_on_after_a_bad_image_and_can_be_left(model, photos):
    first, bad, last = model.stream([photos[0], b"no image", photos[1]], return_exceptions=True)
    assert isinstance(bad, boxcar.RequestError)
    assert [rows(first), rows(last)] == [rows(model.detect(photo)) for photo in photos[:2]]

    before = set(threading.enumerate())
    results = model.stream(itertools.cycle(photos))
    assert rows(next(results)) == rows(first)
    results.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert rows(model.detect(photos[1])) == rows(last)


def test_a_live_stream_drops_frames_and_answers_the_last(model, photos):
    def camera():
        for _ in range(100):
            yield photos[0]
            time.sleep(0.002)
        yield photos[1]

    results = list(model.stream(camera(), latest_only=True))
    assert len(results) < 101 == sum(1 + found.dropped for found in results)
    assert rows(results[-1]) == rows(model.detect(photos[1]))


def test_a_video_is_tracked_as_the_command_tracks_it(model, tmp_path):
    video = shared("data/video/one-by-one-person-detection.mp4")
    flags = ["-an", "-frames:v", 8, "-c:v", "png"]
    clip = ffmpeg("-ss", 8, "-i", video, *flags, tmp_path / "walk.mov")
    printed = command.boxcar("detect", "--model", restored("yolo11n"), clip, "--track").stdout
    expected = [json.loads(line) | {"source": ""} for line in printed.splitlines()]
    results = list(model.video(clip, track=True))
    assert as_float32([found.to_dict() for found in results]) == as_float32(expected)
    assert 1 in [one.track_id for one in results[-1]]
    table = results[-1].to_pandas()
    assert (table.frame[0], table.track_id[0]) == (7, results[-1][0].track_id)


def test_a_default_timeout_for_sockets_does_not_cut_a_call_short(photos):
    socket.setdefaulttimeout(0.001)
    try:
        with boxcar.load(restored("yolo11n"), threads=1) as model:
            assert len(model.detect(photos[0]))
    finally:
        socket.setdefaulttimeout(None)


def test_settings_are_keywords_and_those_assumed_are_warned_of(seeded_checkpoint, vga_photos):
    labels = ["background", "no", 'a "b", c: [d]', "é 🐈"]
    with pytest.warns(boxcar.ModelWarning, match="assumed .*max_size=1333") as caught:
        model = boxcar.load(
            seeded_checkpoint, labels=labels, min_size=np.int64(320), box_score_thresh=1e-05
        )
    assert [warning.filename for warning in caught] == [__file__] * len(caught)
    assert not any("min_size" in str(warning.message) for warning in caught)
    assert model.labels == labels
    assert model.info.threshold == pytest.approx(1e-05)
    assert set(model.detect(vga_photos[0]).labels) & set(labels)
    model.close()
    with pytest.raises(boxcar.LoadError, match="min_size"):
        boxcar.load(seeded_checkpoint, strict=True)


def test_a_model_that_says_everything_gives_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        boxcar.load(restored("yolo11n")).close()


def test_a_bad_model_raises_the_loaders_own_message(tmp_path):
    whole = restored("yolo11n").read_bytes()
    (tmp_path / "cut.pt").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.pt").write_text("not a model")
    for name in ["cut.pt", "text.pt", "missing.pt"]:
        printed = command.boxcar("inspect", tmp_path / name, status=1).stderr
        with pytest.raises(boxcar.LoadError, match=name) as failed:
            boxcar.load(tmp_path / name)
        assert str(failed.value) == printed.partition(" error: ")[2].rstrip()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"device": "tpu"}, "tpu"),
        ({"precision": "f8"}, "f8"),
        ({"threads": 0}, "^--threads: [^\n]*$"),
        ({"lables": ["cat"]}, "labels"),
    ],
    ids=str,
)
def test_a_bad_keyword_is_named(keywords, words):
    with pytest.raises(boxcar.LoadError, match=words):
        boxcar.load(restored("yolo11n"), **keywords)


def test_a_live_model_is_sent_to_save():
    with pytest.raises(TypeError, match=r"boxcar\.save"):
        boxcar.load(object())


def test_a_name_may_look_like_a_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(restored("yolo11n"), "--epoch=3 best.pt")
    with boxcar.load("--epoch=3 best.pt") as model:
        assert len(model.labels) == 80


def test_a_hubs_name_is_loaded_from_its_cache(tmp_path, monkeypatch):
    folder, commit = tmp_path / "models--owner--cells", "a" * 40
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(commit)
    (snapshot := folder / "snapshots" / commit).mkdir(parents=True)
    shutil.copy(restored("yolo11n"), snapshot / "best.pt")
    (snapshot / "model.yaml").write_text("format: 1\nweights: best.pt\n")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with boxcar.load("hf:owner/cells") as model:
        assert (model.name, len(model.labels)) == ("cells", 80)


def test_an_option_of_a_call_is_sent_to_detect():
    with pytest.raises(TypeError, match="threshold is a keyword of detect"):
        boxcar.load("best.pt", threshold=0.5)
