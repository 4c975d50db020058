"""Parity with torchvision's FCOS, SSD300 and SSDlite."""

import json
from functools import partial

import pytest
import torch
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.oracles import as_floats, torchvision_detections
from support.parity import assert_parity
from support.seeded import seed_weights
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.fcos import FCOSClassificationHead, FCOSRegressionHead

LONG = pytest.mark.long
UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 7}


@pytest.fixture(scope="module")
def photos(sample_photos):
    return sample_photos[:4]


@torch.no_grad()
def seeded(model, photos):
    seed_weights(model, lambda model: model([as_floats(photo) for photo in photos]), shift=0.5)
    if isinstance(model, detection.FCOS):  # Few cells pass, and their boxes have a size.
        model.head.classification_head.cls_logits.bias -= 4
        model.head.regression_head.bbox_reg.bias += 2
    return model


def saved(weights, tmp_path):
    torch.save(weights, tmp_path / "model.pth")
    return tmp_path / "model.pth"


def changed_fcos():
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, returned_layers=[3, 4])
    anchors = AnchorGenerator([(12,), (30,), (70,)], [(2.0,)] * 3)
    limits = {"score_thresh": 0.1, "nms_thresh": 0.3, "topk_candidates": 20}
    model = detection.FCOS(backbone, 3, 96, 160, anchor_generator=anchors, **limits)
    norm = partial(nn.GroupNorm, 8)
    model.head.classification_head = FCOSClassificationHead(256, 1, 3, 2, norm_layer=norm)
    model.head.regression_head = FCOSRegressionHead(256, 1, 1, norm)
    return model


def changed_ssdlite():
    limits = {"score_thresh": 0.3, "nms_thresh": 0.3, "topk_candidates": 5}
    model = detection.ssdlite320_mobilenet_v3_large(**UNTRAINED, **limits, image_mean=[0.3] * 3)
    steps = [14, 30, 50, 90, 120, 200]
    model.anchor_generator = DefaultBoxGenerator([[1.5, 4]] * 6, 0.1, 1.2, steps=steps, clip=False)
    model.transform.fixed_size = (224, 160)
    model.box_coder.weights = (8, 9, 4, 6)
    return model


@pytest.mark.parametrize(
    "name",
    [
        "ssdlite320_mobilenet_v3_large",
        "ssd300_vgg16",
        pytest.param("fcos_resnet50_fpn", marks=LONG),
    ],
)
def test_a_state_dict(name, photos, tmp_path):
    model = seeded(getattr(detection, name)(**UNTRAINED), photos[:2])
    path, expected = saved(model.state_dict(), tmp_path), torchvision_detections(model, photos)
    assert_parity(detect(path, photos), expected, model.score_thresh)
    assert json.loads(boxcar("inspect", path, "--json").stdout)["architecture"] == name


@pytest.mark.parametrize("build", [changed_fcos, changed_ssdlite])
def test_a_whole_pickled_model_brings_all_its_settings(build, photos, tmp_path):
    model = seeded(build(), photos)
    path, expected = saved(model, tmp_path), torchvision_detections(model, photos)
    assert_parity(detect(path, photos, "--strict"), expected, model.score_thresh)
    assert_parity(detect_on_gpu(path, photos), expected, model.score_thresh)


@LONG
def test_a_whole_pickled_ssd300(photos, tmp_path):
    model = seeded(detection.ssd300_vgg16(**UNTRAINED), photos[:2])
    found = detect(saved(model, tmp_path), photos, "--strict")
    assert_parity(found, torchvision_detections(model, photos), model.score_thresh)


@pytest.mark.parametrize(
    ("build", "layer"),
    [(changed_fcos, "head.regression_head.conv.2"), (changed_ssdlite, "backbone.extra.1.0.2")],
)
def test_a_changed_layer_is_refused(build, layer, tmp_path):
    model = build()
    model.set_submodule(layer, nn.Mish())
    error = boxcar("inspect", saved(model, tmp_path), status=1).stderr
    assert layer in error
    assert "Mish" in error


def test_anchors_that_do_not_fit_the_weights(tmp_path):
    path = saved(changed_ssdlite().state_dict(), tmp_path)
    error = boxcar("inspect", path, "--set", f"aspect_ratios={[[2]] * 6}", status=1).stderr
    assert "map 0 has 6 anchors at each location, but these ratios make 4" in error


def test_an_ssd_on_another_backbone(tmp_path):
    names = ["backbone.features.0.weight", "head.regression_head.module_list.0.weight"]
    path = saved({name: torch.zeros(1) for name in names}, tmp_path)
    error = boxcar("inspect", path, status=1).stderr
    assert "neither torchvision's VGG16 nor" in error
    assert "torch.onnx.export" in error
