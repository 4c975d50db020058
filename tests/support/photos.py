"""Photos that need no download: seeded collages of the samples that come with scikit-image."""

import functools
from importlib import resources

import numpy as np
from PIL import Image, ImageOps

# The astronaut is NASA's and the rocket SpaceX's, both in the public domain. The others are CC0:
# the cat by Stefan van der Walt, the cameraman by Lav Varshney, and the coffee by Rachel Michetti.
SAMPLES = ["astronaut.png", "rocket.jpg", "chelsea.png", "camera.png", "coffee.png"]


@functools.cache
def _sample(name):
    return Image.open(resources.files("skimage") / "data" / name).convert("RGB")


def _collage(width, height, seed):
    """Four of the samples around a point near the middle, each cropped and perhaps mirrored."""
    random = np.random.default_rng(seed)
    x, y = (round(side * random.uniform(0.35, 0.65)) for side in (width, height))
    places = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    collage = Image.new("RGB", (width, height))
    for name, (left, top, right, bottom) in zip(random.permutation(SAMPLES), places, strict=False):
        crop = {"bleed": random.uniform(0, 0.1), "centering": tuple(random.uniform(0.2, 0.8, 2))}
        part = ImageOps.fit(_sample(name), (right - left, bottom - top), **crop)
        collage.paste(ImageOps.mirror(part) if random.random() < 0.5 else part, (left, top))
    return collage


def write_photos(folder, sizes):
    """A JPEG for each width and height, no two alike. Their names end in five digits."""
    paths = [folder / f"photo_{100 + number:05}.jpg" for number in range(len(sizes))]
    for number, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        _collage(*size, seed=[number, *size]).save(path)
    return paths
