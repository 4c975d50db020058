"""Writes a stock YOLO's checkpoint, trained or seeded: yolo_models.py NAME OUTPUT PHOTO..."""

import math
import shutil
import sys
from pathlib import Path

import torch
from support import yolo
from support.oracles import upright
from torchvision.transforms.functional import to_tensor

from bench.cases import is_trained
from bench.peers import YOLO_THRESHOLD

# About as many as pass in the trained YOLOv8n, on the benchmark's photos. Boxcar's work follows it.
PASSING_CELLS_A_PHOTO = 50


@torch.no_grad()
def _seed(name: str, photos: list[Path], output: Path) -> None:
    torch.manual_seed(0)
    classes = 1 if name.endswith("-pose") else 80
    network = yolo.seeded_model(f"{name}.yaml", photos, 640, nc=classes).eval()
    batch = torch.stack([to_tensor(upright(photo)) for photo in photos])
    layers = [branch[-1] for branch in network.model[-1].cv3]
    best = []
    hooks = [
        layer.register_forward_hook(lambda _, __, logits: best.append(logits.amax(1).flatten()))
        for layer in layers
    ]
    network(batch)
    least = torch.cat(best).topk(PASSING_CELLS_A_PHOTO * len(photos)).values[-1]
    for layer, hook in zip(layers, hooks, strict=True):
        hook.remove()
        layer.bias += math.log(YOLO_THRESHOLD / (1 - YOLO_THRESHOLD)) - least
    yolo.save_checkpoint(network, output, 640)


def write(name: str, photos: list[Path], output: Path) -> None:
    unfinished = output.with_suffix(".part")
    if is_trained(name):
        shutil.copyfile(yolo.restored(name), unfinished)
    else:
        _seed(name, photos, unfinished)
    unfinished.rename(output)


if __name__ == "__main__":
    write(sys.argv[1], [Path(photo) for photo in sys.argv[3:]], Path(sys.argv[2]))
