"""Reads transformers' DETR."""

import copy
import re
from typing import Any

import torch
import transformers
from torch import nn

from boxcar._save import settings as rules
from boxcar._save.description import Description
from boxcar._save.modules import Comparison, check_takes_rgb, part_of, refuse
from boxcar._save.transformers_processor import read_preprocessing

_BODY = "model.backbone.model"
# timm's others, such as resnet50d and resnetblur50, can have the same weights and another forward.
_PLAIN_TIMM_RESNET = re.compile(
    r"(tv_|ig_|ssl_|swsl_|gluon_)?(resnet\d+(_v1b)?|wide_resnet\d+_2|resnext\d+_\d+x\d+d)(\..*)?"
)
_ATTENTION = ("head_dim", "scaling", "is_causal")
_ATTRIBUTES = {
    "DetrCrossAttention": _ATTENTION,
    "DetrMLPPredictionHead": ("num_layers",),
    "DetrSelfAttention": _ATTENTION,
    "DetrSinePositionEmbedding": ("num_position_features", "temperature", "normalize", "scale"),
    "ResNetBackbone": ("out_features",),
}
_RULES = {
    "do_resize": rules.FLAG,
    "fit_size": rules.SIZE,
    "pad_size": rules.SIZE,
    "interpolation": rules.INTERPOLATION,
    "rescale_factor": rules.number(1e-9, 1e9),
}
# The default of post_process_object_detection.
_THRESHOLD = 0.5


def describe(model: Any, transforms: Any, given: dict[str, Any]) -> Description:
    if int(transformers.__version__.partition(".")[0]) < 5:
        raise ValueError(
            "saving a DETR needs transformers 5 or later; with an earlier one, "
            "serve the folder that save_pretrained writes"
        )
    config = model.config
    if config.activation_function not in ("relu", "gelu", "silu", "swish"):
        refuse("activation_function", f"it is {config.activation_function!r}")
    backbone = _read_backbone(config.backbone_config)
    parts = Comparison(model, _build_stock(model), _ATTRIBUTES)
    first = next(iter(parts.weights))
    check_takes_rgb(first.removesuffix(".weight"), parts.weights[first])
    if len(epsilons := set(parts.epsilons.values())) > 1:
        refuse(_BODY, "its batch norms differ in their eps")

    found = {
        "encoder_attention_heads": config.encoder_attention_heads,
        "decoder_attention_heads": config.decoder_attention_heads,
        "activation_function": config.activation_function,
        "auxiliary_loss": bool(config.auxiliary_loss),
        **backbone,
        "batch_norm_eps": epsilons.pop(),
        "box_score_thresh": _THRESHOLD,
        "box_detections_per_img": len(parts.weights["model.query_position_embeddings.weight"]),
        **read_preprocessing(model, transforms),
    }
    classes = len(parts.weights["class_labels_classifier.weight"]) - 1
    # A config whose model has been given a new classifier still has the old one's names.
    names = config.id2label if len(config.id2label) == classes else None
    return Description(
        parts.weights,
        rules.settle(found, given, _RULES),
        classes,
        has_background=False,
        labels=[str(names.get(i, i)) for i in range(classes)] if names else None,
    )


def _build_stock(model: Any) -> Any:
    config = copy.deepcopy(model.config)
    config.encoder_layers = len(part_of(model, "model.encoder.layers", nn.ModuleList))
    config.decoder_layers = max(len(part_of(model, "model.decoder.layers", nn.ModuleList)), 1)
    with torch.device("meta"):
        return transformers.DetrForObjectDetection(config)


def _read_backbone(config: Any) -> dict[str, bool]:
    dilation = in_first_stage = in_bottleneck = False
    if config.model_type == "timm_backbone":
        if not _PLAIN_TIMM_RESNET.fullmatch(config.backbone):
            refuse(_BODY, f"it is timm's {config.backbone}, and not a plain ResNet or ResNeXt")
        if config.output_stride not in (None, 16, 32):
            refuse(_BODY, f"its output_stride is {config.output_stride}, and not 16 or 32")
        stages, dilation = 4, config.output_stride == 16
    elif config.model_type == "resnet":
        if config.hidden_act != "relu":
            refuse(_BODY, f"its hidden_act is {config.hidden_act!r}, and not 'relu'")
        if (stages := len(config.depths)) > 4:
            refuse(_BODY, f"it has {stages} stages, and the most is 4")
        in_first_stage = config.downsample_in_first_stage
        in_bottleneck = config.downsample_in_bottleneck
    else:
        refuse(_BODY, f"it is a {config.model_type}, and not a ResNet")
    if config.out_indices and config.out_indices[-1] not in (-1, stages):
        refuse(_BODY, f"it ends at stage {config.out_indices[-1]} of {stages}")
    return {
        "dilation": dilation,
        "downsample_in_first_stage": bool(in_first_stage),
        "downsample_in_bottleneck": bool(in_bottleneck),
    }
