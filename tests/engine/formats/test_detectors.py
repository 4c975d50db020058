"""However a detector was saved, it gives the boxes, the settings and the labels that it had."""

import copy
import hashlib
import json
import re
import shutil
from argparse import Namespace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.command import boxcar, detect
from support.loading import COCO_RESNET50, assert_same_weights, load, refusal, tiny_coco_head
from support.oracles import as_floats, upright
from support.seeded import seed_weights
from support.server import serve
from torch import nn
from torchvision.models.detection import FasterRCNN, FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.models.resnet import BasicBlock, ResNet
from torchvision.ops import FrozenBatchNorm2d
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

SIZES = ["--set", "min_size=96", "--set", "max_size=160"]
COCO_LABELS = FasterRCNN_ResNet50_FPN_Weights.DEFAULT.meta["categories"]


def small_rcnn(norm_layer=FrozenBatchNorm2d, **settings):
    body = ResNet(BasicBlock, [2, 2, 2, 2], norm_layer=norm_layer)
    levels = {f"layer{i + 1}": str(i) for i in range(4)}
    return FasterRCNN(
        BackboneWithFPN(body, levels, [64, 128, 256, 512], 16),
        box_head=TwoMLPHead(16 * 49, 32),
        box_predictor=FastRCNNPredictor(32, 91),
        **{"min_size": 96, "max_size": 160} | settings,
    )


def saved(value, folder, **options):
    torch.save(value, folder / "model.pth", **options)
    return folder / "model.pth"


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


@pytest.fixture(scope="module")
def photo(sample_photos):
    return sample_photos[0]


@pytest.fixture(scope="module")
def rcnn(photo):
    """Its weights are exact in half precision, so that every form of it must agree to the bit."""
    return seed_weights(small_rcnn(), lambda model: model([as_floats(photo)])).half().float()


@pytest.fixture(scope="module")
def clean(rcnn, tmp_path_factory):
    return saved(rcnn.state_dict(), tmp_path_factory.mktemp("clean"))


@pytest.fixture(scope="module")
def clean_boxes(clean, photo):
    [boxes] = detect(clean, [photo], *SIZES)
    assert len(boxes) >= 20
    return boxes


class Trainer(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model


def with_old_names(weights):
    old = re.compile(r"(?<=fpn\.\w{5}_blocks\.\d)\.0|(?<=rpn\.head\.conv)\.0\.0")
    renamed = {old.sub("", name): tensor for name, tensor in weights.items()}
    assert len(renamed.keys() - weights.keys()) == 18
    return renamed


def half_and_channels_last(weights):
    return {
        name: tensor.to(torch.float16, memory_format=torch.channels_last)
        if tensor.dim() == 4
        else tensor.half()
        for name, tensor in weights.items()
    }


WRAPPERS = {
    "model": lambda weights: {"model": weights, "args": Namespace(lr=0.1), "epoch": 3},
    "lightning": lambda weights: {"state_dict": prefixed("model.", weights)},
    "parallel": lambda weights: {"model_state_dict": prefixed("module.", weights)},
    "compiled": partial(prefixed, "_orig_mod."),
    "all prefixes": partial(prefixed, "module.model._orig_mod."),
    "old names": with_old_names,
    "half": half_and_channels_last,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_state_dict_gives_the_same_boxes(wrapper, rcnn, clean_boxes, photo, tmp_path):
    path = saved(WRAPPERS[wrapper](rcnn.state_dict()), tmp_path)
    assert detect(path, [photo], *SIZES) == [clean_boxes]


def test_safetensors_gives_the_same_boxes(rcnn, clean_boxes, photo, tmp_path):
    save_file(rcnn.state_dict(), tmp_path / "best.safetensors")
    assert detect(tmp_path, [photo], *SIZES) == [clean_boxes]


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel], ids=["bare", "parallel"])
def test_a_whole_model_gives_the_same_boxes_with_no_settings(
    is_zip, wrap, rcnn, clean_boxes, photo, tmp_path
):
    path = saved(wrap(rcnn), tmp_path, _use_new_zipfile_serialization=is_zip)
    assert detect(path, [photo]) == [clean_boxes]


