"""Parity with torchvision, for trained checkpoints and for each architecture."""

import json
import re
from argparse import Namespace
from functools import partial

import pytest
import torch
from boxcar import save
from PIL import Image
from support.command import boxcar, detect
from support.oracles import as_floats, torchvision_detections, upright
from support.parity import agreement, assert_parity, records
from support.paths import ROOT
from support.seeded import seed_weights
from torch import nn
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms import v2

SMALL = {"min_size": 256, "max_size": 400, "rpn_post_nms_top_n_test": 200}
UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 7}


def flags(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


def resnet(name, norm_layer=ops.FrozenBatchNorm2d, backbone=None, **settings):
    body = resnet_fpn_backbone(
        backbone_name=name, weights=None, norm_layer=norm_layer, **backbone or {}
    )
    return detection.FasterRCNN(body, **{"num_classes": 7} | settings)


def seeded(model, photo, **options):
    return seed_weights(model, lambda model: model([as_floats(photo)]), **options)


def saved(weights, tmp_path):
    torch.save(weights, tmp_path / "model.pth")
    return tmp_path / "model.pth"


@pytest.mark.quick
def test_a_seeded_checkpoint_at_torchvisions_defaults(seeded_rcnn, seeded_checkpoint, mixed_photos):
    expected = torchvision_detections(seeded_rcnn(), mixed_photos)
    assert_parity(detect(seeded_checkpoint, mixed_photos), expected, 0.05)


@pytest.mark.parametrize("family", ["resnet50", "mobilenet"])
def test_trained_checkpoint(family, trained, checkpoint, bccd_photos, long_run, tmp_path):
    upright(bccd_photos[-1]).resize((1024, 1024)).save(tmp_path / "square.png")
    photos = [*(bccd_photos if long_run else bccd_photos[:2]), tmp_path / "square.png"]
    expected = torchvision_detections(trained(family), photos)
    assert_parity(detect(checkpoint(family), photos), expected, 0.05)


@pytest.mark.parametrize(
    ("architecture", "build"),
    [
        ("resnet18_fpn", partial(resnet, "resnet18")),
        ("resnet34_fpn", partial(resnet, "resnet34", nn.BatchNorm2d)),
        ("resnet50_fpn", partial(detection.fasterrcnn_resnet50_fpn, **UNTRAINED)),
        ("resnext50_32x4d_fpn", partial(resnet, "resnext50_32x4d")),
        ("resnet50_fpn_v2", partial(detection.fasterrcnn_resnet50_fpn_v2, **UNTRAINED)),
        (
            "mobilenet_v3_large_fpn",
            partial(detection.fasterrcnn_mobilenet_v3_large_fpn, **UNTRAINED),
        ),
        *(
            pytest.param(f"{name}_fpn", partial(resnet, name), marks=pytest.mark.long)
            for name in [
                "resnet101",
                "resnet152",
                "resnext101_32x8d",
                "resnext101_64x4d",
                "wide_resnet50_2",
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_architecture_is_recognised_from_its_weights(
    architecture, build, mixed_photos, long_run, tmp_path
):
    full_size = long_run and architecture in {
        "resnet18_fpn",
        "resnet50_fpn_v2",
        "resnext50_32x4d_fpn",
    }
    settings = {} if full_size else SMALL
    model = seeded(build(**settings), mixed_photos[0])
    path = saved(model.state_dict(), tmp_path)
    result = boxcar("detect", "--model", path, *mixed_photos, *flags(settings))
    found = [json.loads(line)["detections"] for line in result.stdout.splitlines()]
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.05)
    assert re.search(rf"fasterrcnn_{architecture}\b", result.stderr)
    assert ("--set batch_norm_eps=0" in result.stderr) == (architecture == "resnet50_fpn")


def test_mobilenet_320_is_chosen_by_name_and_the_assumption_says_how(mixed_photos, tmp_path):
    model = seeded(detection.fasterrcnn_mobilenet_v3_large_320_fpn(**UNTRAINED), mixed_photos[0])
    path = saved(model.state_dict(), tmp_path)
    hint = re.search(r"--set (architecture=\w+)", boxcar("inspect", path).stderr)
    found = detect(path, mixed_photos, "--set", hint[1], "--strict")
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.05)


def test_a_whole_pickled_model_brings_all_its_settings(mixed_photos, tmp_path):
    pooler = ops.MultiScaleRoIAlign(["1", "2", "p6"], 5, 0, canonical_scale=100, canonical_level=5)
    model = resnet(
        "resnet18",
        partial(nn.BatchNorm2d, eps=0.1),
        {"returned_layers": [2, 3, 4], "extra_blocks": LastLevelP6P7(256, 256)},
        rpn_anchor_generator=AnchorGenerator(
            [(s, s * 1.4) for s in (9, 25, 50, 99, 200)], (0.3, 1.5)
        ),
        box_roi_pool=pooler,
        box_head=TwoMLPHead(256 * 25, 1024),
        min_size=(200, 301),
        max_size=420,
        size_divisible=16,
        image_mean=[0.2, 0.5, 0.7],
        image_std=[0.5, 0.3, 0.2],
        rpn_pre_nms_top_n_test=120,
        rpn_post_nms_top_n_test=170,
        rpn_nms_thresh=0.5,
        rpn_score_thresh=0.3,
        box_score_thresh=0.2,
        box_nms_thresh=0.3,
        box_detections_per_img=55,
        bbox_reg_weights=(4, 6, 3, 2),
    )
    seeded(model, mixed_photos[0])
    found = detect(saved(model, tmp_path), mixed_photos, "--strict")
    assert_parity(found, torchvision_detections(model, mixed_photos), 0.2)


def test_batch_norm_eps_changes_the_boxes_as_it_does_in_torchvision(mixed_photos, tmp_path):
    model = seeded(
        resnet("resnet18", partial(ops.FrozenBatchNorm2d, eps=0), **SMALL), mixed_photos[0]
    )
    body = model.backbone.body
    with torch.no_grad():  # As in the COCO weights, some variances are far below 1e-5.
        body.conv1.weight[:16] *= 1e-3
        body.bn1.running_mean[:16] *= 1e-3
        body.bn1.running_var[:16] *= 1e-6
    path = saved(model.state_dict(), tmp_path)
    expected = torchvision_detections(model, mixed_photos)
    assert_parity(detect(path, mixed_photos, *flags(SMALL | {"batch_norm_eps": 0})), expected, 0.05)
    assert agreement(detect(path, mixed_photos, *flags(SMALL)), expected, 0.05)[0] < 0.5


def test_a_stem_of_one_channel(mixed_photos, tmp_path):
    grey = {"image_mean": [0.4], "image_std": [0.3]}
    model = resnet("resnet18", **SMALL | grey)
    model.backbone.body.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    photos = [tmp_path / f"{i}.png" for i in range(2)]
    for photo, source in zip(photos, mixed_photos, strict=False):
        upright(source).convert("L").save(photo)
    seed_weights(model, lambda model: model([as_floats(photos[0])[:1]]))
    with torch.no_grad():
        expected = [records(model([as_floats(photo)[:1]])[0]) for photo in photos]
    path = saved(model.state_dict(), tmp_path)
    assert "set image_mean and image_std" in boxcar("inspect", path, status=1).stderr
    assert_parity(detect(path, photos, *flags(SMALL | grey)), expected, 0.05)
    assert_parity(detect(save(model, tmp_path / "saved"), photos, "--strict"), expected, 0.05)


def test_old_names_and_wrappers_give_the_boxes_of_a_clean_state_dict(
    seeded_rcnn, seeded_checkpoint, vga_photos, tmp_path
):
    def old(name):
        name = re.sub(r"(fpn\.\w+_blocks\.\d)\.0", r"\1", name)
        return "module._orig_mod." + name.replace("rpn.head.conv.0.0", "rpn.head.conv")

    model = seeded_rcnn().to(memory_format=torch.channels_last)
    weights = {old(name): tensor for name, tensor in model.state_dict().items()}
    path = tmp_path / "old.pth"
    torch.save(
        {"model": weights, "args": Namespace(lr=0.1)}, path, _use_new_zipfile_serialization=False
    )
    expected = detect(seeded_checkpoint, vga_photos[:1], *flags(SMALL))
    assert expected[0]
    assert detect(path, vga_photos[:1], *flags(SMALL)) == expected


def test_a_threshold_replaces_the_models_in_both_directions(
    seeded_rcnn, seeded_checkpoint, vga_photos
):
    for threshold in (0, 0.6):
        settings = SMALL | {"min_size": 600, "max_size": 800}
        model = seeded_rcnn(box_score_thresh=threshold, **settings)
        found = detect(
            seeded_checkpoint, vga_photos[:6], "--threshold", threshold, *flags(settings)
        )
        assert_parity(found, torchvision_detections(model, vga_photos[:6]), threshold)


class TestTheManualsWorkedExample:
    """The model.yaml of docs/models.md, against the Python that it stands for."""

    SIZE = (1216, 1936)

    @classmethod
    def prepare(cls, photo):
        steps = [
            v2.ToImage(),
            v2.Resize(cls.SIZE, antialias=False),
            v2.ToDtype(torch.float32, scale=True),
        ]
        return v2.Compose(steps)(upright(photo))

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, mixed_photos):
        model = resnet(
            "resnet101",
            num_classes=70,
            rpn_anchor_generator=AnchorGenerator(
                ((32,), (64,), (128,), (256,), (512,)), ((0.05, 0.1, 0.2, 0.33, 0.5, 1, 2, 3),) * 5
            ),
            box_roi_pool=ops.MultiScaleRoIAlign(["0", "1", "2", "3", "pool"], 7, 2),
            box_detections_per_img=1000,
            box_score_thresh=0.6,
        )
        image = cls.prepare(mixed_photos[0])
        return seed_weights(model, lambda model: model([image]), {"box_predictor.cls_score": 4.0})

    @pytest.fixture(scope="class")
    @classmethod
    def folder(cls, model, tmp_path_factory):
        folder = tmp_path_factory.mktemp("example")
        manual = (ROOT / "docs/models.md").read_text().split("## A worked example")[1]
        (folder / "model.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
        torch.save({"epoch": 9, "model_state_dict": model.state_dict()}, folder / "checkpoint.pth")
        return folder

    @torch.no_grad()
    def expected(self, model, photos):
        found, dropped = [], 0
        for photo in photos:
            output = model([self.prepare(photo)])[0]
            keep = ops.nms(output["boxes"], output["scores"], 0.6)
            dropped += len(output["boxes"]) - len(keep)
            width, height = Image.open(photo).size
            output["boxes"] *= torch.tensor([width / self.SIZE[1], height / self.SIZE[0]] * 2)
            found.append(records({key: value[keep] for key, value in output.items()}))
        assert dropped > 0, "the last NMS had nothing to do"
        return found

    def test_parity(self, model, folder, mixed_photos):
        photos = mixed_photos[1:]
        assert_parity(detect(folder, photos), self.expected(model, photos), 0.6)

    @pytest.mark.long
    def test_parity_of_the_pool_level_alone(self, model, folder, mixed_photos, monkeypatch):
        monkeypatch.setattr(model.roi_heads, "box_roi_pool", ops.MultiScaleRoIAlign(["pool"], 7, 2))
        photos = mixed_photos[:2]
        found = detect(folder, photos, "--set", "featmap_names=[pool]")
        assert_parity(found, self.expected(model, photos), 0.6)
