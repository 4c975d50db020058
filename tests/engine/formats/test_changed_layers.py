"""A whole pickled Faster R-CNN is refused wherever it differs from what the builder would make."""

import copy
import functools

import pytest
import torch
from support.loading import assert_same_weights, load, refusal
from torch import nn
from torchvision.models import detection, resnet
from torchvision.models.detection.backbone_utils import BackboneWithFPN, mobilenet_backbone
from torchvision.models.detection.faster_rcnn import (
    FastRCNNConvFCHead,
    FastRCNNPredictor,
    TwoMLPHead,
)
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead


def detector(backbone, levels, **parts):
    stock = {
        "rpn_anchor_generator": AnchorGenerator(((32,),) * levels, ((0.5, 1, 2),) * levels),
        "box_head": TwoMLPHead(backbone.out_channels * 49, 8),
        "box_predictor": FastRCNNPredictor(8, 2),
    }
    return detection.FasterRCNN(backbone, **stock | parts)


def basic():
    body = resnet.ResNet(resnet.BasicBlock, [1, 2, 1, 1])
    return detector(BackboneWithFPN(body, {"layer1": "0", "layer2": "1"}, [64, 128], 8), 3)


def improved():
    """The parts of fasterrcnn_resnet50_fpn_v2, on a dilated backbone."""
    body = resnet.ResNet(
        resnet.Bottleneck, [1, 2, 1, 1], replace_stride_with_dilation=[True, False, False]
    )
    backbone = BackboneWithFPN(body, {"layer2": "0"}, [512], 8, norm_layer=nn.BatchNorm2d)
    head = FastRCNNConvFCHead((8, 7, 7), [8, 8], [8], norm_layer=nn.BatchNorm2d)
    return detector(backbone, 2, box_head=head, rpn_head=RPNHead(8, 3, conv_depth=2))


def mobile():
    return detector(
        mobilenet_backbone(backbone_name="mobilenet_v3_large", weights=None, fpn=True), 3
    )


@functools.cache
def built(build):
    return build()


def saved(model, folder):
    torch.save(model, folder / "model.pth")
    return folder / "model.pth"


def halve(module, inputs, output):
    return output / 2


class OwnPredictor(FastRCNNPredictor):
    pass


@pytest.mark.parametrize("build", [basic, improved, mobile])
def test_a_stock_model_passes(build, tmp_path):
    loaded = load(saved(built(build), tmp_path))
    assert_same_weights(loaded, built(build).state_dict())
    assert loaded.warnings == []


@pytest.mark.parametrize(
    ("build", "path", "value", "words"),
    [
        (basic, "rpn.head.conv.0.1", nn.Mish(), "Mish"),
        (basic, "rpn.head.conv.0.1", nn.Identity(), "lacks its ReLU"),
        (basic, "rpn.head.conv", nn.Conv2d(8, 8, 3, padding=1), "Conv2d"),
        (basic, "rpn.head.conv.0.0.padding", (0, 0), "its padding"),
        (basic, "rpn.min_size", 8, "its min_size"),
        (basic, "rpn.anchor_generator.sizes", ((8,),) * 3, "cell_anchors"),
        (basic, "rpn.head._forward_hooks", {0: halve}, "forward hook"),
        (basic, "transform.resize", halve, "its resize is replaced"),
        (basic, "backbone.body.conv1.padding_mode", "reflect", "its padding_mode"),
        (basic, "backbone.body.maxpool.ceil_mode", True, "its ceil_mode"),
        (basic, "backbone.body.blur", nn.AvgPool2d(3, 1, 1), "AvgPool2d"),
        (basic, "backbone.body.layer2.1.relu", nn.SiLU(), "SiLU"),
        (basic, "backbone.body.layer2.1.conv2.dilation", (2, 2), "its dilation"),
        (basic, "backbone.fpn.layer_blocks.0.1", nn.ReLU(), "ReLU"),
        (basic, "backbone.fpn.extra_blocks", None, "missing"),
        (basic, "roi_heads.box_predictor", OwnPredictor(8, 2), "holds no code"),
        (improved, "roi_heads.box_head.4", nn.GELU(), "GELU"),
        (improved, "backbone.body.layer2.0.conv1.stride", (2, 2), "its stride"),
        (mobile, "backbone.body.8.block.0.2", nn.ReLU(), "Hardswish"),
        (mobile, "backbone.body.4.block.2.scale_activation", nn.Sigmoid(), "Hardsigmoid"),
        (mobile, "backbone.body.3.use_res_connect", False, "its use_res_connect"),
    ],
)
def test_a_changed_part_is_named(build, path, value, words, tmp_path):
    owner, _, name = path.rpartition(".")
    model = copy.deepcopy(built(build))
    setattr(model.get_submodule(owner), name, value)
    error = refusal(saved(model, tmp_path))
    assert f"the pickled model's '{owner}" in error
    assert words in error


def test_another_box_coder_is_refused(tmp_path):
    model = basic()
    model.rpn.box_coder.weights = (2, 2, 1, 1)
    assert "'rpn.box_coder' differs" in refusal(saved(model, tmp_path))
