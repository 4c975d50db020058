"""Sizes and the way back for boxes, against the frameworks' own."""

import random

import numpy as np
import pytest
import torch
from support.preprocessing import (
    TORCHVISION,
    TRANSFORMERS,
    Refused,
    rcnn_transform,
    v2_steps,
)
from torchvision import tv_tensors
from torchvision.models.detection.transform import resize_boxes
from torchvision.transforms import v2
from torchvision.transforms.v2.functional._geometry import (
    _center_crop_compute_padding,
    _compute_resized_output_size,
)
from transformers.image_transforms import get_size_with_aspect_ratio
from transformers.image_utils import get_image_size_for_max_height_width

LIMITS = [(800, 1333), (320, 640), (1333, 800), (601, 1001)]


def image_sizes(count):
    yield from [(480, 640), (1024, 1024), (800, 800), (800, 1334), (1, 4000), (4000, 1), (1, 1)]
    rng = random.Random(count)
    for _ in range(count):
        most = rng.choice([30, 1400, 6000])
        yield rng.randint(1, most), rng.randint(1, most)


def assert_size(probe, spec, size, expected):
    if min(expected) == 0 or max(expected) > 2**20:
        with pytest.raises(Refused, match="too thin"):
            probe.recipe(spec, size)
    else:
        assert probe.recipe(spec, size)["size"] == list(expected), size


def test_the_frameworks_disagree_by_a_pixel(probe):
    assert probe.recipe(TORCHVISION, (480, 640))["size"] == [800, 1066]
    assert probe.recipe(TORCHVISION, (480, 640))["padded"] == [800, 1088]
    assert probe.recipe(TORCHVISION, (1080, 1920))["size"] == [749, 1333]
    assert probe.recipe(TRANSFORMERS, (1080, 1920))["padded"] == [750, 1333]


@pytest.mark.parametrize(("least", "most"), LIMITS)
def test_torchvisions_sizes(probe, monkeypatch, least, most):
    # interpolate() works the size out in Python. Its kernel is left out, for speed.
    def shape_only(image, size, *_):
        return torch.empty(1, 1, *size, device="meta")

    monkeypatch.setattr(torch._C._nn, "upsample_bilinear2d", shape_only)
    spec = TORCHVISION | {"min_size": least, "max_size": most}
    transform = rcnn_transform(spec)
    for size in image_sizes(3000):
        resized, _ = transform.resize(torch.empty(1, *size, device="meta"))
        assert_size(probe, spec, size, resized.shape[1:])


@pytest.mark.parametrize(("least", "most"), LIMITS)
def test_transformers_sizes(probe, least, most):
    by_sides = TRANSFORMERS | {"min_size": least, "max_size": most}
    to_fit = TRANSFORMERS | {"fit_size": [least, most]}
    for size in image_sizes(3000):
        assert_size(probe, by_sides, size, get_size_with_aspect_ratio(size, least, most))
        assert_size(probe, to_fit, size, get_image_size_for_max_height_width(size, least, most))


@pytest.mark.parametrize(("side", "most"), [(800, None), ([333], 500), (None, 777), ([3, 4], None)])
def test_v2_resizes_sizes(probe, side, most):
    resize = {"resize": {"size": side, "max_size": most}}
    spec = TRANSFORMERS | {"do_resize": False, "transforms": [resize]}
    for size in image_sizes(2000):
        assert_size(probe, spec, size, _compute_resized_output_size(size, side, most))


def test_boxes_come_back_bit_for_bit_as_torchvisions(probe):
    torch.manual_seed(0)
    for size in [(333, 517), (1081, 607), (3001, 4003), (7, 5)]:
        resized = probe.recipe(TORCHVISION, size)["size"]
        corner = torch.tensor(resized[::-1] * 2)
        boxes = torch.cat([torch.rand(50, 4), torch.tensor([[0.9, 0.9, 1, 1]])]) * corner
        ours = np.float32(probe.recipe(TORCHVISION, size, boxes.tolist())["boxes"])
        assert np.array_equal(ours, resize_boxes(boxes, resized, size))
        assert ours[-1, 2:] == pytest.approx(size[::-1])


def test_boxes_come_back_through_random_steps(probe):
    """A box that torchvision carries forward must return to where it began."""
    rng = random.Random(4)
    for _ in range(200):
        choices = [
            {"resize": {"size": [rng.randint(40, 99), rng.randint(40, 99)]}},
            {"resize": {"size": rng.randint(40, 99)}},
            {"center_crop": {"size": [rng.randint(30, 120), rng.randint(30, 120)]}},
            {"pad": {"padding": [rng.randint(-3, 9) for _ in range(4)]}},
            "grayscale",
        ]
        steps = rng.choices(choices, k=rng.randint(1, 4))
        spec = TORCHVISION | {"min_size": 50, "max_size": 70, "transforms": steps}
        height, width = size = rng.randint(40, 99), rng.randint(40, 99)
        box = [width / 2 - 2.5, height / 2 - 1, width / 2 + 3, height / 2 + 2.25]

        image = torch.zeros(3, *size)
        boxes = tv_tensors.BoundingBoxes([box], format="xyxy", canvas_size=size, clamping_mode=None)
        for step in v2_steps(steps):
            if isinstance(step, v2.CenterCrop):
                # Where it pads by an odd amount, it moves boxes a pixel off from the image.
                padding = _center_crop_compute_padding(*step.size, *image.shape[1:])
                image, boxes = v2.Pad(padding)(tv_tensors.Image(image), boxes)
            image, boxes = step(tv_tensors.Image(image), boxes)
        _, target = rcnn_transform(spec).resize(image, {"boxes": boxes.data})

        back = probe.recipe(spec, size, target["boxes"].tolist())["boxes"]
        assert back[0] == pytest.approx(box, abs=1e-3), steps


@pytest.mark.parametrize(
    ("framework", "step", "expected"),
    [
        (TORCHVISION, {"pad": {"padding": 10}}, [0, 0, 80, 80]),
        (TORCHVISION, {"center_crop": {"size": 100}}, [0, 0, 80, 80]),
        (TORCHVISION, {"center_crop": {"size": 50}}, [12.5, 15, 65, 100]),
        (TRANSFORMERS, {"pad": {"padding": 10}}, [-15, -10, 90, 160]),
    ],
)
def test_only_a_padded_faster_rcnn_has_its_boxes_clipped(probe, framework, step, expected):
    spec = framework | {"fixed_size": [100, 100], "transforms": [step]}
    assert probe.recipe(spec, (80, 80), [[-5, 0, 100, 170]])["boxes"] == [expected]
