"""Seeded RT-DETRs and D-FINEs from transformers, and their weights under their authors' names."""

import re

import torch
import transformers

from support.oracles import upright
from support.seeded import seed_weights

# Each layer samples where the last put its boxes, so large moves would amplify rounding.
SMALL_MOVES = {"sampling_offsets": 0.3, "layers.2": 0.1, "output_proj": 0.5}


def resnet(depths=(1, 2, 1, 1), layer_type="basic", widths=(16, 32, 48, 64), **options):
    sizes = {"embedding_size": 64 if widths[0] >= 64 else 16, "hidden_sizes": list(widths)}
    return transformers.RTDetrResNetConfig(
        depths=list(depths), layer_type=layer_type, **sizes, **{"out_indices": [2, 3, 4]} | options
    )


def hgnet(
    stem=(8, 16), mids=(8, 16, 16, 24), outs=(24, 32, 48, 64), blocks=(1, 2, 2, 1), **options
):
    usual = {"stage_numb_of_layers": [2] * 4, "use_learnable_affine_block": True}
    return transformers.HGNetV2Config(
        stem_channels=[3, *stem],
        stage_in_channels=[stem[1], *outs[:3]],
        stage_mid_channels=list(mids),
        stage_out_channels=list(outs),
        hidden_sizes=list(outs),
        stage_num_blocks=list(blocks),
        **usual | {"out_indices": [2, 3, 4]} | options,
    )


def config_of(family, backbone, **options):
    """`family` is "RTDetr", "RTDetrV2" or "DFine". The widths that follow are filled in."""
    widths = [backbone.hidden_sizes[i - 1] for i in backbone.out_indices]
    following = {
        "encoder_in_channels": widths,
        "feat_strides": [8, 16, 32][-len(widths) :],
        "encode_proj_layers": [len(widths) - 1],
        "num_feature_levels": len(widths),
        "decoder_in_channels": [options.get("encoder_hidden_dim", 256)] * len(widths),
    }
    return getattr(transformers, f"{family}Config")(backbone_config=backbone, **following | options)


