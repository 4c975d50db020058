"""Parity with detectron2, by the outputs that compare_detectron2.py recorded from it."""

import json

import numpy as np
import pytest
import torch
import yaml
from support.command import boxcar, detect
from support.detectron2_models import (
    CASES,
    SMALL,
    recorded,
    seeded_weights,
    write_model,
    write_pictures,
)
from support.loading import load
from support.parity import agreement, assert_parity

# Where SMALL differs from the zoo.
SIZES = ["--set", "min_size=400", "--set", "max_size=600", "--set", "box_detections_per_img=30"]
ANCHORS = "proposal_generator.anchor_generator.cell_anchors"


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture
def weights():
    return seeded_weights(SMALL)


def detections(result):
    return [json.loads(line)["detections"] for line in result.stdout.splitlines()]


def warnings(result):
    return [line for line in result.stderr.splitlines() if "warning" in line]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.quick
def test_a_config_leaves_nothing_to_assume(case, pictures, tmp_path):
    folder = write_model(tmp_path, seeded_weights(CASES[case]), CASES[case])
    result = boxcar("detect", "--model", folder, *pictures, "--strict")
    threshold = CASES[case].get("MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.05)
    assert_parity(detections(result), recorded(case), threshold)
    assert warnings(result) == []


@pytest.mark.parametrize("case", ["own_settings", "no_linear_layer"])
def test_model_yaml_can_say_all_that_a_config_does(case, pictures, tmp_path):
    folder = write_model(tmp_path, seeded_weights(CASES[case]), CASES[case])
    expected = detect(folder, pictures)
    (folder / "model.yaml").write_text(yaml.safe_dump({"format": 1} | load(folder).found))
    (folder / "config.yaml").unlink()
    assert detect(folder, pictures, "--strict") == expected


@pytest.mark.parametrize(("case", "name"), [("resnet", "resnet50"), ("resnext", "resnext50_4x4d")])
def test_without_a_config_the_zoos_settings_are_assumed(case, name, pictures, tmp_path):
    weights = {key: torch.from_numpy(array) for key, array in seeded_weights(CASES[case]).items()}
    path = tmp_path / "model_final.pth"
    torch.save({"model": weights, "trainer": {"iteration": 9}, "iteration": 9}, path)
    result = boxcar("detect", "--model", path, *pictures, *SIZES)
    assert_parity(detections(result), recorded(case), 0.05)
    assert f"loaded detectron2_fasterrcnn_{name}_fpn with 6 labels" in result.stderr
    assert "channel_order=bgr" in result.stderr.split("assumed")[1]
    refusal = boxcar("inspect", path, "--strict", status=1).stderr
    boxcar("inspect", path, "--strict", "--set", refusal.split()[-1])


@pytest.mark.parametrize(
    "setting",
    ["channel_order=rgb", "downsample_in_bottleneck=false", "pooler_type=ROIAlign"],
)
def test_the_comparison_would_show_torchvisions_ways(setting, weights, pictures, tmp_path):
    found = detect(write_model(tmp_path, weights, SMALL), pictures, "--set", setting)
    assert agreement(found, recorded("resnet"), 0.05)[0] < 0.5


def test_eighty_classes_are_cocos_if_the_user_or_the_config_says_so(pictures, tmp_path):
    config = SMALL | {"MODEL.ROI_HEADS.NUM_CLASSES": 80}
    folder = write_model(tmp_path, seeded_weights(config), config)
    assert "80: 0, 1" in boxcar("inspect", folder, "--strict").stdout
    assert "80: person, bicycle" in boxcar("inspect", folder, "--set", "labels=coco").stdout
    error = boxcar("inspect", folder, "--set", "labels=[a, b]", status=1).stderr
    assert "none for the background" in error

    write_model(folder, seeded_weights(config), config | {"DATASETS.TRAIN": '("coco_2017_train",)'})
    labels = load(folder).found["labels"]
    assert [labels[0], labels[11], labels[79]] == ["person", "stop sign", "toothbrush"]


def test_an_older_checkpoints_buffers_count_unless_there_is_a_config(weights, tmp_path):
    weights["pixel_mean"] = np.float32([1, 2, 3]).reshape(3, 1, 1)
    weights["pixel_std"] = np.ones((3, 1, 1), np.float32)
    for level, size in enumerate([32, 64, 128, 256, 512]):
        half = size / 2 * np.sqrt([[2, 0.5], [1, 1], [0.5, 2]])
        weights[f"{ANCHORS}.{level}"] = np.float32(np.hstack([-half, half]))
    result = boxcar("inspect", write_model(tmp_path, weights))
    assert "[1, 2, 3]" in result.stdout
    assert warnings(result) == []

    weights[f"{ANCHORS}.3"] *= 2
    error = boxcar("inspect", write_model(tmp_path, weights), status=1).stderr
    assert f"{ANCHORS}.3 are not the model zoo's" in error
    result = boxcar("inspect", write_model(tmp_path, weights, SMALL))
    assert "[103.53, 116.28, 123.675]" in result.stdout
    assert warnings(result) == []


def test_a_mask_and_keypoint_model_serves_its_boxes_with_one_warning(weights, pictures, tmp_path):
    for name in ["mask_head.mask_fcn1", "mask_head.predictor", "keypoint_head.score_lowres"]:
        weights[f"roi_heads.{name}.weight"] = np.ones((2, 2, 1, 1), np.float32)
    config = SMALL | {"MODEL.MASK_ON": True, "MODEL.KEYPOINT_ON": True}
    result = boxcar("detect", "--model", write_model(tmp_path, weights, config), *pictures)
    assert_parity(detections(result), recorded("resnet"), 0.05)
    (warning,) = warnings(result)
    assert "masks and keypoints; Boxcar serves its boxes only" in warning


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("bottom_up.", "", "C4 or DC5"),
        ("bottom_up.res", "bottom_up.layers", "another backbone"),
        ("box_predictor.", "box_predictor.0.", "Cascade R-CNN"),
        ("res3.0.conv3", "res3.0.conv2_offset", "deformable"),
        ("norm.running_", "other.", "group norm"),
        ("roi_heads.", "other.", "only proposes regions"),
    ],
)
def test_a_variant_is_refused_by_its_weights(old, new, words, weights, tmp_path):
    variant = {name.replace(old, new): array for name, array in weights.items()}
    assert words in boxcar("inspect", write_model(tmp_path, variant), status=1).stderr


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("featmap_names=[p2, p4]", "follow one another"),
        ("featmap_names=[0, 1]", "one of p2, p3, p4, p5, p6"),
        ("rpn_in_features=[p2, p3]", "anchor_sizes: the pyramid has 2 levels"),
        ("rpn_score_thresh=0.1", "not a setting of detectron2's Faster R-CNN"),
        ("architecture=fasterrcnn_resnet50_fpn", "detectron2_fasterrcnn_resnet50_fpn"),
    ],
)
def test_a_wrong_setting_is_named(setting, words, weights, tmp_path):
    folder = write_model(tmp_path, weights, SMALL)
    assert words in boxcar("inspect", folder, "--set", setting, status=1).stderr
