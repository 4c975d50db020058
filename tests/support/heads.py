"""Small networks with the endings of ordinary detectors, and the steps around them in Python."""

import cv2
import numpy as np
import torch
import torchvision
from torch import nn

from support.onnx_files import export, session
from support.oracles import upright
from support.parity import records

SIDE = 96


def small_photos(photos, folder, size=(SIDE, SIDE), mode="RGB"):
    paths = [folder / f"{i}.png" for i in range(len(photos))]
    for path, photo in zip(paths, photos, strict=True):
        upright(photo).convert(mode).resize(size).save(path)
    return paths


def pixels(photo):
    return np.asarray(upright(photo))


def resized(photo, size):
    return cv2.resize(pixels(photo), size)


def outputs(path, image, **others):
    """ONNX Runtime's, for one image of [height, width, channels]."""
    runtime = session(path)
    given = {runtime.get_inputs()[0].name: np.float32(image).transpose(2, 0, 1)[None]}
    return [torch.from_numpy(array) for array in runtime.run(None, given | others)]


def corners(boxes):
    return torchvision.ops.box_convert(boxes, "cxcywh", "xyxy")


def listed(boxes, scores, labels, threshold=0.0):
    kept = scores > threshold
    return records({"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept].int()})


def suppressed(boxes, scores, threshold, iou, clip=None):
    """Each box's best class, after NMS. `clip` is the photo's width and height."""
    scores, labels = scores.max(dim=1)
    (kept,) = torch.where(scores > threshold)
    kept = kept[torchvision.ops.batched_nms(boxes[kept], scores[kept], labels[kept], iou)][:300]
    if clip:
        boxes = torchvision.ops.clip_boxes_to_image(boxes, clip[::-1])
    return listed(boxes[kept], scores[kept], labels[kept])


def cells(size, strides):
    """Each box's column and row, and its stride."""
    width, height = size
    rows = [(x, y, s) for s in strides for y in range(height // s) for x in range(width // s)]
    return torch.tensor(rows, dtype=torch.float32).split([2, 1], dim=1)


def layer(numbers, stride=16, channels=3, gain=1.0):
    """Its filters sum to 0, so that its results are spread around 0 whatever the pixels' mean."""
    conv = nn.Conv2d(channels, numbers, stride, stride)
    weight = torch.randn_like(conv.weight) * gain * 5 / stride / channels**0.5
    conv.weight.data = weight - weight.mean(dim=(1, 2, 3), keepdim=True)
    return conv


class Network(nn.Module):
    def __init__(self, ending, **layers):
        super().__init__()
        self.ending = ending
        for name, module in layers.items():
            self.add_module(name, module)

    def forward(self, *inputs):
        return self.ending(self, *inputs)


def exported(path, ending, names=None, shape=(1, 3, SIDE, SIDE), free=None, opset=17, **layers):
    """`ending` takes the network, which has `layers`, and the images."""
    example, free = {"images": torch.rand(shape)}, free and {"images": free}
    network = Network(ending, **layers)
    return export(network, example, path, free, output_names=names, opset_version=opset)


def rows(maps):
    return maps.flatten(2).transpose(1, 2)


def boxes_scores_labels(maps):
    """From seven channels: corners from 0 to 1, and the best of three classes."""
    table = rows(maps).sigmoid()
    boxes = torch.cat([table[..., :2] / 2, table[..., 2:4] / 2 + 0.5], dim=2)
    return boxes, *table[..., 4:].max(dim=2)


class OnnxNms(torch.autograd.Function):
    @staticmethod
    def forward(_context, _boxes, _scores, _threshold):
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(g, boxes, scores, threshold):
        limits = [torch.tensor([100]), torch.tensor([0.45]), torch.tensor([threshold])]
        return g.op(
            "NonMaxSuppression", boxes, scores, *(g.op("Constant", value_t=x) for x in limits)
        )
