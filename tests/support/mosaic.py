"""A large image made of the shared COCO photos, with their labels, and SAHI's answer for it."""

import contextlib
import io
import json

from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.paths import shared
from support.yolo import import_ultralytics


def write_mosaic(path, columns, rows, cell=640, first=0):
    """Each photo is reduced to fit its cell. Returns the annotations, in COCO's form."""
    source = json.loads(shared("data/coco/instances.json").read_text())
    mosaic = Image.new("RGB", (columns * cell, rows * cell), "gray")
    annotations = []
    for place, entry in enumerate(source["images"][first : first + columns * rows]):
        photo = Image.open(shared("data/coco/images") / entry["file_name"]).convert("RGB")
        photo.thumbnail((cell, cell))
        scale = photo.width / entry["width"]
        left, top = place % columns * cell, place // columns * cell
        mosaic.paste(photo, (left, top))
        for known in source["annotations"]:
            if known["image_id"] == entry["id"]:
                x, y, width, height = (scale * value for value in known["bbox"])
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": 1,
                        "category_id": known["category_id"],
                        "bbox": [left + x, top + y, width, height],
                        "area": width * height,
                        "iscrowd": known.get("iscrowd", 0),
                    }
                )
    mosaic.save(path, quality=95)
    image = {"id": 1, "file_name": path.name, "width": mosaic.width, "height": mosaic.height}
    return {"images": [image], "annotations": annotations, "categories": source["categories"]}


def mean_average_precision(truth, detections):
    """pycocotools' mAP, with no limit on the detections that count."""
    ids = {category["name"]: category["id"] for category in truth["categories"]}
    results = [
        {
            "image_id": 1,
            "category_id": ids[found["label"]],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": found["score"],
        }
        for found in detections
        for x1, y1, x2, y2 in [found["box"]]
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = truth | {"info": {}}
        labels.createIndex()
        evaluation = COCOeval(labels, labels.loadRes(results), "bbox")
        evaluation.params.maxDets = [len(results)]
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return precision[precision > -1].mean()


def load_sahi(checkpoint, threshold):
    """Returns detect(path, tile), which is SAHI at its defaults."""
    import_ultralytics()
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(checkpoint), confidence_threshold=threshold, device="cpu"
    )

    def detect(path, tile):
        result = get_sliced_prediction(str(path), model, tile, tile, verbose=0)
        return [
            {"box": one.bbox.to_xyxy(), "score": one.score.value, "label": one.category.name}
            for one in result.object_prediction_list
        ]

    return detect
