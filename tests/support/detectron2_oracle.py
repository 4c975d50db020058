"""Runs detectron2 itself, in the environment that scripts/detectron2-env makes.

    detectron2_oracle.py CONFIG WEIGHTS OUTPUT_DIR IMAGE...

OUTPUT_DIR gets what training leaves, model_final.pth and config.yaml, and detections.json: for
each image, rows of x1, y1, x2, y2, score, class, and a dict of any mask and keypoints. With
BOXCAR_EXECUTABLE set, its folder "saved" gets boxcar.save's model, which boxcar.verify then checks.
"""

import json
import os
import sys
from pathlib import Path

import boxcar
import numpy as np
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data.detection_utils import read_image
from detectron2.engine import DefaultPredictor
from pycocotools import mask


def details_of(instance):
    details = {}
    if instance.has("pred_masks"):
        rle = mask.encode(np.asfortranarray(instance.pred_masks[0].numpy(), dtype=np.uint8))
        details["mask"] = rle | {"counts": rle["counts"].decode()}
    if instance.has("pred_keypoints"):
        details["keypoints"] = instance.pred_keypoints[0].double().round(decimals=5).tolist()
    return details


def main(config, weights, output, *images):
    cfg = get_cfg()
    cfg.merge_from_file(config)
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", "MODEL.WEIGHTS", weights, "OUTPUT_DIR", output])
    torch.manual_seed(0)
    predictor = DefaultPredictor(cfg)

    # detectron2 only logs a weight that does not fit, and runs with a random one in its place.
    checkpointer = DetectionCheckpointer(predictor.model, output)
    problems = checkpointer._load_model(checkpointer._load_file(weights))
    assert not any(problems), problems

    found = []
    for image in images:
        instances = predictor(read_image(image, "BGR"))["instances"]
        columns = instances.pred_boxes.tensor, instances.scores, instances.pred_classes
        rows = zip(*(column.tolist() for column in columns), strict=True)
        found.append([[*box, score, label] for box, score, label in rows])
        for i, row in enumerate(found[-1]):
            row += [details] if (details := details_of(instances[i])) else []
    Path(output, "detections.json").write_text(json.dumps(found))
    Path(output, "config.yaml").write_text(cfg.dump())
    checkpointer.save("model_final", iteration=1)

    if os.environ.get("BOXCAR_EXECUTABLE"):
        save_and_verify(predictor, Path(output, "saved"), images)


def save_and_verify(predictor, folder, images):
    saved = boxcar.save(predictor, folder)
    report = boxcar.verify(predictor, saved, images)
    assert report, report
    settings = saved / "model.yaml"
    right = settings.read_text()
    settings.write_text(right.replace("rpn_nms_thresh: 0.", "rpn_nms_thresh: 0.0"))
    report = boxcar.verify(predictor.model, saved, images)
    assert report.stage == "proposals", report
    settings.write_text(right)


if __name__ == "__main__":
    main(*sys.argv[1:])
