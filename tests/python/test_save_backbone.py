"""boxcar.save, for a Faster R-CNN whose backbone the server has no builder for."""

from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import boxcar
import pytest
import torch
from support import command
from support.onnx_files import export
from support.oracles import as_floats, torchvision_detections
from support.parity import assert_parity
from support.seeded import UNSATURATED, seed_weights
from support.server import as_dicts, serve
from torch import nn
from torchvision import models, ops
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import BackboneWithFPN, resnet_fpn_backbone
from torchvision.models.detection.rpn import AnchorGenerator

SMALL = {"min_size": 200, "max_size": 320, "rpn_post_nms_top_n_test": 50}


def on_one_map(backbone, channels):
    backbone.out_channels = channels
    return FasterRCNN(backbone, 5, rpn_anchor_generator=AnchorGenerator(((32, 64, 128),)), **SMALL)


def efficientnet():
    stages = {"3": "0", "5": "1", "7": "2"}
    backbone = BackboneWithFPN(models.efficientnet_b0().features, stages, [40, 112, 320], 64)
    return FasterRCNN(
        backbone, 5, rpn_anchor_generator=AnchorGenerator((24, 48, 96, 192), (0.5, 1, 2)), **SMALL
    )


def convnext():
    stages = [models.convnext.CNBlockConfig(32, 64, 1), models.convnext.CNBlockConfig(64, None, 2)]
    return on_one_map(models.ConvNeXt(stages, layer_scale=0.5).features, 64)


def changed_resnet():
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    backbone.body.layer2[1].relu = nn.SiLU()
    backbone.body.maxpool.ceil_mode = True
    backbone.body.layer1.register_forward_hook(lambda module, inputs, output: output / 2)
    return FasterRCNN(backbone, 5, **SMALL)


class Own(nn.Module):
    """Names its maps, and reads a size as a Python number, which tracing would bake in."""

    out_channels = 32

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.GroupNorm(4, 32), nn.Mish())
        self.coarse = nn.Conv2d(32, 32, 3, 2, 1)

    def forward(self, images):
        fine = self.fine(images)
        fine = fine - fine.sum(dim=3, keepdim=True) / torch.sym_float(fine.shape[3])
        return OrderedDict(fine=fine, coarse=self.coarse(fine))


def own():
    return FasterRCNN(
        Own(),
        5,
        rpn_anchor_generator=AnchorGenerator((32, 96), (0.5, 1, 2)),
        box_roi_pool=ops.MultiScaleRoIAlign(["fine", "coarse"], 7, 2, canonical_scale=80),
        **SMALL,
    )


def seeded(build, photos):
    images = [as_floats(photo) for photo in photos]
    return seed_weights(build(), lambda model: model(images), UNSATURATED, shift=1)


@pytest.fixture(scope="module")
def photos(sample_photos):
    return sample_photos[:4]


@pytest.mark.parametrize("build", [efficientnet, convnext, changed_resnet, own])
def test_parity_with_the_live_model(build, photos, tmp_path):
    model = seeded(build, photos)
    boxcar.save(model.train(), tmp_path)
    assert model.backbone.training
    assert len(list(tmp_path.glob("backbone-*.onnx"))) == 1
    expected = torchvision_detections(model.eval(), photos)
    assert_parity(command.detect(tmp_path, photos, "--strict"), expected, 0.05)


def test_it_batches_and_a_later_save_replaces_its_files(photos, seeded_rcnn, tmp_path):
    boxcar.save(seeded(convnext, photos), tmp_path)
    with serve(tmp_path, "--threads", 1) as server, ThreadPoolExecutor(12) as pool:
        alone = [as_dicts(server.detect(photo)) for photo in photos]
        assert [as_dicts(reply) for reply in pool.map(server.detect, photos * 3)] == alone * 3
    boxcar.save(seeded_rcnn(), tmp_path)
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".safetensors", ".yaml"]


def test_a_backbone_of_one_size_is_refused(photos, tmp_path):
    model = seeded(convnext, photos)
    boxcar.save(model, tmp_path)
    export(model.backbone, {"x": torch.zeros(1, 3, 64, 64)}, tmp_path / "fixed.onnx")
    error = command.boxcar("inspect", tmp_path, "--set", "backbone=fixed.onnx", status=1).stderr
    assert "batch, height and width free" in error

    torch.save(model.state_dict(), tmp_path / "other.pth")
    assert "boxcar.save" in command.boxcar("inspect", tmp_path / "other.pth", status=1).stderr


def test_a_backbone_that_cannot_be_exported_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"backbone: it is a Conv2d.*fails on a batch"):
        boxcar.save(on_one_map(nn.Conv2d(1, 8, 8, 8), 8), tmp_path / "model")
    assert not list(tmp_path.iterdir())
