"""Annotations in COCO's format, and pycocotools' scores."""

import copy
from xml.etree import ElementTree

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.command import detect
from support.paths import shared

BCCD_IDS = {"RBC": 1, "WBC": 2, "Platelets": 3}


def pycocotools_scores(annotations, results, kind="bbox", sigmas=None):
    truth = COCO(annotations)
    scorer = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), kind)
    if sigmas is not None:
        scorer.params.kpt_oks_sigmas = np.array(sigmas)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer


def bccd_dataset(photos):
    def objects(photo):
        tree = ElementTree.parse(shared(f"data/bccd/Annotations/{photo.stem}.xml"))
        corners = ("xmin", "ymin", "xmax", "ymax")
        for item in tree.iter("object"):
            yield item.findtext("name"), [int(item.findtext(f"bndbox/{key}")) for key in corners]

    return _dataset({photo: objects(photo) for photo in photos}, BCCD_IDS)


def made_up_dataset(model, photos, category_ids=BCCD_IDS):
    """Labels that `model` half agrees with: every other one of its best boxes, moved a little."""
    random = np.random.default_rng(0)

    def objects(detections):
        for detection in detections[:40:2]:
            x1, y1, x2, y2 = detection["box"]
            moves = random.normal(0, 0.04, 4) * [x2 - x1, y2 - y1, x2 - x1, y2 - y1]
            yield detection["label"], (detection["box"] + moves).round().tolist()

    found = map(objects, detect(model, photos))
    return _dataset(dict(zip(photos, found, strict=True)), category_ids)


def _dataset(photos, category_ids):
    """`photos` maps each one of 640x480 to its objects' names and corners."""
    objects = []
    for photo, labelled in photos.items():
        for name, (x1, y1, x2, y2) in labelled:
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": int(photo.stem[-5:]),
                    "category_id": category_ids[name],
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "iscrowd": 0,
                }
            )
    return {
        "info": {},
        "images": [
            {"id": int(photo.stem[-5:]), "file_name": photo.name, "width": 640, "height": 480}
            for photo in photos
        ],
        "categories": [{"id": i, "name": name} for name, i in category_ids.items()],
        "annotations": objects,
    }
