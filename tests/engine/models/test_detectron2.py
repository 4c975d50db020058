"""Parity with detectron2, by the outputs that compare_detectron2.py recorded from it."""

import json

import numpy as np
import pytest
import torch
import yaml
from pycocotools import mask as rle
from support.command import boxcar, detect
from support.detectron2_models import (
    CASES,
    SMALL,
    recorded,
    seeded_weights,
    write_model,
    write_pictures,
)
from support.gpu import detect_on_gpu
from support.loading import load
from support.parity import SCORE_TOLERANCE, agreement, assert_parity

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


@pytest.mark.parametrize("case", ["own_settings", "no_linear_layer", "own_heads"])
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


def test_without_a_config_the_heads_have_the_zoos_settings_and_detectron2s_scores(
    pictures, tmp_path
):
    weights = seeded_weights(CASES["heads"]) | {"sem_seg_head.predictor.bias": np.ones(2, "f")}
    few = ["--set=rpn_post_nms_top_n_test=200", "--set=box_detections_per_img=8"]
    result = boxcar("detect", "--model", write_model(tmp_path, weights), *pictures, *SIZES, *few)
    assert_parity(detections(result), recorded("heads"), 0.05)
    assert "loaded detectron2_maskrcnn_resnet50_fpn" in result.stderr
    (warning,) = warnings(result)
    assert "also predicts a semantic segmentation" in warning
    for ours, theirs in zip(detections(result), recorded("heads"), strict=True):
        scores = [np.array(side[0]["keypoints"])[:, 2] for side in (ours, theirs)]
        np.testing.assert_allclose(*scores, atol=SCORE_TOLERANCE)


@pytest.mark.long
def test_the_heads_on_the_emulated_gpu(pictures, tmp_path):
    folder = write_model(tmp_path, seeded_weights(CASES["heads"]), CASES["heads"])
    assert_parity(detect_on_gpu(folder, pictures), recorded("heads"), 0.05)
    ((half, *_),) = detect_on_gpu(folder, pictures[:1], "--precision=f16")
    whole = recorded("heads")[0][0]
    assert rle.iou([half["mask"]], [whole["mask"]], [0]) > 0.9
    assert np.median(np.abs(np.subtract(half["keypoints"], whole["keypoints"])[:, :2])) < 1


def test_a_head_that_the_config_turns_off_is_not_served(pictures, tmp_path):
    config = CASES["heads"] | {"MODEL.MASK_ON": False}
    folder = write_model(tmp_path, seeded_weights(CASES["heads"]), config)
    assert {"mask", "keypoints"} & detect(folder, pictures[:1])[0][0].keys() == {"keypoints"}


def test_a_model_with_heads_has_a_limit_on_its_detections(tmp_path):
    config = CASES["heads"] | {"TEST.DETECTIONS_PER_IMAGE": -1}
    (warning,) = warnings(boxcar("inspect", write_model(tmp_path, seeded_weights(config), config)))
    assert "1000 was taken" in warning


@pytest.mark.parametrize(
    ("config", "old", "new", "words"),
    [
        ({"MODEL.ROI_MASK_HEAD.NAME": "PointRendMaskHead"}, "", "", "'PointRendMaskHead'"),
        ({"MODEL.ROI_MASK_HEAD.NORM": "GN"}, "", "", "ROI_MASK_HEAD.NORM is 'GN'"),
        ({"MODEL.ROI_MASK_HEAD.POOLER_TYPE": "ROIPool"}, "", "", "'ROIPool'"),
        (None, "mask_head.deconv", "mask_head.point_head.fc1", "PointRend"),
        (None, "mask_fcn1.norm.running_", "mask_fcn1.other.", "group norm"),
        (None, "mask_head.deconv", "mask_head.other", "not the stock one"),
    ],
)
def test_another_mask_head_is_refused_with_the_way_to_its_boxes(config, old, new, words, tmp_path):
    stock = CASES["own_heads"]
    weights = {name.replace(old, new): array for name, array in seeded_weights(stock).items()}
    folder = write_model(tmp_path, weights, config and stock | config)
    error = boxcar("inspect", folder, status=1).stderr
    assert words in error
    assert "keypointrcnn" in boxcar("inspect", folder, "--set", error.split()[-1]).stdout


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
