"""boxcar.save, for torchvision's detectors and transforms."""

import copy
import sys
from functools import partial

import boxcar
import numpy as np
import pytest
import torch
import yaml
from support import command
from support.oracles import as_floats, torchvision_detections, upright
from support.parity import assert_parity, records
from support.seeded import UNSATURATED, seed_weights
from torch import nn
from torchvision import models, ops, transforms, tv_tensors
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import (
    BackboneWithFPN,
    mobilenet_backbone,
    resnet_fpn_backbone,
)
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead, FastRCNNPredictor
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms import v2

SMALL = {"min_size": 160, "max_size": 256, "rpn_post_nms_top_n_test": 50}
QUICK = {"min_size": 400, "rpn_post_nms_top_n_test": 60}
TO_FLOATS = v2.ToDtype(torch.float32, scale=True)


def detect(folder, photos):
    return command.detect(folder, photos, "--strict", "--threads", 1)


def written(folder):
    return yaml.safe_load((folder / "model.yaml").read_text())


def seeded(model, photo):
    """Unless it is kept quiet, a MobileNet amplifies rounding past the parity's tolerances."""
    blocks = [module for module in model.modules() if getattr(module, "use_res_connect", False)]
    calm = {"shift": 1, "quiet": [block.block[-1][1] for block in blocks]} if blocks else {}
    return seed_weights(model, lambda model: model([as_floats(photo)]), UNSATURATED, **calm)


def resnet18(kind=detection.FasterRCNN, **settings):
    return kind(resnet_fpn_backbone(backbone_name="resnet18", weights=None), 5, **SMALL | settings)


@pytest.fixture(scope="module")
def mobilenet(seeded_rcnn):
    return seeded_rcnn(**QUICK)


@pytest.fixture(scope="module")
def plain_resnet():
    return resnet18()


def test_a_model_with_transforms_labels_and_settings(seeded_rcnn, vga_photos, tmp_path):
    size = (400, 500)
    steps = v2.Compose([v2.ToImage(), v2.Resize(size, antialias=False), TO_FLOATS])
    own = {"min_size": 448, "rpn_post_nms_top_n_test": 80, "image_mean": [0.5, 0.45, 0.4]}
    labels = ["no", "007", 'a "red": cell, #1\n', "血小板 🩸"]
    folder = boxcar.save(
        seeded_rcnn(**own).train(),
        tmp_path / "new/cells",
        steps,
        labels,
        box_score_thresh=np.float32(0.1),
        class_agnostic_nms_thresh=0.2,
    )

    model, photos, expected = seeded_rcnn(**own, box_score_thresh=0.1), vga_photos[:4], []
    for photo in photos:
        with torch.no_grad():
            (output,) = model([steps(upright(photo))])
        output["boxes"] *= torch.tensor([640 / size[1], 480 / size[0]] * 2)
        keep = ops.nms(output["boxes"], output["scores"], 0.2)
        expected.append(records({key: value[keep] for key, value in output.items()}))
    found = detect(folder, photos)
    assert_parity(found, expected, 0.1)
    assert all(one["label"] == labels[one["label_id"]] for image in found for one in image)


def with_every_setting():
    """Its levels have names of their own, and its batch norms differ."""
    network = models.resnet18(norm_layer=partial(nn.BatchNorm2d, eps=0.1))
    network.layer2[1].bn2.eps = 0.5
    backbone = BackboneWithFPN(
        network,
        {"layer4": "c5", "layer2": "c3", "layer3": "c4"},
        [128, 256, 512],
        32,
        LastLevelP6P7(512, 32),
        partial(nn.BatchNorm2d, eps=0.3),
    )
    return detection.FasterRCNN(
        backbone,
        rpn_anchor_generator=AnchorGenerator(
            [(s, s * 1.4) for s in (9, 25, 50, 99, 200)], (0.3, 1.5)
        ),
        rpn_head=RPNHead(32, 4, conv_depth=2),
        box_roi_pool=ops.MultiScaleRoIAlign(
            ["c4", "c5", "p6", "0"], 5, 0, canonical_scale=60, canonical_level=5
        ),
        box_head=FastRCNNConvFCHead((32, 5, 5), [24, 16], [64, 48], nn.BatchNorm2d),
        box_predictor=FastRCNNPredictor(48, 6),
        min_size=(100, 201),
        max_size=280,
        size_divisible=16,
        image_mean=[0.2, 0.5, 0.7],
        image_std=[0.5, 0.3, 0.2],
        rpn_pre_nms_top_n_test=60,
        rpn_post_nms_top_n_test=70,
        rpn_nms_thresh=0.5,
        rpn_score_thresh=0.3,
        box_score_thresh=0.2,
        box_nms_thresh=0.3,
        box_detections_per_img=25,
        bbox_reg_weights=(4, 6, 3, 2),
    )


