"""The tracker against the `trackers` package's ByteTrack, on the same boxes."""

import functools

import numpy as np
import pytest
from support import tracking
from support.paths import shared
from support.videos import ffmpeg
from support.yolo import restored


def scores(cases, run):
    return np.mean([tracking.mota_and_idf1(run(sequence), truth) for sequence, truth in cases], 0)


def assert_as_good(cases):
    """In the mean MOTA and IDF1, whether ByteTrack counts frames or is told their times."""
    ours = scores(cases, lambda sequence: tracking.boxcar_tracks(sequence, 0.25))
    for settings in ({}, {"timed": True, "frame_rate": tracking.MOT_RATE}):
        theirs = scores(cases, lambda one, s=settings: tracking.bytetrack_tracks(one, **s))
        assert (theirs > 50).all()
        assert (ours >= theirs).all(), (ours, theirs, settings)


@pytest.mark.parametrize("name", tracking.MOT_SEQUENCES)
def test_mot15(name):
    assert_as_good([tracking.mot15(name)])


@pytest.mark.parametrize("name", tracking.MOT_SEQUENCES)
def test_mot15_with_half_of_its_frames_dropped(name):
    assert_as_good([tracking.thinned(*tracking.mot15(name), 0.5, seed) for seed in range(100, 105)])


def test_a_simulated_street_at_two_frames_a_second():
    assert_as_good([tracking.simulated_street(seed, rate=2) for seed in range(100, 103)])


def test_the_scores_notice_ids_that_do_not_last():
    _, truth = tracking.mot15("TUD-Campus")
    assert tracking.mota_and_idf1(truth, truth).tolist() == [100, 100]
    shifting = [np.add(rows, [0, 0, 0, 0, 100 * (i // 3)]) for i, rows in enumerate(truth)]
    assert (tracking.mota_and_idf1(shifting, truth) < [75, 25]).all()


def test_a_video_of_people(long_run, tmp_path):
    video = shared("data/video/one-by-one-person-detection.mp4")
    if not long_run:  # Two people, and some furniture that is taken for other things.
        video = ffmpeg("-i", video, "-an", "-c", "copy", "-frames:v", 270, tmp_path / "start.mp4")

    frames = functools.partial(tracking.detect_in_video, restored("yolo11n"), video)
    theirs = tracking.bytetrack_tracks(tracking.sequence_of(frames()))
    their_ids, their_boxes = tracking.ids_and_boxes(theirs)
    found = [one for frame in frames("--track") for one in frame["detections"]]
    ids = [one["track_id"] for one in found if "track_id" in one]
    assert their_boxes > 100
    assert sorted(set(ids)) == list(range(1, max(ids) + 1))
    assert max(ids) <= their_ids
    assert len(ids) >= 0.95 * their_boxes
    assert all("track_id" in one for one in found if one["score"] < 0.25)
