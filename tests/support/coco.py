"""Annotations in COCO's format, and pycocotools' scores."""

from xml.etree import ElementTree

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.paths import shared

BCCD_IDS = {"RBC": 1, "WBC": 2, "Platelets": 3}


def pycocotools_scores(annotations, results):
    truth = COCO(annotations)
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer


def bccd_dataset(photos, category_ids=BCCD_IDS):
    objects = []
    for photo in photos:
        tree = ElementTree.parse(shared(f"data/bccd/Annotations/{photo.stem}.xml"))
        for item in tree.iter("object"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            x1, y1, x2, y2 = (int(item.findtext(f"bndbox/{corner}")) for corner in corners)
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": int(photo.stem[-5:]),
                    "category_id": category_ids[item.findtext("name")],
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
