"""Ultralytics' models, trained or seeded, and its answers. It is AGPL, and only an oracle."""

import functools
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps
from torchvision.transforms.v2 import functional

from support.oracles import upright
from support.parity import encoded, records
from support.paths import shared
from support.photos import write_photos
from support.seeded import seed_weights


@functools.cache
def _scratch_folder():
    return tempfile.TemporaryDirectory()


def import_ultralytics():
    """So that it contacts nothing, installs nothing and leaves no settings behind."""
    os.environ["YOLO_OFFLINE"] = "1"
    os.environ["YOLO_AUTOINSTALL"] = "false"
    os.environ["YOLO_VERBOSE"] = "false"
    os.environ["YOLO_CONFIG_DIR"] = _scratch_folder().name
    import ultralytics

    return ultralytics


@functools.cache
def restored(name):
    """The path of a trained checkpoint, such as "yolov8n-seg" or "yolo11n-pose"."""
    folder = shared("models/yolo")
    if (folder / f"{name}.pt").exists():
        return folder / f"{name}.pt"
    import_ultralytics()
    spec = importlib.util.spec_from_file_location("restore", folder / "restore.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.restore(name, Path(_scratch_folder().name))


def letterboxed(photos, side, channels=3):
    """One batch of the photos, as floats."""
    boxed = (ImageOps.pad(upright(photo), (side, side), color=(114,) * 3) for photo in photos)
    batch = torch.stack([functional.pil_to_tensor(image) / 255 for image in boxed])
    return torch.cat([batch, batch.flip(2, 3)], dim=1)[:, :channels]


def _last_layers(head, branch):
    both = (getattr(head, name, None) or [] for name in (branch, f"one2one_{branch}"))
    return [layers[-1] for levels in both for layers in levels]


@torch.no_grad()
def _seed(network, photos, side=512):
    head = network.model[-1]
    bins = getattr(head, "dfl", torch.nn.Identity())
    fixed = {name: tensor.clone() for name, tensor in bins.state_dict().items()}
    batch = letterboxed(photos, side, network.yaml["channels"])
    seed_weights(network, lambda network: network(batch), spare_layers=True, shift=1)
    bins.load_state_dict(fixed)
    if hasattr(head, "linear"):  # A classifier, whose five best classes should all count.
        head.linear.weight *= 2
        return

    # One cell in 100 finds something, and none is so sure that scores tie at 1.
    def lower(layer, inputs, logits):
        best = logits.amax(dim=1).flatten()
        least = best.quantile(0.99)
        gain = 3 / (best.max() - least)
        layer.weight *= gain
        layer.bias.sub_(least).mul_(gain).sub_(1)

    hooks = [layer.register_forward_hook(lower) for layer in _last_layers(head, "cv3")]
    network(batch)
    for hook in hooks:
        hook.remove()
    # Boxes of a few cells, where these have no distribution to take the mean of.
    for layer in _last_layers(head, "cv2"):
        layer.bias += 4


def seeded_model(config, photos, imgsz=320, **overrides):
    """The network that a YAML file or a stock name describes. `overrides` replace its entries."""
    import_ultralytics()
    from ultralytics.nn import modules, tasks

    described = tasks.yaml_model_load(config) | overrides
    build = {
        "classify": tasks.ClassificationModel,
        "detect": tasks.DetectionModel,
        "obb": tasks.OBBModel,
        "pose": tasks.PoseModel,
        "segment": tasks.SegmentationModel,
    }[tasks.guess_model_task(described)]
    try:
        network = build(described, ch=described.get("channels", 3), verbose=False)
    finally:
        modules.Conv.default_act = torch.nn.SiLU()  # A config's activation stays in the class.
    _seed(network, photos, imgsz)
    network.names = {i: f"thing {i}" for i in network.names}
    return network


def save_checkpoint(network, path, imgsz=320, **entries):
    """As training leaves best.pt."""
    arguments = {"imgsz": imgsz, "task": import_ultralytics().nn.tasks.guess_model_task(network)}
    best = {"model": network.half(), "ema": None, "train_args": arguments}
    torch.save(best | entries, path)
    return path


def seeded_checkpoint(config, folder, photos=None, imgsz=320, **overrides):
    """The path of a checkpoint of a config such as "yolo11n-obb.yaml", seeded for the photos."""
    if photos is None:
        photos = write_photos(Path(tempfile.mkdtemp(dir=_scratch_folder().name)), [(640, 480)] * 4)
    network = seeded_model(config, photos, imgsz, **overrides)
    return save_checkpoint(network, Path(folder, Path(config).stem + ".pt"), imgsz)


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


def _records_of(result):
    """What Ultralytics found in one image, with any masks, keypoints or rotated boxes."""
    found = result.boxes if result.obb is None else result.obb
    all_ = records({"boxes": found.xyxy, "scores": found.conf, "labels": found.cls.int()})
    for index, one in enumerate(all_):
        if result.masks is not None:
            one["mask"] = encoded(result.masks.data[index].numpy())
        if result.keypoints is not None:
            one["keypoints"] = result.keypoints.data[index].tolist()
        if result.obb is not None:
            one["rotated_box"] = found.xywhr[index].tolist()
    return all_


def ultralytics_results(path, photos, from_files=False, loader="YOLO", **options):
    yolo = getattr(import_ultralytics(), loader)(path)
    # As it reads a file itself, but with the same JPEG decoder on both sides.
    pixels = (np.ascontiguousarray(np.asarray(upright(photo))[..., ::-1]) for photo in photos)
    sources = map(str, photos) if from_files else pixels
    return (yolo.predict(one, verbose=False, retina_masks=True, **options)[0] for one in sources)


def ultralytics_detections(path, photos, **options):
    return [_records_of(result) for result in ultralytics_results(path, photos, **options)]
