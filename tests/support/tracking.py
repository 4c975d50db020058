"""Boxcar's tracker and the `trackers` package's ByteTrack on the same boxes, and their scores.

A sequence is a list of (seconds, rows), where a row is x1, y1, x2, y2, score and label. A tracker's
result has, for each frame, rows of x1, y1, x2, y2 and id for the boxes that have an id.
"""

import json
import subprocess

import motmetrics
import numpy as np
import supervision
from trackers import ByteTrackTracker

from support.command import boxcar
from support.paths import BUILD, shared

PROBE = BUILD / "tests/server/tracking/track_probe"
MOT_SEQUENCES = ["TUD-Campus", "TUD-Stadtmitte"]
MOT_RATE = 25


def _by_frame(name, file):
    rows = np.loadtxt(shared(f"data/mot15/{name}/{file}"), delimiter=",")
    rows[:, 4:6] += rows[:, 2:4]
    return [rows[rows[:, 0] == frame] for frame in range(1, int(rows[:, 0].max()) + 1)]


def mot15(name):
    """A sequence of public detections, and its true tracks."""
    sequence = [
        (frame / MOT_RATE, np.column_stack([rows[:, 2:7], np.zeros(len(rows))]))
        for frame, rows in enumerate(_by_frame(name, "det.txt"))
    ]
    return sequence, [rows[:, [2, 3, 4, 5, 1]] for rows in _by_frame(name, "gt.txt")]


def thinned(sequence, truth, share, seed):
    """With only about that share of the frames, chosen at random."""
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(sequence)) < share)
    return [sequence[i] for i in kept], [truth[i] for i in kept]


def detect_in_video(model, video, *flags):
    """The JSON of each frame, at a threshold of 0.25."""
    result = boxcar("detect", "--model", model, video, "--threshold=0.25", *flags)
    return [json.loads(line) for line in result.stdout.splitlines()]


def sequence_of(frames):
    def rows(found):
        return np.reshape([[*one["box"], one["score"], one["label_id"]] for one in found], (-1, 6))

    return [(frame["time"], rows(frame["detections"])) for frame in frames]


def boxcar_tracks(sequence, threshold):
    lines = (
        " ".join([repr(float(seconds)), *(f"{n:.9g}" for n in rows.flat)])
        for seconds, rows in sequence
    )
    text = subprocess.check_output([PROBE, str(threshold)], input="\n".join(lines), text=True)
    tracks = []
    for (_, rows), line in zip(sequence, text.splitlines(), strict=True):
        pairs = np.array([word.split(":") for word in line.split()], int).reshape(-1, 2)
        pairs = pairs[pairs[:, 1] > 0]
        tracks.append(np.column_stack([rows[pairs[:, 0], :4], pairs[:, 1]]))
    return tracks


def bytetrack_tracks(sequence, timed=False, **settings):
    """With `timed` it is told the frames' times, and otherwise counts frames."""
    tracker = ByteTrackTracker(**settings)
    tracks = []
    for seconds, rows in sequence:
        found = supervision.Detections(
            xyxy=rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int)
        )
        found = tracker.update(found, timestamp=seconds if timed else None)
        tracks.append(np.column_stack([found.xyxy, found.tracker_id])[found.tracker_id >= 0])
    return tracks


def mota_and_idf1(tracks, truth):
    """By motmetrics, in percent, with MOTChallenge's least overlap of 0.5."""
    tally = motmetrics.MOTAccumulator(auto_id=True)
    for found, true in zip(tracks, truth, strict=True):
        # Its own iou_matrix needs a function that NumPy 2 has dropped.
        overlaps = supervision.box_iou_batch(true[:, :4], found[:, :4])
        distances = np.where(overlaps >= 0.5, 1 - overlaps, np.nan)
        tally.update(true[:, 4].astype(int), found[:, 4].astype(int), distances)
    scores = motmetrics.metrics.create().compute(
        tally, metrics=["mota", "idf1"], return_dataframe=False
    )
    return np.array([scores["mota"], scores["idf1"]]) * 100


def ids_and_boxes(tracks):
    ids = np.concatenate(tracks)[:, 4]
    return len(set(ids)), len(ids)


def simulated_street(seed, rate=25, seconds=12, people=24):
    """Walkers who cross and hide each other, with a detector's noise, and their true tracks.

    A walker's score falls with the share of it that a nearer one covers.
    """
    random = np.random.default_rng(seed)
    feet = random.uniform([-300, 300], [1580, 700], (people, 2))
    speeds = random.normal(0, [0.6, 0.08], (people, 2))  # In heights a second.
    statures = random.uniform(0.28, 0.34, people)
    sequence, truth = [], []
    for frame in range(int(seconds * rate)):
        heights = feet[:, 1:] * statures[:, None]
        speeds += random.normal(0, [0.15, 0.03], (people, 2)) / rate**0.5
        feet = np.clip(feet + speeds * heights / rate, [-np.inf, 200], [np.inf, 900])
        sides = heights * [0.4, 1]
        boxes = np.hstack([feet - sides * [0.5, 1], feet + sides * [0.5, 0]])
        covers = supervision.box_iou_batch(boxes, boxes, supervision.OverlapMetric.IOS)
        hidden = (covers * (feet[:, 1] > feet[:, 1:])).max(axis=1)
        scores = np.minimum(0.9 - 0.9 * hidden**2 + random.normal(0, 0.06, people), 1)
        noise = random.normal(0, 0.03, (people, 4)) * np.tile(sides, 2) * (1 + hidden[:, None])
        inside = (feet[:, 0] > 0) & (feet[:, 0] < 1280)
        seen = inside & (scores > 0.1) & (random.random(people) > 0.03)
        rows = np.column_stack([boxes + noise, scores, np.zeros(people)])[seen]
        sequence.append((frame / rate, rows[np.argsort(-rows[:, 4])]))
        truth.append(np.column_stack([boxes, np.arange(people)])[inside])
    return sequence, truth
