"""The letterbox, OpenCV's resize and BGR, against Ultralytics and cv2."""

import random

import cv2
import numpy as np
import pytest
import torch
from support.preprocessing import TORCHVISION, TRANSFORMERS, framework_input, noise
from support.yolo import import_ultralytics

PLAIN = {"mean": [0] * 3, "deviation": [1] * 3, "interpolation": "opencv-linear"}
LETTERBOX = PLAIN | {"framework": "letterbox", "fixed_size": [640, 640], "size_divisible": 1}
OPENCV = TRANSFORMERS | PLAIN | {"rescale_factor": 1}
FLOAT = {"to_dtype": {"dtype": "float32", "scale": True}}


@pytest.fixture(scope="module")
def ultralytics():
    import_ultralytics()
    import ultralytics.data.augment
    import ultralytics.utils.ops

    return ultralytics


def letterboxed(ultralytics, spec, pixels):
    stride = spec["size_divisible"]
    box = ultralytics.data.augment.LetterBox(
        spec["fixed_size"], auto=stride > 1, stride=stride, padding_value=spec.get("pad_value", 114)
    )
    return box(image=pixels).transpose(2, 0, 1)


def image_sizes(seed, count, most):
    yield from [(1, 1), (1, 900), (900, 1), (2, 3), (96, 160), (192, 320), (95, 160), (333, 500)]
    rng = random.Random(seed)
    for _ in range(count):
        yield rng.randint(1, most), rng.randint(1, most)


def test_opencvs_resize_is_exact_at_every_vector_width(probe):
    targets = probe.ask("targets")["targets"]
    rng = random.Random(1)
    for i, before in enumerate(image_sizes(2, 150, 300)):
        half = [max(side // 2, 1) for side in before]  # OpenCV has another kernel for this.
        for after in [[rng.randint(1, 300), rng.randint(1, 300)], half, [before[0], 64]]:
            pixels = noise(*before, seed=i)
            options = {"target": targets[i % len(targets)], "threads": 1 + i % 2}
            ours = probe.prepare(OPENCV | {"fixed_size": after}, pixels, **options)
            theirs = cv2.resize(pixels, after[::-1], interpolation=cv2.INTER_LINEAR)
            assert np.array_equal(ours, theirs.transpose(2, 0, 1)), (before, after)


@pytest.mark.parametrize("after", [(320, 320), (200, 900)])
def test_opencvs_cubic_differs_only_in_rounding(probe, after):
    pixels = noise(480, 640)
    ours = probe.prepare(OPENCV | {"fixed_size": after, "interpolation": "opencv-cubic"}, pixels)
    theirs = cv2.resize(pixels, after[::-1], interpolation=cv2.INTER_CUBIC).transpose(2, 0, 1)
    assert np.abs(ours - theirs).max() <= 1
    assert (ours != theirs).mean() < 0.01


@pytest.mark.parametrize("size", [(480, 640), (1080, 1920), (3001, 2003), (281, 500)])
def test_a_photos_size_gives_ultralytics_tensor(probe, ultralytics, size):
    pixels = noise(*size)
    expected = torch.tensor(letterboxed(ultralytics, LETTERBOX, pixels)).float() / 255
    assert np.array_equal(probe.prepare(LETTERBOX, pixels), expected)


@pytest.mark.parametrize(("frame", "stride"), [([96, 160], 1), ([160, 160], 32), ([100, 75], 16)])
def test_any_shape_is_placed_as_ultralytics_places_it(probe, ultralytics, frame, stride):
    spec = LETTERBOX | {"fixed_size": frame, "size_divisible": stride, "pad_value": 7}
    for i, size in enumerate(image_sizes(3, 100, 400)):
        pixels = noise(*size)
        ours = probe.prepare(spec | {"rescale_factor": 1}, pixels, channels_last=i % 2 == 0)
        assert np.array_equal(ours, letterboxed(ultralytics, spec, pixels)), size


@pytest.mark.parametrize("stride", [1, 32])
def test_boxes_come_back_as_from_scale_boxes(probe, ultralytics, stride):
    spec = LETTERBOX | {"size_divisible": stride}
    torch.manual_seed(0)
    for size in image_sizes(4, 1500, 4000):
        boxes = torch.rand(4, 4) * 700 - 30
        recipe = probe.recipe(spec, size, boxes.tolist())
        assert recipe["size"] == recipe["padded"]
        expected = ultralytics.utils.ops.scale_boxes(recipe["size"], boxes, size)
        assert np.abs(np.float32(recipe["boxes"]) - expected.numpy()).max() < 1e-3, size


def test_boxes_come_back_through_the_steps_before_a_letterbox(probe):
    spec = LETTERBOX | {"transforms": [{"center_crop": {"size": [80, 160]}}]}
    assert probe.recipe(spec, (100, 200), [[0, 160, 640, 480]])["boxes"] == [[20, 10, 180, 90]]


@pytest.mark.parametrize(("steps", "tolerance"), [([], 1e-6), ([FLOAT], 1 / 255 / 0.3)])
def test_the_border_is_normalised_like_the_image(probe, ultralytics, steps, tolerance):
    """Floats are not rounded after the resize, so they can be a byte's step from OpenCV's."""
    mean, deviation = np.float32([[0.1, 0.5, 0.9], [0.3, 1, 2]])
    spec = LETTERBOX | {"mean": mean.tolist(), "deviation": deviation.tolist(), "bgr": True}
    pixels = noise(50, 90)
    bgr = letterboxed(ultralytics, spec, pixels)[::-1]
    expected = (bgr / 255 - mean[:, None, None]) / deviation[:, None, None]
    assert np.abs(probe.prepare(spec | {"transforms": steps}, pixels) - expected).max() <= tolerance


@pytest.mark.parametrize(("framework", "tolerance"), [(TORCHVISION, 3e-6), (TRANSFORMERS, 0)])
def test_bgr_is_what_the_framework_makes_of_reversed_channels(probe, framework, tolerance):
    spec = framework | {"min_size": 60}
    pixels = noise(83, 121)
    expected = framework_input(spec, pixels[..., ::-1].copy())
    for target in probe.ask("targets")["targets"]:
        ours = probe.prepare(spec | {"bgr": True}, pixels, target=target)
        assert np.abs(ours - expected).max() <= tolerance
