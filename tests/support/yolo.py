"""Ultralytics' models with seeded weights, as it exports them. It is AGPL, and only an oracle."""

import functools
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from torchvision.transforms.v2 import functional

from support.oracles import upright
from support.parity import records
from support.seeded import seed_weights


@functools.cache
def _settings_folder():
    return tempfile.TemporaryDirectory()


def import_ultralytics():
    """So that it contacts nothing, installs nothing and leaves no settings behind."""
    os.environ["YOLO_OFFLINE"] = "1"
    os.environ["YOLO_AUTOINSTALL"] = "false"
    os.environ["YOLO_VERBOSE"] = "false"
    os.environ["YOLO_CONFIG_DIR"] = _settings_folder().name
    import ultralytics

    return ultralytics


@torch.no_grad()
def _seed(network, photos):
    head = network.model[-1]
    fixed = {name: tensor.clone() for name, tensor in head.dfl.state_dict().items()}
    boxed = (ImageOps.pad(upright(photo), (512, 512), color=(114,) * 3) for photo in photos)
    batch = torch.stack([functional.pil_to_tensor(image) / 255 for image in boxed])
    seed_weights(network, lambda network: network(batch), spare_layers=True, shift=1)
    head.dfl.load_state_dict(fixed)

    # One cell in 100 finds something, and none is so sure that scores tie at 1.
    def lower(layer, inputs, logits):
        best = logits.amax(dim=1).flatten()
        least = best.quantile(0.99)
        gain = 3 / (best.max() - least)
        layer.weight *= gain
        layer.bias.sub_(least).mul_(gain).sub_(1)

    branches = [*head.cv3, *(getattr(head, "one2one_cv3", None) or [])]
    hooks = [branch[-1].register_forward_hook(lower) for branch in branches]
    network(batch)
    for hook in hooks:
        hook.remove()
    # Boxes of a few cells, where these have no distribution to take the mean of.
    for branch in [*head.cv2, *(getattr(head, "one2one_cv2", None) or [])]:
        branch[-1].bias += 4


def export_yolo(name, photos, path, checkpoint=None, **options):
    """Exports the architecture `name`, such as "yolo11n", with weights that suit those photos.

    `checkpoint` is where to save the model itself as well.
    """
    yolo = import_ultralytics().YOLO(f"{name}.yaml")
    if hasattr(yolo.model, "end2end"):
        yolo.model.end2end = options.get("nms") is False
    _seed(yolo.model, photos)
    yolo.model.names = {i: f"thing {i}" for i in yolo.model.names}
    with tempfile.TemporaryDirectory() as folder:
        yolo.model.pt_path = str(Path(folder, f"{name}.pt"))
        shutil.move(yolo.export(format="onnx", **options), path)
    if checkpoint:
        torch.save({"model": yolo.model}, checkpoint)
    return path


def ultralytics_detections(path, photos, **options):
    yolo = import_ultralytics().YOLO(path)
    # As it reads a file itself, but with the same JPEG decoder on both sides.
    pixels = (np.ascontiguousarray(np.asarray(upright(photo))[..., ::-1]) for photo in photos)
    found = (yolo.predict(bgr, verbose=False, **options)[0].boxes for bgr in pixels)
    return [records({"boxes": b.xyxy, "scores": b.conf, "labels": b.cls.int()}) for b in found]
