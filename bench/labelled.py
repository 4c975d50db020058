"""Annotated photos to score on, and others to calibrate on."""

import contextlib
import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from support.coco import bccd_dataset, pycocotools_scores
from support.paths import SHARED

from bench.cases import DETR, MOBILENET, RESNET, WORK, YOLOS, Case
from bench.sides import Detections

CALIBRATION_PHOTOS = 36


@dataclass(frozen=True)
class Labelled:
    calibration: list[Path]
    scored: list[Path]
    # Its images are those of `scored`, in order, and its category ids the model's label ids.
    coco: dict[str, Any]

    def map_of(self, found: list[Detections]) -> float:
        """In points, by pycocotools."""
        results = []
        for image, detections in zip(self.coco["images"], found, strict=True):
            for one in detections:
                x1, y1, x2, y2 = one["box"]
                where = {"image_id": image["id"], "category_id": one["label_id"]}
                results.append(where | {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": one["score"]})
        if not results:
            return 0
        annotations = WORK / "annotations.json"
        annotations.write_text(json.dumps(self.coco))
        with contextlib.redirect_stdout(None):
            return 100 * float(pycocotools_scores(annotations, results).stats[0])


def split(annotations: Path, folder: Path) -> Labelled:
    """The first photos by name calibrate, and the rest are scored."""
    coco = json.loads(annotations.read_text())
    images = sorted(coco["images"], key=lambda image: image["file_name"])
    if len(images) <= CALIBRATION_PHOTOS:
        sys.exit(f"{annotations} has {len(images)} photos; it takes more than {CALIBRATION_PHOTOS}")
    photos = [folder / image["file_name"] for image in images]
    scored = images[CALIBRATION_PHOTOS:]
    ids = {image["id"] for image in scored}
    objects = [one for one in coco["annotations"] if one["image_id"] in ids]
    coco |= {"info": {}, "images": scored, "annotations": objects}
    return Labelled(photos[:CALIBRATION_PHOTOS], photos[CALIBRATION_PHOTOS:], coco)


def _bccd_photos(part: str) -> list[Path]:
    names = (SHARED / f"data/bccd/ImageSets/Main/{part}.txt").read_text().split()
    return [SHARED / f"data/bccd/JPEGImages/{name}.jpg" for name in names]


def _numbered_as_yolo(photos: Labelled, classes: int) -> Labelled:
    """A YOLO counts COCO's classes from 0 without gaps, and a pose model has only the first."""
    categories = sorted(photos.coco["categories"], key=lambda one: one["id"])[:classes]
    ids = {one["id"]: label for label, one in enumerate(categories)}
    objects = (one for one in photos.coco["annotations"] if one["category_id"] in ids)
    renumbered = {
        "categories": [one | {"id": ids[one["id"]]} for one in categories],
        "annotations": [one | {"category_id": ids[one["category_id"]]} for one in objects],
    }
    return replace(photos, coco=photos.coco | renumbered)


def stock_photos(case: Case) -> Labelled | None:
    if not (SHARED / "data").exists():
        return None
    coco = SHARED / "data/coco/instances.json", SHARED / "data/coco/images"
    if case.title == DETR:
        return split(*coco)
    if case.title in YOLOS.values():
        return _numbered_as_yolo(split(*coco), 1 if case.title.endswith("-pose") else 80)
    if case.title in (RESNET, MOBILENET):
        test = _bccd_photos("test")
        return Labelled(_bccd_photos("trainval")[:CALIBRATION_PHOTOS], test, bccd_dataset(test))
    return None
