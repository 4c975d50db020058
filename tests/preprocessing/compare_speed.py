"""Times JPEG bytes to the network's input, in Boxcar and in Pillow with each framework.

PYTHONPATH=tests python tests/preprocessing/compare_speed.py PHOTO
"""

import functools
import io
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from support.images import saved
from support.preprocessing import TORCHVISION, TRANSFORMERS, Probe, detr_processor, rcnn_transform
from torchvision.transforms.v2.functional import to_dtype, to_image

RUNS = 20


def python_ms(prepare: Callable[[Any], object], data: bytes) -> float:
    times = timeit.repeat(lambda: prepare(Image.open(io.BytesIO(data))), number=1, repeat=RUNS)
    return 1000 * min(times)


def main() -> None:
    torch.set_num_threads(1)
    photo = Image.open(sys.argv[1]).convert("RGB")
    # Tiled, not enlarged, so that the large file has a photo's amount of detail.
    tiled = np.tile(np.asarray(photo.resize((1000, 750))), (4, 4, 1))
    transform = rcnn_transform(TORCHVISION)
    frameworks: list[tuple[dict[str, str], Callable[[Any], object]]] = [
        (TORCHVISION, lambda image: transform([to_dtype(to_image(image), scale=True)])),
        (TRANSFORMERS, functools.partial(detr_processor(TRANSFORMERS), return_tensors="pt")),
    ]
    print("| JPEG | Framework | Decode | Prepare | Pillow and the framework |")
    with Probe() as probe:
        for image in [photo.resize((640, 480)), Image.fromarray(tiled)]:
            data = saved(image, "JPEG", quality=90)
            for spec, prepare in frameworks:
                ours = probe.ask("time", data, spec=spec, runs=RUNS)
                times = [min(ours["decode_ms"]), min(ours["prepare_ms"]), python_ms(prepare, data)]
                cells = [f"{image.width}x{image.height}", spec["framework"]]
                print("|", " | ".join(cells + [f"{ms:.1f}" for ms in times]), "|")


if __name__ == "__main__":
    main()