def dilated_and_cut_short():
    network = models.ResNet(
        models.resnet.Bottleneck, [1, 1, 2, 1], replace_stride_with_dilation=[False, True, False]
    )
    return detection.FasterRCNN(
        BackboneWithFPN(network, {"layer1": "0", "layer3": "1"}, [256, 1024], 32),
        5,
        rpn_anchor_generator=AnchorGenerator((24, 48, 96), (0.5, 1, 2)),
        fixed_size=(200, 136),
        rpn_post_nms_top_n_test=50,
    )


def other_mobilenet_stages():
    backbone = mobilenet_backbone(
        backbone_name="mobilenet_v3_large", weights=None, fpn=True, returned_layers=[2, 3]
    )
    anchors = AnchorGenerator((24, 48, 96), (0.5, 1, 2))
    return detection.FasterRCNN(backbone, 5, rpn_anchor_generator=anchors, **SMALL)


def stock(builder):
    return builder(weights=None, weights_backbone=None, num_classes=5, **SMALL)


@pytest.mark.parametrize(
    "build",
    [
        with_every_setting,
        dilated_and_cut_short,
        other_mobilenet_stages,
        pytest.param(partial(resnet18, detection.MaskRCNN, box_detections_per_img=12), id="mask"),
        # A seeded heatmap has peaks that nearly tie, and one that flips costs its whole detection.
        pytest.param(
            partial(resnet18, detection.KeypointRCNN, box_detections_per_img=12, num_keypoints=3),
            id="keypoint",
            marks=pytest.mark.long,
        ),
        *(
            pytest.param(partial(stock, builder), id=builder.__name__, marks=pytest.mark.long)
            for builder in [
                detection.fasterrcnn_resnet50_fpn,
                detection.fasterrcnn_resnet50_fpn_v2,
                detection.fasterrcnn_mobilenet_v3_large_320_fpn,
            ]
        ),
    ],
)
def test_parity_with_the_live_model(build, sample_photos, tmp_path):
    photos = sample_photos[:3]
    model = seeded(build(), photos[0])
    boxcar.save(model, tmp_path)
    expected = torchvision_detections(model, photos)
    assert_parity(detect(tmp_path, photos), expected, model.roi_heads.score_thresh)


def test_every_step(sample_photos, tmp_path):
    steps = [
        v2.PILToTensor(),
        v2.Compose([v2.Resize(150, v2.InterpolationMode.BICUBIC, 220), v2.Grayscale(3)]),
        v2.Pad(40, fill={tv_tensors.Mask: 0, "others": (200, 30, 90)}),
        v2.CenterCrop((160, 200)),
        v2.ToDtype({torch.Tensor: torch.float32}, scale=True),
        transforms.Normalize([0.1, 0.2, 0.3], [0.9, 0.8, 0.7]),
        v2.ToPureTensor(),
    ]
    photos = [tmp_path / f"{i}.png" for i in range(3)]
    for photo, source in zip(photos, sample_photos, strict=False):
        upright(source).resize((400, 300)).save(photo)
    model = seeded(with_every_setting(), photos[0])
    expected = []
    for photo in photos:
        with torch.no_grad():
            (output,) = model([v2.Compose(steps)(upright(photo))])
        # The photo is halved, and lies 5 pixels below the top of the crop.
        boxes = (output["boxes"] - torch.tensor([0, 5] * 2)) * 2
        expected.append(records(output | {"boxes": ops.clip_boxes_to_image(boxes, (300, 400))}))
    assert_parity(detect(boxcar.save(model, tmp_path / "model", steps), photos), expected, 0.2)