def test_layers_around_a_whole_model_are_refused_until_the_detector_is_named(rcnn, tmp_path):
    trainer = Trainer(rcnn)
    trainer.criterion = nn.CrossEntropyLoss(torch.ones(3))
    assert "criterion" not in refusal(saved(trainer, tmp_path))
    trainer.enhance = nn.Conv2d(3, 3, 1)
    assert "has 'enhance'" in refusal(saved(trainer, tmp_path))
    assert_same_weights(load(tmp_path, "--set", "weights_key=model"), rcnn.state_dict())


def test_averaged_weights_in_the_same_state_dict_are_chosen_by_their_prefix(
    rcnn, clean_boxes, photo, tmp_path
):
    other = small_rcnn().state_dict()
    counter = {"ema.n_averaged": torch.tensor(3.0)}
    for plain, averaged, flags in [
        (rcnn.state_dict(), other, []),
        (other, rcnn.state_dict(), ["--set", "weights_key=ema"]),
    ]:
        both = prefixed("model.", plain) | prefixed("ema.module.", averaged) | counter
        path = saved({"state_dict": both}, tmp_path)
        assert detect(path, [photo], *SIZES, *flags) == [clean_boxes]


@pytest.mark.parametrize("extra", ["model.backbone.body.layer2.0.se.fc1.weight", "enhance.weight"])
def test_a_weight_that_the_builder_leaves_over_is_refused(extra, rcnn, tmp_path):
    weights = prefixed("model.", rcnn.state_dict()) | {"criterion.empty_weight": torch.ones(3)}
    path = saved(weights | {extra: torch.ones(2, 2)}, tmp_path)
    assert f"no place for '{extra}', so" in boxcar("inspect", path, status=1).stderr
    boxcar("inspect", path, *SIZES, "--set", f"ignore_weights=[{extra.removesuffix('.weight')}]")


