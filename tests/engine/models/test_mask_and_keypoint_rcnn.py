"""Parity with torchvision's Mask and Keypoint R-CNN, on seeded weights."""

import copy
import re
from collections import OrderedDict

import boxcar as client
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from support.command import boxcar, detect
from support.oracles import as_floats, torchvision_detections, upright
from support.parity import SCORE_TOLERANCE, assert_parity
from support.paths import BOXCAR
from support.quantize import ANY_DROP, quantize
from support.seeded import UNSATURATED, seed_weights
from torch import nn
from torchvision import models, ops
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.transforms import v2

SMALL = {"min_size": 192, "max_size": 256, "rpn_post_nms_top_n_test": 50}
SMALL |= {"box_detections_per_img": 10}
LEVELS = ["0", "1", "2", "3"]


def flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def seeded(model, photo):
    torch.manual_seed(1)
    for layer in model.modules():
        if isinstance(layer, nn.ConvTranspose2d):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.normal_(layer.bias, std=0.02)
    return seed_weights(model, lambda model: model([as_floats(photo)]), UNSATURATED)


def with_both_heads(mask_pool, keypoint_pool, dilation=1, norm=None):
    network = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1])
    stages = {f"layer{i + 1}": level for i, level in enumerate(LEVELS)}
    model = detection.MaskRCNN(
        BackboneWithFPN(network, stages, [64, 128, 256, 512], 32),
        box_head=TwoMLPHead(32 * 49, 64),
        box_predictor=FastRCNNPredictor(64, 4),
        mask_roi_pool=mask_pool,
        mask_head=MaskRCNNHeads(32, [32, 24], dilation, norm),
        mask_predictor=MaskRCNNPredictor(24, 40, 4),
        **SMALL,
    )
    model.roi_heads.keypoint_roi_pool = keypoint_pool
    model.roi_heads.keypoint_head = KeypointRCNNHeads(32, [48, 32])
    model.roi_heads.keypoint_predictor = KeypointRCNNPredictor(32, 3)
    return model


@pytest.fixture(scope="module")
def pictures(mixed_photos, tmp_path_factory):
    paths = [tmp_path_factory.mktemp("pictures") / "picture.png" for _ in mixed_photos]
    for path, photo in zip(paths, mixed_photos, strict=True):
        image = upright(photo)
        image.thumbnail((400, 400))
        image.save(path)
    return paths


@pytest.fixture(scope="module")
def usual(pictures):
    pools = [ops.MultiScaleRoIAlign(LEVELS, 14, 2) for _ in range(2)]
    return seeded(with_both_heads(*pools), pictures[0])


@pytest.fixture(scope="module")
def state_dict(usual, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.pth"
    torch.save(usual.state_dict(), path)
    return path


def without(key, found):
    return [[{k: v for k, v in one.items() if k != key} for one in some] for some in found]


@pytest.mark.quick
def test_a_state_dict_gives_masks_and_keypoints(usual, state_dict, pictures):
    found = detect(state_dict, pictures, *flags(SMALL))
    expected = torchvision_detections(usual, pictures)
    assert_parity(found, expected, 0.05)
    for ours, theirs in zip(found, expected, strict=True):
        scores = [np.array(side[0]["keypoints"])[:, 2] for side in (ours, theirs)]
        np.testing.assert_allclose(*scores, atol=SCORE_TOLERANCE)
    assert detect(state_dict, pictures[:1], *flags(SMALL | {"box_score_thresh": 1})) == [[]]


def test_the_details_follow_the_boxes_that_a_last_nms_keeps(state_dict, pictures):
    everything = detect(state_dict, pictures, *flags(SMALL))
    kept = detect(state_dict, pictures, *flags(SMALL | {"class_agnostic_nms_thresh": 0.05}))
    assert 0 < sum(map(len, kept)) < sum(map(len, everything))
    assert all(one in whole for some, whole in zip(kept, everything, strict=True) for one in some)


def test_the_names_from_before_torchvision_0_13(usual, state_dict, pictures, tmp_path):
    def old(name):
        return re.sub(r"mask_head\.(\d)\.0", lambda m: f"mask_head.mask_fcn{int(m[1]) + 1}", name)

    torch.save({old(name): t for name, t in usual.state_dict().items()}, tmp_path / "old.pth")
    expected = detect(state_dict, pictures[:1], *flags(SMALL))
    assert detect(tmp_path / "old.pth", pictures[:1], *flags(SMALL)) == expected

    model = copy.deepcopy(usual)
    layers = OrderedDict()
    for number, (convolution, relu) in enumerate(model.roi_heads.mask_head, 1):
        layers |= {f"mask_fcn{number}": convolution, f"relu{number}": relu}
    model.roi_heads.mask_head = nn.Sequential(layers)
    torch.save(model, tmp_path / "whole.pth")
    assert detect(tmp_path / "whole.pth", pictures[:1], "--strict") == expected


def test_a_pickle_and_a_saved_folder_keep_the_heads_settings(pictures, tmp_path):
    masks = ops.MultiScaleRoIAlign(["1", "2"], 9, 0, canonical_scale=40, canonical_level=3)
    keypoints = ops.MultiScaleRoIAlign(["0", "1", "2"], 6, 1, canonical_scale=60)
    model = seeded(with_both_heads(masks, keypoints, 2, nn.BatchNorm2d), pictures[0])
    expected = torchvision_detections(model, pictures)
    torch.save(model, tmp_path / "model.pth")
    assert_parity(detect(tmp_path / "model.pth", pictures, "--strict"), expected, 0.05)

    folder = client.save(model, tmp_path / "saved", keypoint_names=["head", "hip", "tail"])
    assert_parity(detect(folder, pictures, "--strict"), expected, 0.05)
    with pytest.raises(ValueError, match="17 names, but the model has 3"):
        client.save(model, tmp_path / "other", keypoint_names="coco")


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("mask_on=false", "mask"),
        ("ignore_weights=roi_heads.mask_head", "mask"),
        ("ignore_weights=[roi_heads.keypoint_predictor]", "keypoints"),
    ],
)
def test_a_head_can_be_left_out(setting, key, state_dict, pictures):
    expected = without(key, detect(state_dict, pictures[:1], *flags(SMALL)))
    assert detect(state_dict, pictures[:1], *flags(SMALL), "--set", setting) == expected


