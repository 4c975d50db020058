"""Builds the stock Faster R-CNN that is nearest to a live one, without weights."""

from typing import Any

import torch
from torch import nn
from torchvision import models, ops
from torchvision.models import resnet
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection import faster_rcnn, keypoint_rcnn, mask_rcnn, rpn
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.ops import feature_pyramid_network as fpn

from boxcar._save.modules import part_of, refuse, unwrap

ATTRIBUTES = {
    "InvertedResidual": ("use_res_connect",),
    "KeypointRCNNPredictor": ("up_scale",),
    "LastLevelP6P7": ("use_P5",),
    "RegionProposalNetwork": ("min_size",),
}

# The layers that can feed the pyramid, and their numbers in `returned_layers`.
_RESNET_STAGES = {f"layer{number}": number for number in range(1, 5)}
_MOBILENET_STAGES = {str(layer): number for number, layer in enumerate([0, 2, 4, 7, 13, 16])}


def build_stock(model: Any, heads: list[str], with_backbone: bool) -> tuple[Any, dict[str, Any]]:
    """The stock model with those heads, and the settings that say how it is put together."""
    with torch.device("meta"):
        backbone, settings = _backbone(model) if with_backbone else (nn.Conv2d(3, 1, 1), {})
        part_of(model, "rpn.head", rpn.RPNHead)
        depth = max(len(part_of(model, "rpn.head.conv", nn.Sequential)), 1)
        stock = faster_rcnn.FasterRCNN(
            backbone, 2, rpn_head=rpn.RPNHead(1, 1, depth), box_head=_box_head(model)
        )
        if "mask" in heads:
            settings["mask_dilation"] = _add_mask_head(model, stock.roi_heads)
        if "keypoint" in heads:
            _add_keypoint_head(model, stock.roi_heads)
    return GeneralizedRCNN(stock.backbone, stock.rpn, stock.roi_heads, stock.transform), settings


def _backbone(model: Any) -> tuple[Any, dict[str, Any]]:
    part_of(model, "backbone", BackboneWithFPN)
    body = part_of(model, "backbone.body", IntermediateLayerGetter)
    settings: dict[str, Any] = {}
    if "layer1" in body:
        stages = _RESNET_STAGES
        network, settings["replace_stride_with_dilation"] = _resnet(model, body)
    elif "0" in body:
        stages = _MOBILENET_STAGES
        network = models.mobilenet_v3_large().features
    else:
        refuse("backbone.body", "it is not torchvision's ResNet, ResNeXt or mobilenet_v3_large")
    if strays := [name for name in body.return_layers if name not in stages]:
        refuse("backbone.body", f"it returns {strays[0]}, which is none of {', '.join(stages)}")
    settings["returned_layers"] = [n for name, n in stages.items() if name in body.return_layers]

    part_of(model, "backbone.fpn", fpn.FeaturePyramidNetwork)
    extra = part_of(model, "backbone.fpn.extra_blocks", fpn.LastLevelMaxPool, fpn.LastLevelP6P7)
    stock_extra = None
    if isinstance(extra, fpn.LastLevelP6P7):
        p6 = part_of(model, "backbone.fpn.extra_blocks.p6", nn.Conv2d)
        stock_extra = fpn.LastLevelP6P7(p6.in_channels, p6.out_channels)
    norm = _norm_of(part_of(model, "backbone.fpn.inner_blocks.0", nn.Sequential))
    widths = [1] * len(body.return_layers)
    return BackboneWithFPN(network, body.return_layers, widths, 1, stock_extra, norm), settings


def _resnet(model: Any, body: Any) -> tuple[Any, list[bool]]:
    first = part_of(model, "backbone.body.layer1.0", resnet.BasicBlock, resnet.Bottleneck)
    bottleneck = isinstance(first, resnet.Bottleneck)
    depths, dilated = [], []
    for name in _RESNET_STAGES:
        path = f"backbone.body.{name}"
        depths.append(len(part_of(model, path, nn.Sequential)) if name in body else 1)
        may_dilate = bottleneck and name in body
        dilated.append(may_dilate and part_of(model, f"{path}.0.conv2", nn.Conv2d).stride[0] == 1)
    block = resnet.Bottleneck if bottleneck else resnet.BasicBlock
    return resnet.ResNet(block, depths, replace_stride_with_dilation=dilated[1:]), dilated[1:]


def _box_head(model: Any) -> Any:
    head = part_of(
        model, "roi_heads.box_head", faster_rcnn.TwoMLPHead, faster_rcnn.FastRCNNConvFCHead
    )
    if isinstance(head, faster_rcnn.TwoMLPHead):
        return faster_rcnn.TwoMLPHead(1, 1)
    layers = [unwrap(layer) for layer in head]
    convolutions = [layer for layer in layers if isinstance(layer, nn.Sequential)]
    linears = max(sum(isinstance(layer, nn.Linear) for layer in layers), 1)
    norm = _norm_of(convolutions[0]) if convolutions else None
    return faster_rcnn.FastRCNNConvFCHead((1, 1, 1), [1] * len(convolutions), [1] * linears, norm)


def _add_mask_head(model: Any, stock: Any) -> int:
    """Returns its dilation."""
    depth = len(part_of(model, "roi_heads.mask_head", mask_rcnn.MaskRCNNHeads))
    dilation, norm = 1, None
    if depth:
        norm = _norm_of(part_of(model, "roi_heads.mask_head.0", nn.Sequential))
        dilation = part_of(model, "roi_heads.mask_head.0.0", nn.Conv2d).dilation[0]
    stock.mask_roi_pool = ops.MultiScaleRoIAlign(["0"], 1, 1)
    stock.mask_head = mask_rcnn.MaskRCNNHeads(1, [1] * depth, dilation, norm)
    stock.mask_predictor = mask_rcnn.MaskRCNNPredictor(1, 1, 1)
    return dilation


def _add_keypoint_head(model: Any, stock: Any) -> None:
    modules = len(part_of(model, "roi_heads.keypoint_head", keypoint_rcnn.KeypointRCNNHeads))
    stock.keypoint_roi_pool = ops.MultiScaleRoIAlign(["0"], 1, 1)
    stock.keypoint_head = keypoint_rcnn.KeypointRCNNHeads(1, [1] * (modules // 2))
    stock.keypoint_predictor = keypoint_rcnn.KeypointRCNNPredictor(1, 1)


def _norm_of(block: Any) -> Any:
    """The `norm_layer` of a Conv2dNormActivation."""
    return nn.BatchNorm2d if len(block) > 1 and not isinstance(block[1], nn.ReLU) else None
