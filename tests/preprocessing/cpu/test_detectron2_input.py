"""detectron2's input. It resizes with Pillow, which is the oracle here."""

import random

import numpy as np
import pytest
from PIL import Image
from support.preprocessing import Refused, noise

MEAN, DEVIATION = np.float32([[103.53, 116.28, 123.675], [57.375, 57.12, 58.395]])
DETECTRON2 = {
    "framework": "detectron2",
    "bgr": True,
    "mean": MEAN.tolist(),
    "deviation": DEVIATION.tolist(),
}


def expected_input(pixels, size):
    resized = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR)
    normalised = (np.float32(resized)[..., ::-1] - MEAN) / DEVIATION
    return np.pad(normalised, [(0, -size[0] % 32), (0, -size[1] % 32), (0, 0)]).transpose(2, 0, 1)


# The second of each pair is what ResizeShortestEdge(800, 1333) gives.
@pytest.mark.parametrize(
    ("size", "resized"),
    [
        ((480, 640), (800, 1067)),
        ((1080, 1920), (750, 1333)),
        ((3001, 2003), (1199, 800)),
        ((800, 801), (800, 801)),
        ((1, 1), (800, 800)),
        ((2, 4000), (1, 1333)),
    ],
)
def test_a_photos_size_gives_detectron2s_tensor(probe, size, resized):
    pixels = noise(*size)
    assert probe.recipe(DETECTRON2, size)["size"] == list(resized)
    assert np.array_equal(probe.prepare(DETECTRON2, pixels), expected_input(pixels, resized))


def test_pillows_resize_is_exact_at_every_vector_width(probe):
    targets = probe.ask("targets")["targets"]
    rng = random.Random(5)
    for i in range(200):
        before, after = ([rng.randint(3, 200), rng.randint(3, 200)] for _ in range(2))
        pixels = noise(*before, seed=i)
        options = {"target": targets[i % len(targets)], "threads": 1 + i % 2}
        ours = probe.prepare(DETECTRON2 | {"fixed_size": after}, pixels, **options)
        assert np.array_equal(ours, expected_input(pixels, after)), (before, after)


def test_an_image_that_would_shrink_to_nothing_is_refused(probe):
    with pytest.raises(Refused, match="too thin"):
        probe.recipe(DETECTRON2, (1, 4000))