@pytest.mark.parametrize(
    ("path", "attribute", "value", "head"),
    [
        ("mask_predictor.conv5_mask", "padding", (1, 1), "mask"),
        ("mask_predictor", "relu", nn.SiLU(), "mask"),
        ("mask_head.1.0", "stride", (2, 2), "mask"),
        ("keypoint_predictor", "up_scale", 4, "keypoint"),
        ("keypoint_head", "1", nn.GELU(), "keypoint"),
    ],
)
def test_a_changed_head_is_refused_with_the_way_to_the_rest(
    path, attribute, value, head, usual, tmp_path
):
    model = copy.deepcopy(usual)
    setattr(model.roi_heads.get_submodule(path), attribute, value)
    torch.save(model, tmp_path / "model.pth")
    error = boxcar("inspect", tmp_path / "model.pth", status=1).stderr
    assert f"roi_heads.{path}" in error
    assert error.endswith(f"--set {head}_on=false\n")
    boxcar("inspect", tmp_path / "model.pth", "--strict", "--set", f"{head}_on=false")

    with pytest.raises(ValueError, match=f"{path}.*{head}_on=False"):
        client.save(model, tmp_path / "saved")
    boxcar("inspect", client.save(model, tmp_path / "saved", **{f"{head}_on": False}), "--strict")


def test_only_a_folder_that_was_quantized_with_its_heads_serves_them(
    state_dict, pictures, vga_photos, tmp_path
):
    quantize(state_dict, vga_photos[:12], tmp_path / "new", *ANY_DROP, *flags(SMALL))
    assert {"mask", "keypoints"} <= detect(tmp_path / "new", pictures[:1])[0][0].keys()

    # Earlier releases stored the heads' weights, calibrated without them, and wrote no note.
    off = flags(SMALL | {"mask_on": "false", "keypoint_on": "false"})
    folder = tmp_path / "old"
    quantize(state_dict, vga_photos[:12], folder, *ANY_DROP, *off)
    expected = detect(folder, pictures)
    with safe_open(folder / "model.safetensors", "np") as file:
        tensors, notes = {n: file.get_tensor(n) for n in file.offset_keys()}, file.metadata()
    assert any("mask_head" in name for name in tensors)
    del notes["serves_heads"]
    save_file(tensors, folder / "model.safetensors", notes)
    settings = folder / "model.yaml"
    settings.write_text(re.sub(r"\w+_on: false\n", "", settings.read_text()))
    assert detect(folder, pictures) == expected


@pytest.mark.long
@pytest.mark.parametrize(
    "builder", ["maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2", "keypointrcnn_resnet50_fpn"]
)
def test_a_stock_model(builder, mixed_photos, tmp_path):
    few = {"rpn_post_nms_top_n_test": 200, "box_detections_per_img": 40}
    model = getattr(detection, builder)(weights=None, weights_backbone=None, **few)
    seeded(model, mixed_photos[0])
    # A seeded heatmap has many peaks of nearly one height, and eight random layers amplify rounding
    # until it chooses among them. So all but the first stay near the identity.
    for layer in list(model.roi_heads.keypoint_head or ())[2::2]:
        layer.weight.data = 0.2 * layer.weight.data + nn.init.dirac_(layer.weight.data.clone())
        layer.bias.data *= 0.2
    torch.save(model.state_dict(), tmp_path / "model.pth")
    assert builder in boxcar("inspect", tmp_path / "model.pth").stdout
    settings = flags(few | {"architecture": builder})
    found = detect(tmp_path / "model.pth", mixed_photos, "--strict", *settings)
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.05)


def test_verify_compares_masks_and_keypoints(usual, pictures, tmp_path):
    # torchvision cuts a mask's box to whole pixels, so a near tie there shifts the mask by one.
    # It takes over 100 detections for the 99% to allow for that.
    model = copy.deepcopy(usual)
    model.roi_heads.detections_per_img = 80

    def verify(steps=None, **settings):
        folder = client.save(model, tmp_path, steps, **settings)
        return client.verify(model, folder, pictures, steps, executable=BOXCAR)

    moves = [v2.ToImage(), v2.Pad([7, 20, 0, 3]), v2.Resize((380, 500))]
    for report in verify(), verify([*moves, v2.ToDtype(torch.float32, scale=True)]):
        assert str(report).startswith("The same boxes, masks and keypoints: ")
    report = verify(keypoint_on=False)
    assert report.stage == "keypoints"
    assert "Boxcar gives no keypoints" in report.detail