def test_an_adapter_is_refused_with_the_way_to_merge_it(rcnn, tmp_path):
    layer = "base_model.model.roi_heads.box_head.fc7"
    adapter = {f"{layer}.lora_{side}.weight": torch.ones(2, 2) for side in "AB"}
    whole = prefixed("base_model.model.", rcnn.state_dict()) | adapter
    whole[f"{layer}.base_layer.weight"] = whole.pop(f"{layer}.weight")
    folder = tmp_path / "adapter"
    folder.mkdir()
    save_file(adapter, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    for model in (saved(whole, tmp_path), folder, folder / "adapter_model.safetensors"):
        assert "merge_and_unload()" in boxcar("inspect", model, status=1).stderr


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_whole_models_settings_may_be_tensors_or_numpy(protocol, tmp_path):
    model = small_rcnn(
        image_mean=np.array([0.1, 0.2, 0.3], np.float32),
        image_std=torch.tensor([0.4, 0.5, 0.6]),
        max_size=np.int64(200),
        box_score_thresh=np.float64(0.25),
        rpn_anchor_generator=AnchorGenerator([(8,), (16,), (24,), (32,), (40,)], (0.5, 1, 3)),
    )
    loaded = load(saved(model, tmp_path, pickle_protocol=protocol), "--set", "min_size=50")
    expected = {
        "image_mean": [0.1, 0.2, 0.3],
        "image_std": [0.4, 0.5, 0.6],
        "max_size": 200,
        "box_score_thresh": 0.25,
        "anchor_sizes": [[8], [16], [24], [32], [40]],
        "aspect_ratios": [[0.5, 1, 3]] * 5,
    }
    assert {key: loaded.found[key] for key in expected} == expected
    assert loaded.given == {"min_size": 50}
    assert loaded.warnings == []


def test_a_whole_model_that_was_rebuilt_inside_is_refused(tmp_path):
    model = small_rcnn()
    model.backbone.body.conv1.stride = (1, 1)
    assert "'backbone.body.conv1' differs from torchvision's" in refusal(saved(model, tmp_path))


def test_a_whole_model_has_its_own_epsilons(tmp_path):
    model = small_rcnn(partial(FrozenBatchNorm2d, eps=0))
    assert load(saved(model, tmp_path)).found["batch_norm_eps"] == 0
    model.backbone.body.bn1.eps = 1e-3
    expected = {f"backbone.body.layer{i}": 0 for i in range(1, 5)} | {"backbone.body.bn1": 1e-3}
    assert load(saved(model, tmp_path)).found["batch_norm_eps"] == expected


def test_only_the_coco_files_hash_brings_an_epsilon_of_zero(tmp_path):
    assert hashlib.sha256(COCO_RESNET50).hexdigest().startswith("258fb6c6")
    (tmp_path / "renamed.pth").write_bytes(COCO_RESNET50)
    assert load(tmp_path / "renamed.pth").found == {
        "architecture": "fasterrcnn_resnet50_fpn",
        "batch_norm_eps": 0,
        "labels": COCO_LABELS,
    }
    (tmp_path / "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth").write_bytes(tiny_coco_head(bytes(8)))
    assert load(tmp_path / "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth").found == {}


def test_any_other_files_epsilon_is_logged_as_assumed(clean):
    assert re.search(r": assumed .*batch_norm_eps=1e-0?5 ", boxcar("inspect", clean).stderr)
    assert "batch_norm_eps" in boxcar("inspect", clean, "--strict", status=1).stderr


def test_plain_batch_norm_gives_the_boxes_of_frozen(rcnn, clean_boxes, photo, tmp_path):
    plain = small_rcnn(nn.BatchNorm2d)
    assert plain.load_state_dict(rcnn.state_dict(), strict=False).unexpected_keys == []
    assert "backbone.body.bn1.num_batches_tracked" in plain.state_dict()
    assert detect(saved(plain.state_dict(), tmp_path), [photo], *SIZES) == [clean_boxes]


@pytest.mark.parametrize(("label_id", "label"), [(13, "stop sign"), (90, "toothbrush")])
def test_91_classes_get_cocos_labels_only_on_request(label_id, label, rcnn, photo, tmp_path):
    weights = rcnn.state_dict()
    bias = "roi_heads.box_predictor.cls_score.bias"
    weights[bias] = weights[bias].index_fill(0, torch.tensor(label_id), 100)
    for flags, name in [([], str(label_id)), (["--set", "labels=coco"], label)]:
        [boxes] = detect(saved(weights, tmp_path), [photo], *SIZES, *flags)
        assert {(box["label_id"], box["label"]) for box in boxes} == {(label_id, name)}


def test_cocos_80_names_alone_are_refused(clean):
    names = [name for name in COCO_LABELS[1:] if name != "N/A"]
    error = boxcar("inspect", clean, "--set", f"labels={json.dumps(names)}", status=1).stderr
    assert "91 classes, but there are 80 labels" in error
    assert "starting with the background" in error


def test_overwriting_a_served_file_changes_nothing(clean, photo, tmp_path):
    path = shutil.copy(clean, tmp_path / "served.pth")
    with serve(path, *SIZES) as server:
        before = server.detect(photo.read_bytes()).detections
        assert len(before) >= 20
        with open(f"/proc/{server.process.pid}/maps") as maps:
            assert "served.pth" not in maps.read()
        path.write_bytes(b"")
        assert server.detect(photo.read_bytes()).detections == before


@pytest.fixture(scope="module", params=["timm", "transformers"])
def detr(request, photo, tmp_path_factory):
    """A small DETR, its save_pretrained folder, and what Boxcar finds with that folder."""
    own = ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32, 48, 64], depths=[1] * 4, out_features=["stage4"]
    )
    config = DetrConfig(
        **{"backbone": "resnet18"} if request.param == "timm" else {"backbone_config": own},
        id2label=dict(enumerate(["zero", "猫", "two"])),
        d_model=32,
        encoder_ffn_dim=48,
        decoder_ffn_dim=48,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=4,
        num_queries=30,
    )
    processor = DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    inputs = processor(images=upright(photo), return_tensors="pt")
    model = seed_weights(DetrForObjectDetection(config), lambda model: model(**inputs))
    folder = tmp_path_factory.mktemp("detr")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    [boxes] = detect(folder, [photo], "--threshold", 0, "--strict")
    assert len(boxes) == 30
    return model, folder, boxes


