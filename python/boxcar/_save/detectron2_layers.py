"""Checks that a detectron2 model is one that the server builds, and takes its weights.

A model does not keep its config, so there is no stock one to compare it with.
"""

import re
from typing import Any

import torch
from detectron2 import layers, modeling
from detectron2.modeling import anchor_generator, poolers
from detectron2.modeling.backbone import fpn, resnet
from detectron2.modeling.proposal_generator import rpn
from detectron2.modeling.roi_heads import box_head, fast_rcnn
from torch import nn

from boxcar._save.modules import check_behaviour, check_takes_rgb, refuse

_NORMS = (layers.FrozenBatchNorm2d, layers.NaiveSyncBatchNorm, nn.BatchNorm2d, nn.SyncBatchNorm)
_BODY = r"backbone\.bottom_up"
_RPN_CONV = r"proposal_generator\.rpn_head\.conv(\.conv\d+)?"
# What may stand at each path. The first that fits counts.
_PARTS: dict[str, tuple[type, ...]] = {
    "": (modeling.PanopticFPN, modeling.GeneralizedRCNN),
    "backbone": (fpn.FPN,),
    r"backbone\.top_block": (fpn.LastLevelMaxPool,),
    r"backbone\.fpn_(lateral|output)\d": (layers.Conv2d,),
    _BODY: (resnet.ResNet,),
    rf"{_BODY}\.stem": (resnet.BasicStem,),
    rf"{_BODY}\.res\d": (nn.Sequential,),
    rf"{_BODY}\.res\d\.\d+": (resnet.BottleneckBlock, resnet.BasicBlock),
    rf"{_BODY}\.(stem|res\d\.\d+)\.(conv\d|shortcut)": (layers.Conv2d,),
    "proposal_generator": (rpn.RPN,),
    r"proposal_generator\.rpn_head": (rpn.StandardRPNHead,),
    _RPN_CONV: (layers.Conv2d, nn.Sequential),
    r"proposal_generator\.rpn_head\.(objectness_logits|anchor_deltas)": (nn.Conv2d,),
    r"proposal_generator\.anchor_generator": (anchor_generator.DefaultAnchorGenerator,),
    r"proposal_generator\.anchor_generator\.cell_anchors": (anchor_generator.BufferList,),
    "roi_heads": (modeling.StandardROIHeads,),
    r"roi_heads\.box_pooler": (poolers.ROIPooler,),
    r"roi_heads\.box_pooler\.level_poolers": (nn.ModuleList,),
    r"roi_heads\.box_pooler\.level_poolers\.\d": (layers.ROIAlign,),
    r"roi_heads\.box_head": (box_head.FastRCNNConvFCHead,),
    r"roi_heads\.box_head\.conv\d+": (layers.Conv2d,),
    r"roi_heads\.box_head\.flatten": (nn.Flatten,),
    r"roi_heads\.box_predictor": (fast_rcnn.FastRCNNOutputLayers,),
    r"roi_heads\.(box_head\.fc\d+|box_predictor\.(cls_score|bbox_pred))": (nn.Linear,),
    rf"({_RPN_CONV}|roi_heads\.box_head\.conv\d+)\.activation": (nn.ReLU,),
    r"roi_heads\.box_head\.fc_relu\d+": (nn.ReLU,),
    r"(backbone|roi_heads)\..*\.norm": _NORMS,
}
_UNSERVED = ("roi_heads.mask_", "roi_heads.keypoint_", "sem_seg_head")


class Layers:
    def __init__(self, model: Any) -> None:
        self.weights: dict[str, Any] = {}
        self.epsilons: dict[str, float] = {}
        parts = {p: m for p, m in model.named_modules() if not p.startswith(_UNSERVED)}
        for path, module in parts.items():
            self._take(path, module)
        for path in ("backbone.top_block", "proposal_generator", "roi_heads"):
            if path not in parts:
                refuse(path, "it is missing")
        if getattr(model.backbone, "_square_pad", 0):
            refuse("backbone", "it pads each image to a square")
        stem = "backbone.bottom_up.stem.conv1"
        check_takes_rgb(stem, self.weights[f"{stem}.weight"])

        first = parts.get("backbone.bottom_up.res3.0")
        basic = isinstance(first, resnet.BasicBlock)
        self.stride_in_1x1 = first is None or first.conv1.stride[0] == 2
        strided = "conv1" if basic or self.stride_in_1x1 else "conv2"
        for path, module in parts.items():
            if isinstance(module, nn.Conv2d):
                halves = re.fullmatch(
                    rf"{_BODY}\.(stem\.conv1|res[345]\.0\.({strided}|shortcut))", path
                )
                _check_convolution(path, module, 2 if halves else 1)

    def _take(self, path: str, module: Any) -> None:
        kinds = next((kinds for at, kinds in _PARTS.items() if re.fullmatch(at, path)), ())
        kind = next((kind for kind in kinds if isinstance(module, kind)), None)
        if kind is None:
            expected = " or ".join(kind.__name__ for kind in kinds) or "nothing"
            refuse(path, f"it is a {type(module).__name__}, where Boxcar has {expected}")
        check_behaviour(path, module, kind)
        if kind in _NORMS:
            self.epsilons[path] = float(module.eps)
        for name in ("weight", "bias", "running_mean", "running_var"):
            if isinstance(tensor := getattr(module, name, None), torch.Tensor):
                self.weights[f"{path}.{name}"] = tensor
            elif kind in _NORMS:
                refuse(path, f"it has no {name}")


def _check_convolution(path: str, conv: Any, stride: int) -> None:
    side = conv.kernel_size[0]
    stock = {
        "kernel_size": (side, side),
        "stride": (stride, stride),
        "dilation": (1, 1),
        "padding": (side // 2, side // 2),
    }
    for name, expected in stock.items():
        if (found := getattr(conv, name)) != expected:
            refuse(path, f"its {name} is {found!r}, where Boxcar has {expected!r}")
    activation = getattr(conv, "activation", None)
    wants_relu = re.fullmatch(rf"{_RPN_CONV}|roi_heads\.box_head\.conv\d+", path)
    is_relu = isinstance(activation, nn.ReLU) or activation in (nn.functional.relu, torch.relu_)
    if not (is_relu if wants_relu else activation is None):
        refuse(path, f"its activation is {activation}")
