"""The yolov5 package, which is GPL and only an oracle.

It takes over the names `models` and `utils`, and patches OpenCV, so it has a process of its own:

    yolov5_oracle.py CHECKPOINT CONFIG|- SIZE PHOTO...

With a config it first writes that checkpoint, with seeded weights. It prints each photo's answer.
"""

import functools
import json
import sys
import types
from pathlib import Path

import numpy as np
import packaging.version
import torch

_VARIABLES = {"PYTHONPATH": Path(__file__).parents[1], "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": 1}


def yolov5_answers(checkpoint, photos, config="-", size=640):
    from support.command import run

    command = (sys.executable, "-m", "support.yolov5_oracle", checkpoint, config, size, *photos)
    return json.loads(run(*command, env=_VARIABLES).stdout.splitlines()[-1])


def export_yolov5(checkpoint, size):
    """By the package's own exporter, for images of any size."""
    from support.command import run

    code = f"from support.yolov5_oracle import _export; _export({str(checkpoint)!r}, {size})"
    run(sys.executable, "-c", code, env=_VARIABLES)
    return checkpoint.with_suffix(".onnx")


def _export(checkpoint, size):
    _import_yolov5()
    from yolov5 import export

    export.check_requirements = lambda *_, **__: None  # Or it might install something.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    export.run(weights=checkpoint, imgsz=[size, size], include=["onnx"], dynamic=True)


def _import_yolov5():
    """Gives it the two names that newer releases of its dependencies have dropped."""
    import huggingface_hub.errors

    from support.yolo import import_ultralytics

    import_ultralytics()
    sys.modules["pkg_resources"] = types.SimpleNamespace(parse_version=packaging.version.parse)
    sys.modules["huggingface_hub.utils._errors"] = huggingface_hub.errors
    import yolov5

    sys.path.insert(0, str(Path(yolov5.__file__).parent))
    return yolov5


@torch.no_grad()
def _write_seeded(path, config, size, photos):
    from yolov5.models import yolo

    from support.seeded import seed_weights
    from support.yolo import letterboxed

    stock = Path(yolo.__file__).parent
    name = config.replace("-cls", "")
    build = yolo.SegmentationModel if "-seg" in config else yolo.DetectionModel
    network = build(str(next(stock.rglob(name))), anchors=None)
    if "-cls" in config:
        network = yolo.ClassificationModel(model=network, nc=20)
    batch = letterboxed(photos[:4], size)
    seed_weights(network, lambda network: network(batch), spare_layers=True, shift=1)
    head = network.model[-1]

    # One anchor in 200 finds something, and none is so sure that scores tie at 1.
    def lower(layer, inputs, logits):
        objectness = logits[:, 4 :: head.no].flatten()
        least = objectness.quantile(0.995)
        gain = 3 / (objectness.max() - least)
        layer.weight[4 :: head.no] *= gain
        layer.bias[4 :: head.no].sub_(least).mul_(gain).sub_(1)

    hooks = [layer.register_forward_hook(lower) for layer in getattr(head, "m", [])]
    network(batch)
    for hook in hooks:
        hook.remove()
    if hasattr(head, "anchors"):  # Some configs give only how many there are.
        head.anchors.uniform_(1, 5)
    network.names = [f"thing {i}" for i in range(head.nc if hooks else 20)]
    torch.save({"model": network.half(), "ema": None, "opt": {"imgsz": size}}, path)


def _rows(table):
    return [{"box": row[:4], "score": row[4], "label_id": int(row[5])} for row in table.tolist()]


def _segment(model, pixels, size):
    """As its segment/predict.py with --retina-masks, but only the masks get rounded boxes."""
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes
    from yolov5.utils.segment.general import process_mask_native

    from support.parity import encoded

    boxed = letterbox(pixels, size, stride=model.stride)[0]
    table, prototypes = model(torch.from_numpy(boxed).permute(2, 0, 1)[None] / 255)[:2]
    (found,) = non_max_suppression(table, max_det=1000, nm=32)
    if len(found) == 0:
        return []
    scale_boxes(boxed.shape[:2], found[:, :4], pixels.shape)
    masks = process_mask_native(prototypes[0], found[:, 6:], found[:, :4].round(), pixels.shape[:2])
    runs = (encoded(mask.numpy()) for mask in masks)
    return [
        row | {"mask": {"size": rle["size"], "counts": rle["counts"].decode()}}
        for row, rle in zip(_rows(found), runs, strict=True)
    ]


def _classify(model, pixels, size):
    from yolov5.utils.augmentations import classify_transforms

    return model(classify_transforms(size)(pixels[..., ::-1])[None]).softmax(1)[0].tolist()


@torch.no_grad()
def _main(path, config, size, *photos):
    from support.oracles import upright

    yolov5, size = _import_yolov5(), int(size)
    if config != "-":
        _write_seeded(path, config, size, photos)
    model = yolov5.load(path, device="cpu")
    answer = (
        _segment
        if "-seg" in config
        else _classify
        if "-cls" in config
        else lambda model, pixels, size: _rows(model(pixels, size=size).xyxy[0])
    )
    print(json.dumps([answer(model, np.array(upright(photo)), size) for photo in photos]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
