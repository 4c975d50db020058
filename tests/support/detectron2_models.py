"""Seeded detectron2 models and pictures, made without detectron2.

NumPy's RandomState never changes its streams, so what detectron2 found in them can be recorded.
"""

import json
import pickle
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
import yaml
from PIL import Image

from support.paths import ROOT

RECORDED = ROOT / "tests/engine/models/detectron2_recorded.json"
BLOCKS = {18: [2, 2, 2, 2], 50: [3, 4, 6, 3], 101: [3, 4, 23, 3]}

# A Faster R-CNN like the zoo's, but narrow and for small images.
SMALL = {
    "MODEL.BACKBONE.NAME": "build_resnet_fpn_backbone",
    "MODEL.RESNETS.OUT_FEATURES": ["res2", "res3", "res4", "res5"],
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 16,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 32,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 8,
    "MODEL.FPN.IN_FEATURES": ["res2", "res3", "res4", "res5"],
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.ANCHOR_GENERATOR.SIZES": [[32], [64], [128], [256], [512]],
    "MODEL.RPN.IN_FEATURES": ["p2", "p3", "p4", "p5", "p6"],
    "MODEL.RPN.PRE_NMS_TOPK_TEST": 1000,
    "MODEL.ROI_HEADS.NAME": "StandardROIHeads",
    "MODEL.ROI_HEADS.IN_FEATURES": ["p2", "p3", "p4", "p5"],
    "MODEL.ROI_HEADS.NUM_CLASSES": 6,
    "MODEL.ROI_BOX_HEAD.NAME": "FastRCNNConvFCHead",
    "MODEL.ROI_BOX_HEAD.NUM_FC": 2,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 64,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 7,
    "INPUT.MIN_SIZE_TEST": 400,
    "INPUT.MAX_SIZE_TEST": 600,
    "TEST.DETECTIONS_PER_IMAGE": 30,
}

CASES = {
    "resnet": SMALL,
    "resnext": SMALL
    | {
        "MODEL.PIXEL_STD": [57.375, 57.12, 58.395],
        "MODEL.RESNETS.STRIDE_IN_1X1": False,
        "MODEL.RESNETS.NUM_GROUPS": 4,
        "MODEL.RESNETS.WIDTH_PER_GROUP": 4,
    },
    "own_settings": SMALL
    | {
        "INPUT.FORMAT": "RGB",
        "INPUT.MIN_SIZE_TEST": 0,
        "MODEL.PIXEL_MEAN": [90.0, 140.0, 110.0],
        "MODEL.PIXEL_STD": [40.0, 60.0, 80.0],
        "MODEL.RESNETS.STRIDE_IN_1X1": False,
        "MODEL.FPN.FUSE_TYPE": "avg",
        "MODEL.ANCHOR_GENERATOR.SIZES": [[21, 90.5]],
        "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[0.3, 1.7], [0.5, 1.0], [1.0, 3.0]],
        "MODEL.ANCHOR_GENERATOR.OFFSET": 0.5,
        "MODEL.PROPOSAL_GENERATOR.MIN_SIZE": 20,
        "MODEL.RPN.IN_FEATURES": ["p3", "p4", "p6"],
        "MODEL.RPN.BBOX_REG_WEIGHTS": "(2.0, 3.0, 1.5, 0.8)",
        "MODEL.RPN.PRE_NMS_TOPK_TEST": 60,
        "MODEL.RPN.POST_NMS_TOPK_TEST": 50,
        "MODEL.RPN.NMS_THRESH": 0.4,
        "MODEL.ROI_HEADS.IN_FEATURES": "('p3', 'p4',)",
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.2,
        "MODEL.ROI_HEADS.NMS_THRESH_TEST": 0.2,
        "MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": "(4.0, 6.0, 3.0, 2.0)",
        "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "ROIAlign",
        "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 1,
        "TEST.DETECTIONS_PER_IMAGE": -1,
    },
    "own_layers": SMALL
    | {
        "MODEL.RESNETS.DEPTH": 18,
        "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
        "MODEL.RESNETS.NORM": "BN",
        "MODEL.FPN.IN_FEATURES": ["res3", "res4", "res5"],
        "MODEL.FPN.NORM": "BN",
        "MODEL.ANCHOR_GENERATOR.SIZES": [[48], [96], [192], [384]],
        "MODEL.RPN.IN_FEATURES": ["p3", "p4", "p5", "p6"],
        "MODEL.RPN.CONV_DIMS": [24, 40],
        "MODEL.RPN.POST_NMS_TOPK_TEST": 200,
        "MODEL.ROI_HEADS.IN_FEATURES": ["p3", "p4", "p5", "p6"],
        "MODEL.ROI_BOX_HEAD.NUM_CONV": 2,
        "MODEL.ROI_BOX_HEAD.CONV_DIM": 24,
        "MODEL.ROI_BOX_HEAD.NORM": "FrozenBN",
        "MODEL.ROI_BOX_HEAD.NUM_FC": 1,
        "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 5,
        "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": True,
    },
    # Deltas so large that many boxes leave the image, and are dropped after the best are chosen.
    "no_linear_layer": SMALL
    | {
        "MODEL.RPN.POST_NMS_TOPK_TEST": 200,
        "MODEL.ROI_BOX_HEAD.NUM_CONV": 1,
        "MODEL.ROI_BOX_HEAD.CONV_DIM": 16,
        "MODEL.ROI_BOX_HEAD.NUM_FC": 0,
        "MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": [0.2, 0.2, 5.0, 5.0],
    },
}

