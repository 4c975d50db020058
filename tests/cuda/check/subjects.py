"""What `make gpu-check` compares: seeded detectors in PyTorch and in Boxcar, on made-up images."""

import subprocess

import numpy as np
import torch
from support.parity import records
from support.seeded import UNSATURATED, seed_weights
from torchvision.models import detection
from torchvision.transforms.v2.functional import to_dtype

# Twelve louder layers would amplify rounding, until PyTorch's float32 and float64 disagree.
QUIET_LAYERS = {"o_proj": 0.2, "mlp.fc2": 0.2, "q_proj": 0.7, "k_proj": 0.7}


def picture(height, width, seed):
    """Overlapping patches of colour with some grain, as uint8 [H, W, 3]."""
    random = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), random.uniform(60, 200, 3))
    for scale in np.geomspace(0.7, 0.02, 150):
        top, left = (random.uniform(-0.2, 1, 2) * (height, width)).clip(0).astype(int)
        rows, columns = (random.uniform(0.3, 1, 2) * scale * (height, width)).astype(int)
        patch = pixels[top : top + rows, left : left + columns]
        patch += 0.7 * (random.uniform(0, 255, 3) - patch)
    return torch.tensor((pixels + random.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8))


def planar(images):
    return [image.permute(2, 0, 1) for image in images]


class Subject:
    """`small` shrinks the images and the counts of regions, and leaves the network as it is."""

    device = "cpu"

    def to(self, device):
        self.device = device
        self.model.to(device)
        return self

    @torch.inference_mode()
    def run(self, images, autocast=None):
        with torch.autocast(self.device, autocast, enabled=autocast is not None):
            outputs = self.forward(planar(image.to(self.device) for image in images))
        return [{key: value.cpu() for key, value in output.items()} for output in outputs]

    def detect(self, images, autocast=None):
        return [records(output) for output in self.run(images, autocast)]


class FasterRcnn(Subject):
    threshold = 0.05

    def __init__(self, name, images, small):
        self.name = name
        self.settings = (
            {"min_size": 96, "max_size": 160, "rpn_post_nms_top_n_test": 30} if small else {}
        )
        build = {
            "resnet50": detection.fasterrcnn_resnet50_fpn,
            "mobilenet": detection.fasterrcnn_mobilenet_v3_large_fpn,
        }[name]
        self.model = build(weights=None, weights_backbone=None, **self.settings)
        ends = [
            m.block[-1][1] for m in self.model.modules() if getattr(m, "use_res_connect", False)
        ]
        seed_weights(self.model, lambda _: self.forward(planar(images)), UNSATURATED, quiet=ends)

    def forward(self, images):
        return self.model([to_dtype(image, scale=True) for image in images])

    def prepare(self, image):
        return self.model.transform([to_dtype(image.permute(2, 0, 1), scale=True)])[0].tensors


class Detr(Subject):
    threshold = 0.05

    def __init__(self, name, images, small):
        from transformers import (
            DetrConfig,
            DetrForObjectDetection,
            DetrImageProcessor,
            ResNetConfig,
        )

        self.name = name
        sizes = {"min_size": 96, "max_size": 160} if small else {"min_size": 800, "max_size": 1333}
        self.settings = sizes | {"box_score_thresh": self.threshold}
        self.processor = DetrImageProcessor(
            size={"shortest_edge": sizes["min_size"], "longest_edge": sizes["max_size"]}
        )
        backbone = ResNetConfig(out_features=["stage4"])
        self.model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=91))
        seed_weights(self.model, lambda _: self.forward(planar(images)), QUIET_LAYERS, shift=1)

    def forward(self, images):
        outputs = self.model(**self.processor(images, return_tensors="pt").to(self.device))
        sizes = [image.shape[1:] for image in images]
        return self.processor.post_process_object_detection(outputs, self.threshold, sizes)

    def prepare(self, image):
        return self.processor(image.permute(2, 0, 1), return_tensors="pt")["pixel_values"]


def spelt(value):
    """As main.cpp reads a setting."""
    if isinstance(value, dict):
        return ["map", len(value), *(w for key in value for w in (key, *spelt(value[key])))]
    if isinstance(value, list):
        return ["list", len(value), *(word for item in value for word in spelt(item))]
    return ["text" if isinstance(value, str) else "number", value]


class Boxcar:
    """A subject in main.cpp's program, whose process keeps its libraries apart from PyTorch's."""

    def __init__(self, program, precision, subject, images, **settings):
        self.process = subprocess.Popen(
            [program, precision], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        for name, weight in subject.model.state_dict().items():
            self.ask("weight", name, *weight.shape, data=weight.float().numpy().tobytes())
        for key, value in (subject.settings | settings).items():
            self.ask("setting", key, *spelt(value))
        for image in images:
            self.ask("image", *image.shape[:2], data=image.numpy().tobytes())

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.process.communicate()
        assert kind or self.process.returncode == 0, f"it ended with {self.process.returncode}"

    def ask(self, *words, data=b""):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n" + data)
        self.process.stdin.flush()
        count = self.process.stdout.readline()
        assert count, f"{words[0]} failed, with status {self.process.wait()}"
        return np.frombuffer(self.process.stdout.read(4 * int(count)), np.float32)

    def prepare(self, index):
        return self.ask("prepare", index)

    def detect(self, indices):
        """The seconds that the batch took, and each image's detections."""
        answer = self.ask("detect", *indices)
        found = [[] for _ in indices]
        for place, *box, score, label in answer[1:].reshape(-1, 7).tolist():
            found[int(place)].append({"box": box, "score": score, "label_id": int(label)})
        return float(answer[0]), found