@pytest.mark.parametrize(
    "steps",
    [
        transforms.Compose([transforms.ToTensor()]),
        detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms(),
        nn.Sequential(v2.ToImage(), v2.ConvertImageDtype(), v2.SanitizeBoundingBoxes()),
    ],
)
def test_other_ways_to_make_floats(mobilenet, steps, tmp_path):
    usual = boxcar.save(mobilenet, tmp_path / "usual", [v2.ToImage(), TO_FLOATS])
    assert written(boxcar.save(mobilenet, tmp_path / "other", steps)) == written(usual)


class Sharper(v2.Resize):
    def transform(self, image, params):
        return super().transform(image, params) * 2


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([v2.ToImage(), v2.RandomHorizontalFlip()], "step 2.*RandomHorizontalFlip"),
        ([torch.flip], "step 1.*flip"),
        ([Sharper(8)], "Sharper"),
        ([v2.Resize(8, v2.InterpolationMode.HAMMING)], "Resize.*hamming"),
        ([v2.Resize((8, 8), max_size=20)], "Resize.*max_size"),
        ([v2.ToDtype(torch.float16)], "ToDtype.*float16"),
        ([v2.Normalize([0], [1])], "Normalize.*uint8"),
        ([v2.Pad(2, fill=300)], "Pad.*fill"),
        ([v2.Resize(8, antialias=False), v2.ToImage()], "ToImage.*Resize.*Pillow"),
    ],
)
def test_a_step_that_cannot_be_carried_is_named(mobilenet, steps, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        boxcar.save(mobilenet, tmp_path / "model", v2.Compose(steps))
    assert not list(tmp_path.iterdir())


def test_a_resize_in_pillow_gets_a_warning(mobilenet, tmp_path):
    with pytest.warns(UserWarning, match="put ToImage first") as caught:
        boxcar.save(mobilenet, tmp_path, [v2.Resize(300), v2.ToImage(), TO_FLOATS])
    assert caught[0].filename == __file__


class OwnPredictor(FastRCNNPredictor):
    def forward(self, x):
        return super().forward(x * 2)


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x


def changed(original, path, value):
    model = copy.deepcopy(original, {id(p): p for p in original.parameters()})
    *owners, name = path.split(".")
    owner = model
    for step in owners:
        owner = getattr(owner, step)
    setattr(owner, name, value)
    return model


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("backbone", nn.Conv2d(3, 8, 1), "backbone: it is a Conv2d"),
        ("backbone.body.conv1.stride", (1, 1), "conv1: its stride"),
        ("backbone.body.conv1.padding_mode", "reflect", "conv1: its padding_mode"),
        ("backbone.body.maxpool.ceil_mode", True, "maxpool: its ceil_mode"),
        ("backbone.body.bn1", nn.GroupNorm(8, 64), "bn1: it is a GroupNorm"),
        ("backbone.body.bn1", nn.BatchNorm2d(64, affine=False), "bn1: it has no weight"),
        ("backbone.body.attention", Doubled(), "attention: it is a Doubled"),
        ("backbone.body.layer1.0.downsample", Doubled(), "downsample: it is a Doubled"),
        ("backbone.body.layer2.1.relu", nn.SiLU(), "layer2.1.relu: it is a SiLU"),
        ("backbone.body.layer3.1.conv2.dilation", (2, 2), "conv2: its dilation"),
        ("backbone.fpn.extra_blocks", None, "extra_blocks: it is missing"),
    ],
)
def test_a_changed_backbone_needs_onnx(plain_resnet, path, value, words, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ValueError, match=f"{words}.*pip install onnx"):
        boxcar.save(changed(plain_resnet, path, value), tmp_path)


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("backbone.body.conv1", nn.Conv2d(1, 64, 7, 2, 3), "conv1: it takes 1 channels"),
        ("rpn.head.cls_logits.stride", (2, 2), "cls_logits: its stride"),
        ("rpn.min_size", 8, "rpn: its min_size"),
        ("rpn.box_coder.weights", (2, 2, 1, 1), "rpn.box_coder: its weights"),
        ("rpn.anchor_generator.sizes", ((8,),) * 5, "anchor_generator: its sizes"),
        ("roi_heads.box_roi_pool.output_size", (7, 5), "box_roi_pool: .* not square"),
        ("roi_heads.box_predictor", OwnPredictor(1024, 5), "OwnPredictor has a `forward`"),
        ("roi_heads.postprocess_detections", print, "roi_heads: .*`postprocess_detections`"),
        ("transform.resize", print, "transform: .*`resize`"),
        ("forward", print, "the model: .*`forward`"),
    ],
)
def test_a_part_that_cannot_be_carried_is_named(plain_resnet, path, value, words, tmp_path):
    model = changed(plain_resnet, path, value)
    with pytest.raises(ValueError, match=words):
        boxcar.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_hook_is_named(plain_resnet, tmp_path):
    def halve(module, inputs, output):
        return output / 2

    hook = plain_resnet.roi_heads.box_head.register_forward_hook(halve)
    with hook, pytest.raises(ValueError, match=r"box_head: .*hook halve"):
        boxcar.save(plain_resnet, tmp_path)