_FEW = {"MODEL.RPN.POST_NMS_TOPK_TEST": 200, "TEST.DETECTIONS_PER_IMAGE": 8}
CASES["heads"] = (
    SMALL
    | _FEW
    | {
        "MODEL.MASK_ON": True,
        "MODEL.ROI_MASK_HEAD.NUM_CONV": 2,
        "MODEL.ROI_MASK_HEAD.CONV_DIM": 32,
        "MODEL.KEYPOINT_ON": True,
        "MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS": [32, 48],
        "MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS": 4,
    }
)
CASES["own_heads"] = CASES["heads"] | {
    "MODEL.ROI_HEADS.IN_FEATURES": ["p3", "p4"],
    "MODEL.ROI_MASK_HEAD.NUM_CONV": 1,
    "MODEL.ROI_MASK_HEAD.NORM": "BN",
    "MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK": True,
    "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": 5,
    "MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO": 1,
    "MODEL.ROI_KEYPOINT_HEAD.POOLER_RESOLUTION": 9,
    "MODEL.ROI_KEYPOINT_HEAD.POOLER_TYPE": "ROIAlign",
}


def nested(config):
    """A config with dotted keys, as the text of its YAML file."""
    tree = {}
    for key, value in config.items():
        *sections, last = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[last] = value
    return yaml.safe_dump(tree)


