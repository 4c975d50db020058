"""Each way to spell deformable attention becomes the one operator, and its look-alikes do not."""

import json

import numpy as np
import pytest
import torch
from support.command import detect, operators_run
from support.onnx_files import assert_agrees, export
from support.quantize import ANY_DROP, assert_near, quantize
from torch import nn
from torch.nn import functional
from transformers import DetrImageProcessor

HEADS, WIDTH = 3, 8
CHANNELS = HEADS * WIDTH


def divided(x, axis, *extents):
    """As `unflatten`, which the older exporter would fix at the example's size."""
    return x.reshape(*x.shape[:axis], *extents, *x.shape[axis + 1 :])


def finish(samples, weights):
    """From [N * heads, width, Q, P] and [N, Q, heads, P], to [N, Q, channels]."""
    images, queries, _, points = weights.shape
    weights = weights.transpose(1, 2).reshape(images * HEADS, 1, queries, points)
    return (samples * weights).sum(-1).view(images, CHANNELS, queries).transpose(1, 2)


def sample(level, size, grid, **options):
    level = level.reshape(-1, WIDTH, *size)
    return functional.grid_sample(level, grid, **{"align_corners": False} | options)


def by_level(levels, sizes, places, weights):
    grids = 2 * divided(places, 3, len(sizes), -1) - 1
    samples = [
        sample(level, size, grids[:, :, :, number].transpose(1, 2).flatten(0, 1))
        for number, (level, size) in enumerate(zip(levels, sizes, strict=True))
    ]
    return finish(torch.stack(samples, dim=-2).flatten(-2), weights)


def cells(sizes):
    return [height * width for height, width in sizes]


def deformable_detr(values, sizes, points, places, weights):
    """And the first RT-DETR, detrex and MMDetection: the values are cut before they are turned."""
    levels = [level.transpose(1, 2) for level in values.split(cells(sizes), dim=1)]
    return by_level(levels, sizes, places, weights)


def rf_detr(values, sizes, points, places, weights):
    turned = divided(values.transpose(1, 2), 1, HEADS, WIDTH)
    return by_level(turned.split(cells(sizes), dim=3), sizes, places, weights)


def from_grids(values, sizes, points, grids, weights, **options):
    levels = divided(values, 2, HEADS, WIDTH).permute(0, 2, 3, 1).split(cells(sizes), dim=-1)
    grids = grids.transpose(1, 2).flatten(0, 1).split(points, dim=-2)
    samples = [sample(*level, **options) for level in zip(levels, sizes, grids, strict=True)]
    return finish(torch.cat(samples, dim=-1), weights)


def d_fine(values, sizes, points, places, weights, **options):
    """And RT-DETRv2 and Ultralytics: the levels' points lie end to end."""
    return from_grids(values, sizes, points, 2 * places - 1, weights, **options)


def own_grid(values, sizes, points, places, weights):
    return from_grids(values, sizes, points, (places - 0.5) * 2, weights)


def aligned_corners(*inputs):
    return d_fine(*inputs, align_corners=True)


def repeated_border(*inputs):
    return d_fine(*inputs, padding_mode="border")


def interleaved_heads(values, *rest):
    return d_fine(divided(values, 2, WIDTH, HEADS).transpose(2, 3).flatten(2), *rest)


def y_before_x(values, sizes, points, places, weights):
    return from_grids(values, sizes, points, (2 * places - 1).flip(-1), weights)


def reversed_weights(values, sizes, points, places, weights):
    return d_fine(values, sizes, points, places, weights.flip(2))


class Network(nn.Module):
    """A detector whose queries are the cells of its coarsest level."""

    def __init__(self, attention, points):
        super().__init__()
        self.attention, self.points = attention, points
        strides = [16, 8, 4][: len(points)][::-1]
        self.levels = nn.ModuleList(nn.Conv2d(3, CHANNELS, stride, stride) for stride in strides)
        self.values = nn.Linear(CHANNELS, CHANNELS)
        self.places = nn.Linear(CHANNELS, HEADS * sum(points) * 2)
        self.weights = nn.Linear(CHANNELS, HEADS * sum(points))
        self.head = nn.Linear(CHANNELS, 9)

    def forward(self, pixel_values):
        maps = [level(pixel_values) for level in self.levels]
        tokens = [level.flatten(2).transpose(1, 2) for level in maps]
        queries = tokens[-1]
        result = self.attention(
            self.values(torch.cat(tokens, dim=1)),
            [level.shape[2:] for level in maps],
            self.points,
            divided(self.places(queries), 2, HEADS, -1, 2) + 0.5,
            divided(self.weights(queries), 2, HEADS, -1).softmax(-1),
        )
        table = self.head(result + queries)
        return table[..., 4:] * 4, table[..., :4].sigmoid()


def exported(attention, points, folder, free=(0, 2, 3), **options):
    torch.manual_seed(0)
    example = {"pixel_values": torch.rand(2 if free else 1, 3, 64, 96)}
    options |= {"output_names": ["logits", "pred_boxes"]}
    axes = {"pixel_values": free} if free else None
    export(Network(attention, points), example, folder / "model.onnx", axes, **options)
    (folder / "config.json").write_text(json.dumps({"model_type": "detr"}))
    DetrImageProcessor(size={"height": 64, "width": 96}).save_pretrained(folder)
    return folder


def assert_agrees_at(folder, *shapes):
    for shape in shapes:
        pixels = np.random.default_rng(0).standard_normal(shape, np.float32)
        assert_agrees(folder / "model.onnx", {"pixel_values": pixels})


def assert_fused(folder, photo):
    operators = operators_run(folder, photo)
    assert (operators["DeformableAttention"], operators["GridSample"]) == (1, 0)


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("attention", "points"),
    [(deformable_detr, [4, 4, 4]), (rf_detr, [2]), (d_fine, [3, 6, 1]), (own_grid, [2, 2])],
)
def test_each_spelling_is_fused_for_any_size(attention, points, dynamo, sample_photos, tmp_path):
    folder = exported(attention, points, tmp_path, dynamo=dynamo)
    assert_agrees_at(folder, (1, 3, 64, 96), (3, 3, 117, 50))
    assert_fused(folder, sample_photos[0])


@pytest.mark.parametrize("attention", [deformable_detr, rf_detr, d_fine])
def test_an_export_of_one_image_and_size_is_fused(attention, sample_photos, tmp_path):
    folder = exported(attention, [2, 2], tmp_path, free=())
    assert_agrees_at(folder, (1, 3, 64, 96))
    assert_fused(folder, sample_photos[0])


@pytest.mark.parametrize(
    "attention", [aligned_corners, repeated_border, interleaved_heads, y_before_x, reversed_weights]
)
def test_what_only_looks_like_it_keeps_its_meaning(attention, tmp_path):
    assert_agrees_at(exported(attention, [2, 2], tmp_path), (2, 3, 80, 48))


def test_a_quantized_export_is_fused(sample_photos, tmp_path):
    folder, photos = exported(d_fine, [3, 6, 1], tmp_path), sample_photos[:12]
    quantize(folder, photos, tmp_path / "int8", *ANY_DROP)
    assert_fused(tmp_path / "int8", photos[0])
    found, expected = (detect(one, photos, "--threshold", 0) for one in (tmp_path / "int8", folder))
    assert_near(found, expected, 0.95)
