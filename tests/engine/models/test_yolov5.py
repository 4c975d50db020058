"""The checkpoints of the older YOLOv5 repository, against the yolov5 package."""

import pytest
from support.command import detect
from support.gpu import detect_on_gpu
from support.parity import SCORE_TOLERANCE, assert_parity
from support.paths import shared
from support.yolov5_oracle import export_yolov5, yolov5_answers

LONG = pytest.mark.long


def test_the_released_model(coco_photos, long_run):
    path = shared("models/yolo/yolov5n.pt")
    photos = coco_photos if long_run else coco_photos[:20]
    found = detect(path, photos)
    assert_parity(found, yolov5_answers(path, photos), 0.25)
    assert {d["label"] for image in found for d in image if d["label_id"] == 0} == {"person"}


@pytest.mark.parametrize(
    "config",
    [
        "yolov5n-seg",
        *(
            pytest.param(name, marks=LONG)
            for name in [
                *["yolov5n6", "yolov5s-ghost", "yolov5s-transformer", "yolov5s-LeakyReLU"],
                *["yolov3-tiny", "yolov5-p7"],
            ]
        ),
    ],
)
def test_seeded_models(config, sample_photos, long_run, tmp_path):
    photos, path = sample_photos[:6], tmp_path / "best.pt"
    expected = yolov5_answers(path, photos, f"{config}.yaml", 384)
    assert_parity(detect(path, photos, "--strict"), expected, 0.25)
    if long_run and config == "yolov5n-seg":
        assert_parity(detect_on_gpu(path, photos), expected, 0.25)


@LONG
def test_the_export_of_a_segmentation_model(sample_photos, tmp_path):
    photos, path = sample_photos[:6], tmp_path / "best.pt"
    expected = yolov5_answers(path, photos, "yolov5n-seg.yaml", 384)
    found = detect(export_yolov5(path, 384), photos, "--set", "fixed_size=[384, 384]")
    assert_parity(found, expected, 0.25)


@LONG
def test_a_classifier(sample_photos, tmp_path):
    photos, path = sample_photos[:6], tmp_path / "best.pt"
    expected = yolov5_answers(path, photos, "yolov5n-cls.yaml", 128)
    for image, scores in zip(detect(path, photos, "--strict"), expected, strict=True):
        best = sorted(scores, reverse=True)[:5]
        assert [d["score"] for d in image] == pytest.approx(best, abs=SCORE_TOLERANCE)
        assert [scores[d["label_id"]] for d in image] == pytest.approx(best, abs=SCORE_TOLERANCE)
