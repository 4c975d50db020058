"""Has ONNX Runtime quantize files, and scores detectors on the shared COCO photos."""

import contextlib
import io
import json

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from PIL import ImageOps

from support.coco import pycocotools_scores
from support.command import boxcar
from support.oracles import upright
from support.paths import shared


def by_onnx_runtime(source, path, feeds, **options):
    """quantize_static, which calibrates on `feeds`."""

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(feeds)

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static(source, path, Reader(), **options)
    return path


def as_written(path):
    """A session that does just what the file says. Its fused kernels saturate without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def operators_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def architecture(path):
    return json.loads(boxcar("inspect", path, "--json").stdout)["architecture"]


def yolo_feeds(photos, side):
    for photo in photos:
        boxed = ImageOps.pad(upright(photo), (side, side), color=(114,) * 3)
        yield {"images": np.float32(boxed).transpose(2, 0, 1)[None] / 255}


def coco_map(photos, detections, ids_are_cocos=False):
    """In points. Label ids count COCO's 80 categories, unless they are its own."""
    annotations = shared("data/coco/instances.json")
    dataset = json.loads(annotations.read_text())
    images = {image["file_name"]: image["id"] for image in dataset["images"]}
    categories = sorted(category["id"] for category in dataset["categories"])
    assert len(categories) == 80 and len(photos) == len(images)
    results = [
        {
            "image_id": images[photo.name],
            "category_id": d["label_id"] if ids_are_cocos else categories[d["label_id"]],
            "bbox": [*d["box"][:2], *np.subtract(d["box"][2:], d["box"][:2])],
            "score": d["score"],
        }
        for photo, found in zip(photos, detections, strict=True)
        for d in found
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        return 100 * pycocotools_scores(annotations, results).stats[0]