def test_other_models_are_refused(mobilenet, tmp_path):
    with pytest.raises(TypeError, match="OrderedDict"):
        boxcar.save(mobilenet.state_dict(), tmp_path)
    with pytest.raises(TypeError, match="its `detector` is one"):
        boxcar.save(nn.ModuleDict({"detector": mobilenet}), tmp_path)


def test_wrappers_and_layouts_do_not_change_what_is_saved(mobilenet, tmp_path):
    class Trained(detection.FasterRCNN):
        def training_step(self): ...

    model = copy.deepcopy(mobilenet).to(memory_format=torch.channels_last).double()
    model.__class__ = Trained
    model.metric = nn.Linear(1, 1)
    model.backbone = torch.compile(nn.SyncBatchNorm.convert_sync_batchnorm(model.backbone))
    boxcar.save(nn.DataParallel(model), tmp_path / "wrapped")
    assert written(tmp_path / "wrapped") == written(boxcar.save(mobilenet, tmp_path / "plain"))


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"box_score_tresh": 0.5}, TypeError, "did you mean 'box_score_thresh'"),
        ({"pad_size": [8, 8]}, TypeError, "no setting 'pad_size'"),
        ({"returned_layers": [1, 2]}, TypeError, "follows from the model"),
        ({"box_score_thresh": 50}, ValueError, "box_score_thresh is 50"),
        ({"max_size": None}, ValueError, "max_size is None"),
        ({"min_size": 300, "fixed_size": (64, 64)}, ValueError, "no effect.*fixed_size=None"),
        ({"aspect_ratios": [1]}, ValueError, "15 anchors"),
        ({"featmap_names": ["p6"]}, ValueError, "0, 1, pool"),
        ({"batch_norm_eps": {"body": 0}}, ValueError, "'body'"),
        ({"labels": ["RBC", "WBC", "Platelets"]}, ValueError, "4 classes.*background"),
        ({"labels": {4: "cell"}}, ValueError, "0 to 3"),
        ({"labels": set("abcd")}, TypeError, "set"),
    ],
)
def test_a_wrong_setting_is_named(mobilenet, settings, error, words, tmp_path):
    with pytest.raises(error, match=words):
        boxcar.save(mobilenet, tmp_path, **settings)


def test_labels_are_never_left_to_be_assumed(mobilenet, tmp_path):
    assert written(boxcar.save(mobilenet, tmp_path, labels={2: "WBC"}))["labels"][1:3] == [
        "1",
        "WBC",
    ]
    model = copy.deepcopy(mobilenet)
    model.roi_heads.box_predictor = FastRCNNPredictor(1024, 91)
    with pytest.warns(UserWarning, match="categories"):
        boxcar.save(model, tmp_path)
    command.boxcar("inspect", tmp_path, "--strict", "--threads", 1)
