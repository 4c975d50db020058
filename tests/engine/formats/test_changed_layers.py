"""A whole pickled Faster R-CNN is refused wherever it differs from what the builder would make."""

import copy
import functools
from argparse import Namespace
from fractions import Fraction

import numpy as np
import pytest
import torch
from support.loading import assert_same_weights, load, refusal
from torch import nn
from torch.optim.swa_utils import AveragedModel
from torchvision.models import detection, resnet
from torchvision.models.detection.backbone_utils import BackboneWithFPN, mobilenet_backbone
from torchvision.models.detection.faster_rcnn import (
    FastRCNNConvFCHead,
    FastRCNNPredictor,
    TwoMLPHead,
)
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead


def detector(backbone, levels, **parts):
    stock = {
        "rpn_anchor_generator": AnchorGenerator(((32,),) * levels, ((0.5, 1, 2),) * levels),
        "box_head": TwoMLPHead(backbone.out_channels * 49, 8),
        "box_predictor": FastRCNNPredictor(8, 2),
    }
    return detection.FasterRCNN(backbone, **stock | parts)


def basic():
    body = resnet.ResNet(resnet.BasicBlock, [1, 2, 1, 1])
    return detector(BackboneWithFPN(body, {"layer1": "0", "layer2": "1"}, [64, 128], 8), 3)


def improved():
    """The parts of fasterrcnn_resnet50_fpn_v2, on a dilated backbone."""
    body = resnet.ResNet(
        resnet.Bottleneck, [1, 2, 1, 1], replace_stride_with_dilation=[True, False, False]
    )
    backbone = BackboneWithFPN(body, {"layer2": "0"}, [512], 8, norm_layer=nn.BatchNorm2d)
    head = FastRCNNConvFCHead((8, 7, 7), [8, 8], [8], norm_layer=nn.BatchNorm2d)
    return detector(backbone, 2, box_head=head, rpn_head=RPNHead(8, 3, conv_depth=2))


def mobile():
    return detector(
        mobilenet_backbone(backbone_name="mobilenet_v3_large", weights=None, fpn=True), 3
    )


@functools.cache
def built(build):
    return build()


def saved(model, folder):
    torch.save(model, folder / "model.pth")
    return folder / "model.pth"


def halve(module, inputs, output):
    return output / 2


class OwnPredictor(FastRCNNPredictor):
    pass


@pytest.mark.parametrize("build", [basic, improved, mobile])
def test_a_stock_model_passes(build, tmp_path):
    loaded = load(saved(built(build), tmp_path))
    assert_same_weights(loaded, built(build).state_dict())
    assert loaded.warnings == []


@pytest.mark.parametrize(
    ("build", "path", "value", "words"),
    [
        (basic, "rpn.head.conv.0.1", nn.Mish(), "Mish"),
        (basic, "rpn.head.conv.0.1", nn.Identity(), "lacks its ReLU"),
        (basic, "rpn.head.conv", nn.Conv2d(8, 8, 3, padding=1), "Conv2d"),
        (basic, "rpn.head.conv.0.0.padding", (0, 0), "its padding"),
        (basic, "rpn.min_size", 8, "its min_size"),
        (basic, "rpn.anchor_generator.sizes", ((8,),) * 3, "cell_anchors"),
        (basic, "rpn.head._forward_hooks", {0: halve}, "forward hook"),
        (basic, "transform.resize", halve, "its resize is replaced"),
        (basic, "backbone.body.conv1.padding_mode", "reflect", "its padding_mode"),
        (basic, "backbone.body.maxpool.ceil_mode", True, "its ceil_mode"),
        (basic, "backbone.body.blur", nn.AvgPool2d(3, 1, 1), "AvgPool2d"),
        (basic, "backbone.body.layer2.1.relu", nn.SiLU(), "SiLU"),
        (basic, "backbone.body.layer2.1.conv2.dilation", (2, 2), "its dilation"),
        (basic, "backbone.fpn.layer_blocks.0.1", nn.ReLU(), "ReLU"),
        (basic, "backbone.fpn.extra_blocks", None, "missing"),
        (basic, "roi_heads.box_predictor", OwnPredictor(8, 2), "holds no code"),
        (improved, "roi_heads.box_head.4", nn.GELU(), "GELU"),
        (improved, "backbone.body.layer2.0.conv1.stride", (2, 2), "its stride"),
        (mobile, "backbone.body.8.block.0.2", nn.ReLU(), "Hardswish"),
        (mobile, "backbone.body.4.block.2.scale_activation", nn.Sigmoid(), "Hardsigmoid"),
        (mobile, "backbone.body.3.use_res_connect", False, "its use_res_connect"),
    ],
)
def test_a_changed_part_is_named(build, path, value, words, tmp_path):
    owner, _, name = path.rpartition(".")
    model = copy.deepcopy(built(build))
    setattr(model.get_submodule(owner), name, value)
    error = refusal(saved(model, tmp_path))
    assert f"the pickled model's '{owner}" in error
    assert words in error