@dataclass
class _Seeder:
    """Draws layers that keep the spread of what they are given."""

    random: np.random.RandomState
    weights: OrderedDict = field(default_factory=OrderedDict)

    def layer(self, name, shape, gain=1.4, norm=0):
        """`norm` is the scale of a batch norm, which takes the place of the bias."""
        weight = self.random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        # Without a mean, a filter answers to the picture and not to the ReLU's offset.
        parts = {"weight": weight - weight.mean(axis=tuple(range(1, len(shape))), keepdims=True)}
        if norm:
            parts["norm.weight"] = norm * self.random.uniform(0.8, 1.2, shape[0])
            parts["norm.bias"] = self.random.normal(0, 0.05, shape[0])
            parts["norm.running_mean"] = self.random.normal(0, 0.05, shape[0])
            parts["norm.running_var"] = self.random.uniform(0.8, 1.2, shape[0])
        else:
            parts["bias"] = self.random.normal(0, 0.05, shape[0])
        for part, values in parts.items():
            self.weights[f"{name}.{part}"] = values.astype(np.float32)
        return shape[0]

    def resnet(self, config):
        """Returns each stage's channels."""
        depth = config.get("MODEL.RESNETS.DEPTH", 50)
        groups = config.get("MODEL.RESNETS.NUM_GROUPS", 1)
        gain = np.mean(config.get("MODEL.PIXEL_STD", 1)) / 40
        stem = (config["MODEL.RESNETS.STEM_OUT_CHANNELS"], 3, 7, 7)
        channels = self.layer("backbone.bottom_up.stem.conv1", stem, gain, norm=1)
        stages = {}
        for stage, blocks in enumerate(BLOCKS[depth]):
            out = config["MODEL.RESNETS.RES2_OUT_CHANNELS"] << stage
            middle = groups * config["MODEL.RESNETS.WIDTH_PER_GROUP"] << stage
            for index in range(blocks):
                block = f"backbone.bottom_up.res{stage + 2}.{index}"
                if channels != out:
                    self.layer(f"{block}.shortcut", (out, channels, 1, 1), norm=1)
                if depth == 18:
                    shapes = [(out, channels, 3, 3), (out, out, 3, 3)]
                else:
                    shapes = [(middle, channels, 1, 1), (middle, middle // groups, 3, 3)]
                    shapes.append((out, middle, 1, 1))
                for number, shape in enumerate(shapes, 1):
                    scale = 0.8 / np.sqrt(blocks) if number == len(shapes) else 1
                    channels = self.layer(f"{block}.conv{number}", shape, norm=scale)
            stages[f"res{stage + 2}"] = channels
        return stages

    def rpn_head(self, config, channels):
        head = "proposal_generator.rpn_head"
        widths = config.get("MODEL.RPN.CONV_DIMS", [channels])
        for index, width in enumerate(widths):
            name = f"{head}.conv" + (f".conv{index}" if len(widths) > 1 else "")
            channels = self.layer(name, (width, channels, 3, 3))
        ratios = config.get("MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS", [[0.5, 1, 2]])
        anchors = len(config["MODEL.ANCHOR_GENERATOR.SIZES"][0]) * len(ratios[0])
        self.layer(f"{head}.objectness_logits", (anchors, channels, 1, 1), 2)
        self.layer(f"{head}.anchor_deltas", (4 * anchors, channels, 1, 1), 0.2)

    def roi_heads(self, config, channels):
        def option(key, otherwise=None):
            return config.get(f"MODEL.ROI_BOX_HEAD.{key}", otherwise)

        for number in range(1, option("NUM_CONV", 0) + 1):
            shape = (option("CONV_DIM"), channels, 3, 3)
            norm = bool(option("NORM"))
            channels = self.layer(f"roi_heads.box_head.conv{number}", shape, norm=norm)
        channels *= option("POOLER_RESOLUTION") ** 2
        for number in range(1, option("NUM_FC") + 1):
            channels = self.layer(f"roi_heads.box_head.fc{number}", (option("FC_DIM"), channels))
        classes = config["MODEL.ROI_HEADS.NUM_CLASSES"]
        boxes = 1 if option("CLS_AGNOSTIC_BBOX_REG") else classes
        self.layer("roi_heads.box_predictor.cls_score", (classes + 1, channels), 1.5)
        self.layer("roi_heads.box_predictor.bbox_pred", (4 * boxes, channels), 1)

    def upsampling(self, name, channels, results, side):
        """A ConvTranspose2d whose taps are much alike, as trained ones are."""
        each = self.random.normal(0, 0.1, (channels, results, side, side))
        shared = self.random.normal(0, 1, (channels, results, 1, 1))
        self.weights[f"{name}.weight"] = np.float32((shared + each) / np.sqrt(channels))
        self.weights[f"{name}.bias"] = np.float32(self.random.normal(0, 0.05, results))
        return results

    def mask_head(self, config, channels):
        def option(key, otherwise=None):
            return config.get(f"MODEL.ROI_MASK_HEAD.{key}", otherwise)

        head, width = "roi_heads.mask_head", option("CONV_DIM")
        for number in range(1, option("NUM_CONV") + 1):
            shape = (width, channels, 3, 3)
            channels = self.layer(f"{head}.mask_fcn{number}", shape, norm=bool(option("NORM")))
        self.upsampling(f"{head}.deconv", channels, width, 2)
        masks = 1 if option("CLS_AGNOSTIC_MASK") else config["MODEL.ROI_HEADS.NUM_CLASSES"]
        self.layer(f"{head}.predictor", (masks, width, 1, 1), 4)

    def keypoint_head(self, config, channels):
        head = "roi_heads.keypoint_head"
        for number, width in enumerate(config["MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS"], 1):
            channels = self.layer(f"{head}.conv_fcn{number}", (width, channels, 3, 3))
        points = config["MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS"]
        self.upsampling(f"{head}.score_lowres", channels, points, 4)


def seeded_weights(config):
    """A state dict of NumPy arrays for a config with dotted keys."""
    seeder = _Seeder(np.random.RandomState(0))
    stages = seeder.resnet(config)
    channels = config["MODEL.FPN.OUT_CHANNELS"]
    norm = bool(config.get("MODEL.FPN.NORM"))
    for stage in config["MODEL.FPN.IN_FEATURES"]:
        seeder.layer(f"backbone.fpn_lateral{stage[-1]}", (channels, stages[stage], 1, 1), 0.7, norm)
        seeder.layer(f"backbone.fpn_output{stage[-1]}", (channels, channels, 3, 3), 0.7, norm)
    seeder.rpn_head(config, channels)
    seeder.roi_heads(config, channels)
    if config.get("MODEL.MASK_ON"):
        seeder.mask_head(config, channels)
    if config.get("MODEL.KEYPOINT_ON"):
        seeder.keypoint_head(config, channels)
    return seeder.weights


def write_model(folder, weights, config=None):
    """A folder with the weights as the zoo pickles them, and a config.yaml if there is a config."""
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = {"model": weights, "__author__": "Boxcar's tests"}
    (folder / "model_final.pkl").write_bytes(pickle.dumps(checkpoint, 4))
    if config is not None:
        (folder / "config.yaml").write_text(nested(config))
    return folder


def write_pictures(folder):
    """Rectangles on noise: one picture that grows, one that shrinks, and one that max_size caps."""
    random = np.random.RandomState(1)
    paths = []
    for height, width in [(240, 323), (701, 517), (310, 777)]:
        pixels = np.full((height, width, 3), 100)
        for _ in range(80):
            top, left = random.randint(height), random.randint(width)
            rows, columns = random.randint(8, min(height, width) // 2, 2)
            pixels[top : top + rows, left : left + columns] = random.randint(0, 200, 3)
        paths.append(folder / f"{width}x{height}.png")
        pixels += random.randint(0, 56, pixels.shape)
        Image.fromarray(pixels.astype(np.uint8)).save(paths[-1])
    return paths


def as_detections(pictures):
    """From a list of rows for each picture: x1, y1, x2, y2, score, label id, and any other keys."""
    return [
        [{"box": r[:4], "score": r[4], "label_id": r[5], **dict(*r[6:])} for r in rows]
        for rows in pictures
    ]


def recorded(case):
    return as_detections(json.loads(RECORDED.read_text())[case])
