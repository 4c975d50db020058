"""facebookresearch's DETR and detrex's DINO, made of transformers' layers.

Neither repository is a package. These twins have their weights' names, their arithmetic and their
preprocessing, and give the same boxes as the repositories' own code does with the same weights.
"""

import re

import numpy as np
import torch
from PIL import Image
from torch import nn
from transformers import DeformableDetrConfig, DeformableDetrModel, ResNetConfig
from transformers.models.deformable_detr import modeling_deformable_detr as deformable

from support.oracles import upright
from support.parity import records

_MEAN, _DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def _renamed(weights, rules):
    def rename(name):
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): tensor for name, tensor in weights.items()}


def _with_joined_projections(weights):
    """As torch.nn.MultiheadAttention keeps them."""
    for name in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(name.replace(".q_proj.", f".{side}_proj.")) for side in "qkv"]
        weights[name.replace(".q_proj.", ".in_proj_")] = torch.cat(parts)
    return weights


def _pixels(image):
    values = (torch.from_numpy(np.array(image)) / 255 - _MEAN) / _DEVIATION
    return values.permute(2, 0, 1)[None]


def _corners(boxes, image):
    centres, sides = boxes.split(2, dim=-1)
    return torch.cat([centres - sides / 2, centres + sides / 2], -1) * torch.tensor(image.size * 2)


def original_weights(model):
    """Of transformers' DETR or Table Transformer on timm's ResNet."""
    rules = [
        (r"^model\.backbone\.(conv_encoder\.)?model", "backbone.0.body"),
        (r"^model\.(backbone\.)?position_embedding\.(row|col)\w+", r"backbone.1.\2_embed"),
        (r"^model\.input_projection", "input_proj"),
        (r"^model\.query_position_embeddings", "query_embed"),
        (r"^class_labels_classifier", "class_embed"),
        (r"^bbox_predictor", "bbox_embed"),
        (r"^model\.", "transformer."),
        (r"\.layernorm", ".norm"),
        (r"\.o_proj", ".out_proj"),
        (r"(\.mlp)?\.fc", ".linear"),
        (r"self_attn_layer_norm", "norm1"),
        (r"encoder_attn_layer_norm", "norm2"),
        (r"(encoder\.layers\.\d+)\.final_layer_norm", r"\1.norm2"),
        (r"final_layer_norm", "norm3"),
        (r"encoder_attn", "multihead_attn"),
    ]
    return _with_joined_projections(_renamed(model.state_dict(), rules))


def detr_pixels(image, shortest=800, longest=1333):
    small, large = sorted(image.size)
    if large / small * shortest > longest:
        shortest = round(longest * small / large)
    sides = shortest, int(shortest * large / small)
    size = sides if image.width < image.height else sides[::-1]
    return _pixels(image.resize(size, Image.Resampling.BILINEAR))


def table_pixels(image, longest=800):
    scale = longest / max(image.size)
    return _pixels(image.resize([round(scale * side) for side in image.size]))


@torch.no_grad()
def original_detections(model, photos, pixels_of, threshold):
    found = []
    for image in map(upright, photos):
        outputs = model(pixels_of(image))
        scores, labels = outputs.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = _corners(outputs.pred_boxes[0], image)
        every = records({"boxes": boxes, "scores": scores, "labels": labels})
        found.append([one for one in every if one["score"] > threshold])
    return found


def _sines(places, width, temperature=10000):
    """[..., K] -> [..., K * width], with the first two coordinates exchanged."""
    places = torch.cat([places[..., :2].flip(-1), places[..., 2:]], -1)
    angles = places[..., None] * 2 * torch.pi / temperature ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