def with_hub_names(weights):
    changes = {"backbone.model": "backbone.conv_encoder.model", "o_proj": "out_proj", "mlp.": ""}
    for today, hub in changes.items():
        assert any(today in name for name in weights)
        weights = {name.replace(today, hub): tensor for name, tensor in weights.items()}
    return weights


@pytest.mark.parametrize("prefix", ["", "model."])
@pytest.mark.parametrize("names", [dict, with_hub_names], ids=["today", "hub"])
def test_detrs_keys_of_every_age_give_the_same_boxes(names, prefix, detr, photo, tmp_path):
    model, folder, boxes = detr
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(folder / name, tmp_path)
    torch.save(prefixed(prefix, names(model.state_dict())), tmp_path / "pytorch_model.bin")
    assert detect(tmp_path, [photo], "--threshold", 0, "--strict") == [boxes]


def test_a_whole_detr_brings_its_config(detr, photo, tmp_path):
    model, _, boxes = detr
    assert detect(saved(model, tmp_path), [photo], "--threshold", 0, *SIZES) == [boxes]


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("model.encoder.layers.0.mlp.activation_fn", nn.Mish(), "Mish"),
        ("model.decoder.layers.1.encoder_attn.scaling", 1.0, "its scaling"),
        ("model.decoder.layernorm.eps", 1e-3, "its eps"),
        ("model.position_embedding.temperature", 20, "its temperature"),
        ("model.input_projection.stride", (2, 2), "its stride"),
    ],
)
def test_a_whole_detr_that_was_changed_is_refused(path, value, words, detr, tmp_path):
    owner, _, name = path.rpartition(".")
    model = copy.deepcopy(detr[0])
    setattr(model.get_submodule(owner), name, value)
    error = refusal(saved(model, tmp_path))
    assert f"'{owner}" in error
    assert words in error


def test_without_its_processors_file_a_detrs_input_size_is_only_assumed(detr, tmp_path):
    _, folder, _ = detr
    for name in ("config.json", "model.safetensors"):
        shutil.copy(folder / name, tmp_path)
    assert re.search(r": assumed .*min_size=800", boxcar("inspect", tmp_path).stderr)
    assert "min_size" in boxcar("inspect", tmp_path, "--strict", status=1).stderr


def test_a_sharded_folder_beside_a_trainers_files(detr, tmp_path):
    model, folder, _ = detr
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    torch.save({"lr": 0.1}, tmp_path / "training_args.bin")
    assert_same_weights(load(tmp_path), load_file(folder / "model.safetensors"))
    shard = sorted(tmp_path.glob("model-*.safetensors"))[1]
    shard.unlink()
    assert f"the shard '{shard.name}' is not in" in refusal(tmp_path)


def test_detrs_heads_dilation_and_labels_come_from_its_config(tmp_path):
    labels = {i: f"class {i}" for i in range(12)}  # The file sorts 10 before 2.
    config = DetrConfig(dilation=True, encoder_attention_heads=4, id2label=labels)
    config.save_pretrained(tmp_path)
    save_file({"a.weight": torch.ones(1)}, tmp_path / "model.safetensors")
    found = load(tmp_path).found
    assert (found["encoder_attention_heads"], found["decoder_attention_heads"]) == (4, 8)
    assert found["dilation"] is True
    assert found["labels"] == list(labels.values())
