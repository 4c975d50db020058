"""What each framework finds in a photo, run on that photo alone."""

import torch
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional

from support.parity import encoded, records


def upright(photo):
    return ImageOps.exif_transpose(Image.open(photo)).convert("RGB")


def as_floats(photo):
    return functional.to_dtype(functional.pil_to_tensor(upright(photo)), scale=True)


def _with_details(output):
    found = records(output)
    for i, one in enumerate(found):
        if "masks" in output:
            one["mask"] = encoded((output["masks"][i, 0] > 0.5).numpy())
        if "keypoints" in output:
            columns = output["keypoints"][i, :, :2], output["keypoints_scores"][i, :, None]
            one["keypoints"] = torch.cat(columns, dim=1).tolist()
    return found


@torch.no_grad()
def torchvision_detections(model, photos):
    return [_with_details(model([as_floats(photo)])[0]) for photo in photos]


@torch.no_grad()
def transformers_detections(model, processor, photos, threshold=0.5):
    found = []
    for image in map(upright, photos):
        outputs = model(**processor(images=image, return_tensors="pt"))
        sizes = [(image.height, image.width)]
        found.append(records(processor.post_process_object_detection(outputs, threshold, sizes)[0]))
    return found
