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
from detectron2.modeling.roi_heads import box_head, fast_rcnn, keypoint_head, mask_head
from torch import nn

from boxcar._save.modules import check_behaviour, check_takes_rgb, refuse
from boxcar._save.settings import HEADS

_NORMS = (layers.FrozenBatchNorm2d, layers.NaiveSyncBatchNorm, nn.BatchNorm2d, nn.SyncBatchNorm)
_BODY = r"backbone\.bottom_up"
_RPN_CONV = r"proposal_generator\.rpn_head\.conv(\.conv\d+)?"
_POOLER = r"roi_heads\.(box|mask|keypoint)_pooler"
_HEAD_CONV = r"roi_heads\.(box_head\.conv|mask_head\.mask_fcn)\d+"
_UPSAMPLING = r"roi_heads\.(mask_head\.deconv|keypoint_head\.score_lowres)"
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
    _POOLER: (poolers.ROIPooler,),
    rf"{_POOLER}\.level_poolers": (nn.ModuleList,),
    rf"{_POOLER}\.level_poolers\.\d": (layers.ROIAlign,),
    r"roi_heads\.box_head": (box_head.FastRCNNConvFCHead,),
    _HEAD_CONV: (layers.Conv2d,),
    r"roi_heads\.box_head\.flatten": (nn.Flatten,),
    r"roi_heads\.box_predictor": (fast_rcnn.FastRCNNOutputLayers,),
    r"roi_heads\.(box_head\.fc\d+|box_predictor\.(cls_score|bbox_pred))": (nn.Linear,),
    rf"({_RPN_CONV}|{_HEAD_CONV})\.activation": (nn.ReLU,),
    r"roi_heads\.box_head\.fc_relu\d+": (nn.ReLU,),
    r"roi_heads\.mask_head": (mask_head.MaskRCNNConvUpsampleHead,),
    r"roi_heads\.keypoint_head": (keypoint_head.KRCNNConvDeconvUpsampleHead,),
    r"roi_heads\.(mask_head\.predictor|keypoint_head\.conv_fcn\d+)": (layers.Conv2d,),
    r"roi_heads\.(mask_head\.deconv_relu|keypoint_head\.conv_fcn_relu\d+)": (nn.ReLU,),
    _UPSAMPLING: (nn.ConvTranspose2d,),
    r"(backbone|roi_heads)\..*\.norm": _NORMS,
}


class Layers:
    def __init__(self, model: Any, heads: list[str]) -> None:
        unserved = ("sem_seg_head", *(f"roi_heads.{head}_" for head in HEADS if head not in heads))
        self.weights: dict[str, Any] = {}
        self.epsilons: dict[str, float] = {}
        parts = {p: m for p, m in model.named_modules() if not p.startswith(unserved)}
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
            elif isinstance(module, nn.ConvTranspose2d):
                side, padding = (2, 0) if path.endswith(".deconv") else (4, 1)
                _check_window(path, module, side, 2, padding)
                if module.output_padding != (0, 0) or module.groups != 1:
                    refuse(path, "it has an output_padding or groups")
        if "keypoint" in heads and model.roi_heads.keypoint_head.up_scale != 2:
            refuse("roi_heads.keypoint_head", "its up_scale is not 2")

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


def _check_window(path: str, conv: Any, side: int, stride: int, padding: int) -> None:
    stock = {
        "kernel_size": (side, side),
        "stride": (stride, stride),
        "dilation": (1, 1),
        "padding": (padding, padding),
    }
    for name, expected in stock.items():
        if (found := getattr(conv, name)) != expected:
            refuse(path, f"its {name} is {found!r}, where Boxcar has {expected!r}")


def _check_convolution(path: str, conv: Any, stride: int) -> None:
    side = conv.kernel_size[0]
    _check_window(path, conv, side, stride, side // 2)
    activation = getattr(conv, "activation", None)
    wants_relu = re.fullmatch(rf"{_RPN_CONV}|{_HEAD_CONV}", path)
    is_relu = isinstance(activation, nn.ReLU) or activation in (nn.functional.relu, torch.relu_)
    if not (is_relu if wants_relu else activation is None):
        refuse(path, f"its activation is {activation}")