def small_config(family, backbone, **options):
    small = {"encoder_hidden_dim": 32, "d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 40}
    usual = {"decoder_layers": 2, "num_queries": 40, "num_labels": 5}
    return config_of(family, backbone, **small | usual | options)


_BASIC, _BOTTLENECK = (64, 128, 256, 512), (256, 512, 1024, 2048)
_RESNETS = {
    "r18": (((2, 2, 2, 2), "basic", _BASIC), {"hidden_expansion": 0.5, "decoder_layers": 3}),
    "r34": (((3, 4, 6, 3), "basic", _BASIC), {"hidden_expansion": 0.5, "decoder_layers": 4}),
    "r50": (((3, 4, 6, 3), "bottleneck", _BOTTLENECK), {}),
    "r101": (
        ((3, 4, 23, 3), "bottleneck", _BOTTLENECK),
        {"encoder_hidden_dim": 384, "encoder_ffn_dim": 2048},
    ),
}
_B0 = ((16, 16), (16, 32, 64, 128), (64, 256, 512, 1024), (1, 1, 2, 1))
_B2 = ((24, 32), (32, 64, 128, 256), (96, 384, 768, 1536), (1, 1, 3, 1))
_B4 = ((32, 48), (48, 96, 192, 384), (128, 512, 1024, 2048), (1, 1, 3, 1))
_B5 = ((32, 64), (64, 128, 256, 512), (128, 512, 1024, 2048), (1, 2, 5, 2))
_NANO = {"encoder_hidden_dim": 128, "d_model": 128, "encoder_ffn_dim": 512, "decoder_ffn_dim": 512}
_NANO |= {"hidden_expansion": 0.34, "depth_mult": 0.5, "decoder_n_points": [6, 6]}
_D_FINES = {
    "n": (_B0, 3, _NANO | {"decoder_layers": 3}),
    "s": (_B0, 3, {"hidden_expansion": 0.5, "depth_mult": 0.34, "decoder_layers": 3}),
    "m": (_B2, 4, {"depth_mult": 0.67, "decoder_layers": 4}),
    "l": (_B4, 6, {}),
    "x": (_B5, 6, {"encoder_hidden_dim": 384, "encoder_ffn_dim": 2048, "reg_scale": 8.0}),
}


def stock_config(family, size):
    """`size` is "r18" to "r101", or for D-FINE "n" to "x"."""
    if family != "DFine":
        backbone, options = _RESNETS[size]
        return config_of(family, resnet(*backbone), num_labels=80, **options)
    widths, layers, options = _D_FINES[size]
    backbone = hgnet(
        *widths,
        stage_numb_of_layers=[layers] * 4,
        use_learnable_affine_block=size in "nsm",
        out_indices=[3, 4] if size == "n" else [2, 3, 4],
    )
    return config_of(family, backbone, num_labels=80, **{"decoder_n_points": [3, 6, 3]} | options)


@torch.no_grad()
def seed_detector(model, run):
    """For transformers' models and their authors' alike."""
    torch.manual_seed(1)
    quiet = []
    for name, module in model.named_modules():
        if name.endswith(".lab") and hasattr(module, "scale"):
            module.scale.uniform_(0.6, 1.4).mul_(1 if torch.rand(()) < 0.8 else -1)
            module.bias.normal_(0, 0.3)
        if re.search(r"blocks\.[1-9]\.aggregation(\.1|_excitation_conv)\.(bn|norm\w+)$", name):
            quiet.append(module)
    return seed_weights(model, run, SMALL_MOVES, spare_layers=True, shift=1, quiet=quiet)


def seeded_model(config, processor, photos):
    model = transformers.AutoModelForObjectDetection.from_config(config)
    inputs = processor(images=[upright(photo) for photo in photos], return_tensors="pt")
    return seed_detector(model, lambda model: model(**inputs))


_RESNET_NAMES = [
    (r"embedder\.embedder\.(\d)", lambda found: f"conv1.conv1_{int(found[1]) + 1}"),
    (r"encoder\.stages\.(\d)\.layers", r"res_layers.\1.blocks"),
    (r"\.layer\.(\d)", lambda found: f".branch2{'abc'[int(found[1])]}"),
    (r"shortcut\.1", "short.conv"),
    ("shortcut", "short"),
    ("normalization", "norm"),
]
_HGNET_NAMES = [("embedder", "stem"), (r"encoder\.stages", "stages"), ("normalization", "bn")]
_RT_DETR_HGNET_NAMES = [
    (r"aggregation\.0", "aggregation_squeeze_conv"),
    (r"aggregation\.1", "aggregation_excitation_conv"),
    (r"(stem2.)\.convolution", r"\1.conv.1"),
]
_SINCE_V2_NAMES = [
    (r"(encoder_input_proj\.\d)\.0", r"\1.conv"),
    (r"(encoder_input_proj\.\d)\.1", r"\1.norm"),
    (r"enc_output\.0", "enc_output.proj"),
    (r"enc_output\.1", "enc_output.norm"),
]
_D_FINE_NAMES = [
    (r"(n_blocks\.\d)\.conv([14])", r"\1.cv\2"),
    (r"(n_blocks\.\d)\.conv([23])", r"\1.cv\2.1"),
    (r"csp_rep(\d)", lambda found: f"cv{int(found[1]) + 1}.0"),
    (r"(downsample_convs\.\d)\.conv", r"\1.0.cv"),
]
_NAMES = [
    (r"^model\.(backbone)\.model", r"\1"),
    (r"^model\.", ""),
    ("convolution", "conv"),
    (r"coder_input_proj", "coder.input_proj"),
    (r"(decoder\.input_proj\.\d)\.0", r"\1.conv"),
    (r"(decoder\.input_proj\.\d)\.1", r"\1.norm"),
    (r"encoder\.aifi", "encoder.encoder"),
    (r"^decoder\.(layers|lqe_layers|up|reg_scale)", r"decoder.decoder.\1"),
    (r"^(enc_|denoising)", r"decoder.\1"),
    (r"decoder\.class_embed", "decoder.dec_score_head"),
    (r"decoder\.bbox_embed", "decoder.dec_bbox_head"),
    (r"mlp\.(fc1|layers\.0)", "linear1"),
    (r"mlp\.(fc2|layers\.1)", "linear2"),
    ("self_attn_layer_norm", "norm1"),
    ("encoder_attn_layer_norm", "norm2"),
    (r"^(encoder.*)final_layer_norm", r"\1norm2"),
    ("final_layer_norm", "norm3"),
    ("encoder_attn", "cross_attn"),
    (r"\.o_proj", ".out_proj"),
    (r"\.n_points_scale", ".num_points_scale"),
]


def authors_state_dict(model, height, width):
    """As lyuwenyu/RT-DETR or Peterande/D-FINE has it, with that eval_spatial_size."""
    kind = model.config.model_type
    is_hgnet = model.config.backbone_config.model_type == "hgnet_v2"
    backbone = _HGNET_NAMES + _RT_DETR_HGNET_NAMES * (kind != "d_fine")
    backbone = backbone if is_hgnet else _RESNET_NAMES
    rest = _SINCE_V2_NAMES * (kind != "rt_detr") + _D_FINE_NAMES * (kind == "d_fine")
    weights = {}
    for name, tensor in model.model.state_dict(prefix="model.").items():
        for pattern, new in (backbone if "backbone" in name else rest) + _NAMES:
            name = re.sub(pattern, new, name)
        weights[name] = tensor
    for name in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        weights[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    if kind == "d_fine":
        # Their configs write it as a whole number.
        weights["decoder.decoder.reg_scale"] = weights["decoder.decoder.reg_scale"].long()
        weights |= {
            f"decoder.{key}": weights[f"decoder.decoder.{key}"] for key in ("up", "reg_scale")
        }
    if kind != "rt_detr":
        shapes = tuple((height // s, width // s) for s in model.config.feat_strides)
        anchors, valid = model.model.generate_anchors(shapes)
        weights |= {"decoder.anchors": anchors.where(valid, torch.inf), "decoder.valid_mask": valid}
    return weights