class Dino(nn.Module):
    def __init__(
        self,
        scales=4,
        width=64,
        queries=60,
        layers=2,
        classes=5,
        temperature=10000,
        offset=-0.5,
        learned_queries=True,
        resnet=None,
    ):
        super().__init__()
        resnet = resnet or {
            "embedding_size": 16,
            "hidden_sizes": [32, 64, 96, 128],
            "depths": [1] * 4,
        }
        config = DeformableDetrConfig(
            backbone_config=ResNetConfig(**resnet, out_indices=list(range(6 - scales, 5))),
            d_model=width,
            num_feature_levels=scales,
            encoder_layers=layers,
            decoder_layers=layers,
            encoder_ffn_dim=8 * width,
            decoder_ffn_dim=8 * width,
            two_stage=True,
            with_box_refine=True,
        )
        self.model = DeformableDetrModel(config)
        del self.model.pos_trans, self.model.pos_trans_norm
        self.model.level_embed.data.normal_()
        perceptron = deformable.DeformableDetrMLPPredictionHead
        self.model.decoder.ref_point_head = perceptron(2 * width, width, width, 2)
        self.model.decoder.norm = nn.LayerNorm(width)
        if learned_queries:
            self.model.tgt_embed = nn.Embedding(queries, width)
        self.class_embed = nn.ModuleList(nn.Linear(width, classes) for _ in range(layers + 1))
        self.bbox_embed = nn.ModuleList(perceptron(width, width, 4, 3) for _ in range(layers + 1))
        self.label_enc = nn.Embedding(classes, width)
        self.width, self.queries, self.temperature, self.offset = (
            width,
            queries,
            temperature,
            offset,
        )

    def _encode(self, pixels):
        model = self.model
        stages = list(model.backbone.model(pixels).feature_maps)
        maps = [layer(x) for layer, x in zip(model.input_proj, [*stages, stages[-1]], strict=True)]
        shapes = [tuple(x.shape[2:]) for x in maps]
        positions = []
        for (height, width), own in zip(shapes, model.level_embed, strict=True):
            cells = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(-1)
            places = (cells + 1 + self.offset) / torch.tensor([width, height])
            positions.append(_sines(places, self.width // 2, self.temperature) + own)
        levels = {"spatial_shapes": torch.tensor(shapes), "spatial_shapes_list": shapes}
        memory = model.encoder(
            torch.cat([x.flatten(2).mT for x in maps], 1),
            spatial_position_embeddings=torch.cat(positions)[None],
            valid_ratios=torch.ones(1, len(maps), 2),
            **levels,
        )
        return memory[0], levels

    def forward(self, pixels):
        """The logits and the boxes of one image."""
        model = self.model
        memory, levels = self._encode(pixels)
        unpadded = torch.zeros(memory.shape[:2], dtype=torch.bool)
        shapes = levels["spatial_shapes_list"]
        cells, proposals = model.gen_encoder_output_proposals(memory, unpadded, shapes)
        best = self.class_embed[-1](cells)[0].amax(-1).topk(self.queries).indices
        boxes = (self.bbox_embed[-1](cells) + proposals)[:, best].sigmoid()
        x = model.tgt_embed.weight[None] if hasattr(model, "tgt_embed") else cells[:, best]
        for layer, head in zip(model.decoder.layers, self.bbox_embed, strict=False):
            positions = model.decoder.ref_point_head(_sines(boxes, self.width // 2))
            x = layer(x, positions, boxes[:, :, None], encoder_hidden_states=memory, **levels)
            if layer is model.decoder.layers[-1]:
                x = model.decoder.norm(x)
            boxes = (head(x) + deformable.inverse_sigmoid(boxes, 1e-3)).sigmoid()
        return self.class_embed[-2](x)[0], boxes[0]

    def detrex_weights(self):
        direct = len(self.model.input_proj) - 1
        rules = [
            (r"^model\.backbone\.model\.embedder\.embedder", "backbone.stem.conv1"),
            (r"^model\.backbone.*stages\.(\d)\.layers", lambda m: f"backbone.res{int(m[1]) + 2}"),
            (r"\.layer\.(\d)", lambda m: f".conv{int(m[1]) + 1}"),
            (r"\.convolution", ""),
            (r"\.normalization", ".norm"),
            (r"(input_proj\.\d)\.0", r"\1.conv"),
            (r"(input_proj\.\d)\.1", r"\1.norm"),
            (rf"^model\.input_proj\.{direct}", "neck.extra_convs.0"),
            (r"^model\.input_proj", "neck.convs"),
            (r"^model\.", "transformer."),
            (r"level_embed", "level_embeds"),
            (r"self_attn_layer_norm", "norms.0"),
            (r"encoder_attn_layer_norm", "norms.1"),
            (r"(encoder\.layers\.\d+)\.final_layer_norm", r"\1.norms.1"),
            (r"final_layer_norm", "norms.2"),
            (r"(decoder\.layers\.\d+)\.self_attn", r"\1.attentions.0.attn"),
            (r"self_attn", "attentions.0"),
            (r"encoder_attn", "attentions.1"),
            (r"\.o_proj", ".out_proj"),
            (r"mlp\.fc1", "ffns.0.layers.0.0"),
            (r"mlp\.fc2", "ffns.0.layers.1"),
        ]
        weights = _with_joined_projections(_renamed(self.state_dict(), rules))
        heads = {name: x for name, x in weights.items() if re.match("(class|bbox)_embed", name)}
        return weights | {f"transformer.decoder.{name}": x for name, x in heads.items()}


def dino_pixels(image, shortest=800, longest=1333):
    """As detectron2's ResizeShortestEdge has it."""
    scale = min(shortest / min(image.size), longest / max(image.size))
    size = [int(side * scale + 0.5) for side in image.size]
    return _pixels(image.resize(size, Image.Resampling.BILINEAR))


@torch.no_grad()
def dino_detections(model, photos, pixels_of, threshold, most=300):
    found = []
    for image in map(upright, photos):
        logits, boxes = model(pixels_of(image))
        scores, pairs = logits.sigmoid().flatten().topk(most)
        boxes = _corners(boxes[pairs // logits.shape[1]], image)
        boxes = boxes.clamp(torch.zeros(4), torch.tensor(image.size * 2))
        every = records({"boxes": boxes, "scores": scores, "labels": pairs % logits.shape[1]})
        found.append([one for one in every if one["score"] > threshold])
    return found