def test_another_box_coder_is_refused(tmp_path):
    model = basic()
    model.rpn.box_coder.weights = (2, 2, 1, 1)
    assert "'rpn.box_coder' differs" in refusal(saved(model, tmp_path))


@pytest.mark.parametrize(
    ("path", "value", "key", "given"),
    [
        ("transform.image_mean", torch.tensor([0, 0, 0]), "image_mean", [0, 0, 0]),
        ("transform.image_std", np.ones(3, np.float16), "image_std", [1, 1, 1]),
        ("transform.max_size", None, "max_size", 500),
        ("transform.fixed_size", halve, "fixed_size", [64, 64]),
        ("rpn.anchor_generator.sizes", torch.tensor([[32]] * 3), "anchor_sizes", [32] * 3),
        ("roi_heads.score_thresh", Fraction(1, 4), "box_score_thresh", 0.25),
        ("backbone.body.bn1.eps", np.float16(0.5), "batch_norm_eps", 0.5),
    ],
)
def test_an_attribute_that_cannot_be_read_needs_its_setting(path, value, key, given, tmp_path):
    owner, _, name = path.rpartition(".")
    model = copy.deepcopy(built(basic))
    setattr(model.get_submodule(owner), name, value)
    file = saved(model, tmp_path)
    error = refusal(file, "--set", "min_size=100")
    assert f"cannot read the pickled model's {key} (" in error
    assert f"--set {key}=" in error

    loaded = load(file, "--set", f"{key}={given}")
    assert (loaded.given, loaded.warnings) == ({key: given}, [])
    (tmp_path / "model.yaml").write_text(f"format: 1\n{key}: {given}\n")
    assert load(file).given == load(tmp_path).given == {key: given}


def test_every_attribute_that_is_still_needed_is_named(tmp_path):
    model = basic()
    model.transform.image_mean = model.transform.image_std = torch.tensor([1, 1, 1])
    assert "give image_mean and image_std in" in refusal(saved(model, tmp_path))
    assert "give image_std in" in refusal(tmp_path, "--set", "image_mean=1")


class Flipper(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images):
        return self.net([image.flip(0) for image in images])


class Predictor:
    def __init__(self, net):
        self.net = net


def compiled(module):
    return torch.compile(module, backend="eager")


def hooked(model):
    wrapper = nn.DataParallel(model)
    wrapper.register_forward_hook(halve)
    return wrapper


@pytest.mark.parametrize(
    ("wrap", "key", "words"),
    [
        (Flipper, "net", "Flipper' wraps a detector"),
        (Predictor, "net", "Predictor' wraps a detector"),
        (lambda model: nn.DataParallel(Flipper(model)), "module.net", "Flipper' wraps"),
        (lambda model: {"model": Flipper(model)}, "model.net", "Flipper' wraps"),
        (hooked, "module", "forward hook"),
        (lambda model: compiled(Flipper(model)), "net", "Flipper' wraps"),
        (lambda model: nn.Sequential(compiled(nn.ReLU()), model), "1", "has '0' beside"),
    ],
    ids=["module", "object", "parallel", "dictionary", "hook", "compiled", "compiled layer"],
)
def test_a_wrapper_with_code_is_refused_until_the_detector_is_named(wrap, key, words, tmp_path):
    error = refusal(saved(wrap(built(basic)), tmp_path))
    assert words in error
    assert f"--set weights_key='{key}'" in error
    loaded = load(tmp_path, "--set", f"weights_key={key}")
    assert_same_weights(loaded, built(basic).state_dict())
    assert loaded.warnings == []


def test_a_key_passes_only_the_wrappers_that_it_leads_through(tmp_path):
    saved({"model": Flipper(nn.DataParallel(built(basic)))}, tmp_path)
    assert "Flipper' wraps" in refusal(tmp_path, "--set", "weights_key=model")
    assert load(tmp_path, "--set", "weights_key=model.net").warnings == []


@pytest.mark.parametrize(
    "wrap",
    [
        nn.DataParallel,
        nn.Sequential,
        AveragedModel,
        lambda model: compiled(nn.DataParallel(model)),
        lambda model: Namespace(model=model),
    ],
    ids=["parallel", "sequential", "averaged", "compiled", "namespace"],
)
def test_an_inert_wrapper_is_served(wrap, tmp_path):
    loaded = load(saved(wrap(built(basic)), tmp_path))
    assert_same_weights(loaded, built(basic).state_dict())
    assert loaded.warnings == []


def test_a_compiled_part_is_served(tmp_path):
    model = basic()
    weights = model.state_dict()
    model.backbone = compiled(model.backbone)
    assert_same_weights(load(saved(model, tmp_path)), weights)


def test_a_distributed_model_is_served(tmp_path):
    from torch.testing._internal.distributed.fake_pg import FakeStore  # Opens no socket.

    store = FakeStore()
    torch.distributed.init_process_group("fake", store=store, rank=0, world_size=1)
    try:
        model = basic()
        saved(nn.parallel.DistributedDataParallel(model, init_sync=False), tmp_path)
    finally:
        torch.distributed.destroy_process_group()
    assert_same_weights(load(tmp_path), model.state_dict())
