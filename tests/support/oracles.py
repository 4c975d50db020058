"""What each framework finds in a photo, run on that photo alone."""

import torch
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional

from support.parity import records


def upright(photo):
    return ImageOps.exif_transpose(Image.open(photo)).convert("RGB")


def as_floats(photo):
    return functional.to_dtype(functional.pil_to_tensor(upright(photo)), scale=True)


@torch.no_grad()
def torchvision_detections(model, photos):
    return [records(model([as_floats(photo)])[0]) for photo in photos]


@torch.no_grad()
def transformers_detections(model, processor, photos, threshold=0.5):
    found = []
    for image in map(upright, photos):
        outputs = model(**processor(images=image, return_tensors="pt"))
        sizes = [(image.height, image.width)]
        found.append(records(processor.post_process_object_detection(outputs, threshold, sizes)[0]))
    return found
