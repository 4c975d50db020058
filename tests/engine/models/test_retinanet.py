"""Parity with torchvision's RetinaNet."""

import json
import re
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
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.models.detection.rpn import AnchorGenerator

UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 7}
SMALL = {"min_size": 200, "max_size": 300}
SMALL_FLAGS = ["--set", "min_size=200", "--set", "max_size=300"]


@torch.no_grad()
def seeded(model, photo):
    seed_weights(model, lambda model: model([as_floats(photo)]), {"bbox_reg": 0.3})
    # Few anchors pass, as in a trained model.
    model.head.classification_head.cls_logits.bias -= 5
    return model


def saved(weights, tmp_path):
    torch.save(weights, tmp_path / "model.pth")
    return tmp_path / "model.pth"


def changed_model():
    """A small one, with none of the stock settings."""
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, returned_layers=[3, 4])
    model = detection.RetinaNet(
        backbone,
        num_classes=3,
        min_size=96,
        max_size=160,
        image_mean=[0.2, 0.5, 0.7],
        anchor_generator=AnchorGenerator([(s, s * 1.4) for s in (20, 50, 99)], (0.3, 1.5)),
        head=RetinaNetHead(256, 4, 3, partial(nn.GroupNorm, 8)),
        score_thresh=0.01,
        nms_thresh=0.3,
        detections_per_img=40,
        topk_candidates=30,
    )
    model.box_coder.weights = (2, 3, 1, 4)
    return model


@pytest.mark.parametrize("name", ["retinanet_resnet50_fpn", "retinanet_resnet50_fpn_v2"])
def test_a_state_dict(name, mixed_photos, long_run, tmp_path):
    sizes, flags = ({}, []) if long_run else (SMALL, SMALL_FLAGS)
    model = seeded(getattr(detection, name)(**UNTRAINED, **sizes), mixed_photos[0])
    result = boxcar("detect", "--model", saved(model.state_dict(), tmp_path), *mixed_photos, *flags)
    found = [json.loads(line)["detections"] for line in result.stdout.splitlines()]
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.05)
    assert re.search(rf"{name}\b", result.stderr)
    assert ("--set batch_norm_eps=0" in result.stderr) == (name == "retinanet_resnet50_fpn")


def test_the_names_of_torchvision_before_0_13(mixed_photos, tmp_path):
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = seeded(detection.RetinaNet(backbone, 3, **SMALL), mixed_photos[0])

    def old(name):
        name = re.sub(r"(_blocks\.\d)\.0", r"\1", name)
        return re.sub(r"head\.conv\.(\d)\.0", lambda found: f"head.conv.{2 * int(found[1])}", name)

    weights = {old(name): tensor for name, tensor in model.state_dict().items()}
    assert "head.regression_head.conv.6.bias" in weights
    found = detect(saved({"model": weights}, tmp_path), mixed_photos, *SMALL_FLAGS)
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.05)


@pytest.mark.quick
def test_a_whole_pickled_model_brings_all_its_settings(mixed_photos, tmp_path):
    model = seeded(changed_model(), mixed_photos[0])
    path, expected = saved(model, tmp_path), torchvision_detections(model, mixed_photos)
    assert_parity(detect(path, mixed_photos, "--strict"), expected, 0.01)
    assert_parity(detect_on_gpu(path, mixed_photos), expected, 0.01)


def test_a_changed_layer_is_refused(tmp_path):
    model = changed_model()
    model.head.regression_head.conv[2][2] = nn.Mish()
    error = boxcar("inspect", saved(model, tmp_path), status=1).stderr
    assert "head.regression_head.conv.2.2" in error
    assert "Mish" in error


def test_other_anchors_in_a_state_dict_are_asked_for(tmp_path):
    error = boxcar("inspect", saved(changed_model().state_dict(), tmp_path), status=1).stderr
    assert "set anchor_sizes" in error
