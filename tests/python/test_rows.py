"""A result's single detections, its filters, its JSON and its data frame."""

import dataclasses
import json

import boxcar
import numpy as np
import pandas as pd
import pytest
from support import command

CASES = [("seg", "rle"), ("seg", "polygons"), ("pose", "rle"), ("obb", "rle")]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def answers(request, built_program, detail_models, vga_photos):
    """A result, and the line that the command prints for the same request."""
    task, masks = request.param
    weights, photo = detail_models[task], vga_photos[0]
    with boxcar.load(weights, threads=1) as model:
        found = model.detect(photo, masks=masks, threshold=0.05)
    flags = ["--masks", masks, "--threshold", 0.05, "--threads", 1]
    assert len(found) >= 3
    line = command.boxcar("detect", "--model", weights, photo, *flags).stdout
    # Two spellings of one float32 may differ in their last digit.
    return found, json.loads(line, parse_float=lambda text: float(str(np.float32(text))))


@pytest.fixture
def street():
    return boxcar.Detections(
        boxes=np.arange(16, dtype=np.float32).reshape(4, 4),
        scores=np.array([0.9, 0.7, 0.3, 0.2], np.float32),
        label_ids=np.array([2, 0, 2, 7]),
        labels=["car", "person", "car", "cart"],
        track_ids=np.array([4, -1, 5, 6]),
        width=20,
        height=20,
        model="m",
        timings={},
    )


def test_json_is_what_the_command_prints(answers):
    found, printed = answers
    assert json.loads(found.to_json()) == printed
    assert list(found.to_dict()["detections"][0]) == list(printed["detections"][0])


def test_each_detection_has_all_its_fields(answers):
    found, printed = answers
    for i, (one, row) in enumerate(zip(found, printed["detections"], strict=True)):
        assert (one.label, one.label_id, one.rle) == (
            row["label"],
            row["label_id"],
            row.get("mask"),
        )
        for key in ["box", "score", "keypoints", "rotated_box"]:
            expected = np.float32(row[key]) if key in row else None
            np.testing.assert_array_equal(getattr(one, key), expected)
        np.testing.assert_array_equal(one.mask, found.mask(i) if found.details.masks else None)


def test_a_choice_keeps_every_column_in_step(answers):
    found, printed = answers
    masks, rows = found.masks, printed["detections"]
    assert found[[2, 0]].to_dict() == printed | {"detections": [rows[2], rows[0]]}
    assert found[1:].to_dict()["detections"] == rows[1:]
    np.testing.assert_array_equal(found[[2, 0]].masks, None if masks is None else masks[[2, 0]])
    assert found[:1].draw().size == (640, 480)


def test_a_data_frame_has_the_same_values_even_when_it_is_empty(answers):
    found, printed = answers
    table, expected = found.to_pandas(), pd.DataFrame(printed["detections"])
    np.testing.assert_array_equal(table.iloc[:, :4], np.float32(expected.pop("box").tolist()))
    expected = expected.astype({"score": np.float32})
    assert table.iloc[:, 4:].to_dict("records") == expected.to_dict("records")
    pd.testing.assert_frame_equal(found.filter(threshold=1).to_pandas(), table[:0])


def test_filters(street):
    def kept(*labels, **keywords):
        return [int(one.box[0]) // 4 for one in street.filter(*labels, **keywords)]

    assert kept() == [0, 1, 2, 3]
    assert kept("car") == kept(2) == kept(np.array([2])) == kept(iter(["car"])) == [0, 2]
    assert kept({"cart", 0}) == [1, 3]
    assert kept(0) == [1]
    assert kept(threshold=0.3) == [0, 1]
    assert kept("car", threshold=0.5) == [0]
    assert kept("dog") == kept([]) == []
    assert len(street[:0].filter("car", threshold=0.5)) == 0
    with pytest.raises(TypeError, match="threshold="):
        street.filter(0.5)
    with pytest.raises(ValueError, match="from 0 to 1"):
        street.filter(threshold=50)


def test_subscripts(street):
    assert repr(street[-1]) == "<Detection #6 cart 0.20 at (12, 13, 14, 15)>"
    assert street[np.int64(1)].label == "person"
    assert street[street.boxes[:, 0] > 5].labels == ["car", "cart"]
    assert len(street[[]]) == 0
    with pytest.raises(IndexError):
        street[4]
    with pytest.raises(TypeError, match="use filter"):
        street["car"]


def test_a_track_that_is_not_confirmed_has_no_id(street):
    assert [one.track_id for one in street] == [4, None, 5, 6]
    assert ["track_id" in row for row in street.to_dict()["detections"]] == [1, 0, 1, 1]
    assert street.to_pandas().track_id.tolist() == [4, pd.NA, 5, 6]


def test_a_frames_place_is_given_where_it_is_known(street):
    frame = dataclasses.replace(street, frame=3, time=0.12, camera="door")
    assert list(frame.to_dict().items())[:3] == [("source", "door"), ("frame", 3), ("time", 0.12)]
    assert "frame" not in street.to_dict()
