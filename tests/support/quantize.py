"""Runs `boxcar quantize`, and judges boxes that are only meant to be near the right ones."""

import json

import torch
from torchvision.ops import box_iou

from support.command import boxcar

# For seeded models, whose mAP means nothing.
ANY_DROP = ["--max-drop", 100]


def quantize(model, photos, output, *flags, **options):
    """Its report."""
    result = boxcar("quantize", model, *photos, "--output", output, "--json", *flags, **options)
    return json.loads(result.stdout)


def share_in_int8(model, photo, *flags, **options):
    """Of the multiplies that a run asks for."""
    result = boxcar("bench", model, photo, "--runs=1", "--profile", "--json", *flags, **options)
    operators = json.loads(result.stdout)["operators"]
    coded = sum(operator["gmac"] for operator in operators if "int8" in operator["kernel"])
    return coded / sum(operator["gmac"] for operator in operators)


def _closeness(found, expected, best):
    overlaps = []
    for ours, theirs in zip(found, expected, strict=True):
        for wanted in theirs[:best]:
            boxes = [
                one["box"]
                for one in ours
                if one["label_id"] == wanted["label_id"]
                and abs(one["score"] - wanted["score"]) < 0.1
            ]
            each = box_iou(torch.tensor([wanted["box"]]), torch.tensor(boxes).reshape(-1, 4))
            overlaps.append(float(each.nan_to_num(1).max()) if boxes else 0)
    assert len(overlaps) >= 10, f"only {len(overlaps)} reference detections"
    return sorted(overlaps)[len(overlaps) // 3]


def assert_near(found, expected, least, best=8):
    """Two in three of the photos' `best` boxes have a twin of about their score, at IoU `least`.

    Not all do, since a nudge can change which of two boxes survives NMS.
    """
    closeness = _closeness(found, expected, best)
    print(f"IoU: {closeness:.3f}")
    assert closeness >= least
    others = expected[1:] + expected[:1]
    assert _closeness(found, others, best) < least, "other photos' references pass too"
