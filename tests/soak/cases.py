"""What the soak sends: good images of many sizes, bad ones, and plain tensors."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from soak.models import GRAPH, GRAPH_WIDTH, SLOW, TINY
from support.images import saved

MAX_PIXELS = 4_000_000
# Several have one shape, so that different images share a batch.
SIZES = [(32, 24), (160, 120), (320, 240), (640, 480), (97, 211), (240, 320), (500, 60), (333, 333)]
FORMATS = ["JPEG", "PNG", "WEBP"]
OPTIONS = [{}, {}, {"threshold": 0.1}, {}, {"max_detections": 8}]


@dataclass(eq=False)
class Case:
    name: str
    model: str
    data: bytes | np.ndarray
    options: dict = field(default_factory=dict)
    status: str = "ok"
    # The answer that it gets from an idle server, for each variant of the model.
    alone: dict = field(default_factory=dict)


def _picture(random, size, form):
    """Blurred noise: it has no flat part, in which proposals would tie."""
    noise = Image.fromarray(random.integers(0, 256, (12, 12, 3), dtype=np.uint8))
    return saved(noise.resize(size, Image.Resampling.BICUBIC), form)


class Cases:
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        kinds = [(size, form) for size in SIZES for form in FORMATS] + [((1920, 1080), "JPEG")]
        self.good = [
            Case(f"{size} {form}", TINY, _picture(random, size, form), OPTIONS[i % len(OPTIONS)])
            for i, (size, form) in enumerate(kinds)
        ]
        self.slow = [Case(f"slow {i}", SLOW, _picture(random, (96, 72), "JPEG")) for i in range(4)]
        self.tensors = [
            Case(f"tensor {i}", GRAPH, random.normal(size=(1 + i % 2, GRAPH_WIDTH)).astype("f4"))
            for i in range(6)
        ]
        # Those that are cut short have a sound header, so they are accepted and fail in the queue.
        damaged = {f"half a {form}": _picture(random, (320, 240), form) for form in FORMATS}
        damaged = {name: data[: len(data) // 2] for name, data in damaged.items()}
        damaged |= {"noise": b"?" + random.bytes(2000), "nothing": b""}
        self.bad = [Case(n, TINY, data, status="invalid_argument") for n, data in damaged.items()]
        huge = saved(Image.new("1", (MAX_PIXELS // 1000 + 1, 1000)), "PNG")
        self.bad.append(Case("too many pixels", TINY, huge, status="too_large"))

    def image(self, random):
        return random.choice(self.bad if random.random() < 0.1 else self.good)
