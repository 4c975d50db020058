"""Parity with the rfdetr package's `predict`, and with transformers' RF-DETR."""

import argparse
import json
import shutil

import pytest
import torch
from boxcar import verify
from rfdetr.assets.coco_classes import COCO_CLASS_NAMES
from support import rf_detr
from support.command import assert_bad_settings_are_refused, boxcar, detect
from support.gpu import detect_on_gpu
from support.oracles import transformers_detections, upright
from support.parity import assert_parity
from support.paths import BOXCAR
from support.quantize import ANY_DROP, assert_near, quantize, share_in_int8
from transformers import RfDetrConfig, RfDetrForObjectDetection, RfDetrImageProcessor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

THRESHOLD = 0.3
NAMES = ["猫", "dog", "bird"]
SMALL = {
    "narrow": True,
    "out_feature_indexes": [1, 3, 4],
    "resolution": 160,
    "hidden_dim": 64,
    "sa_nheads": 2,
    "ca_nheads": 4,
    "dim_feedforward": 96,
    "num_queries": 60,
    "num_select": 50,
    "group_detr": 3,
    "num_classes": 3,
}


def found_by(model, photos, *flags):
    return detect(model, photos, "--threshold", THRESHOLD, *flags)


def refusal(model, *flags):
    return boxcar("inspect", model, *flags, status=1).stderr


@pytest.fixture(scope="module")
def small(mixed_photos):
    return rf_detr.seeded(mixed_photos[0], **SMALL)


@pytest.fixture(scope="module")
def small_file(small, tmp_path_factory):
    return rf_detr.save(small, tmp_path_factory.mktemp("rf") / "checkpoint_best_total.pth", NAMES)


@pytest.fixture(scope="module")
def expected(small, mixed_photos):
    return rf_detr.predictions(small, mixed_photos, THRESHOLD)


def test_the_best_checkpoint_needs_no_settings(small_file, expected, mixed_photos):
    found = found_by(small_file, mixed_photos, "--strict")
    assert_parity(found, expected, THRESHOLD)
    labels = {(d["label_id"], d["label"]) for f in found for d in f}
    assert labels == set(enumerate([*NAMES, "__background__"]))
    assert found == [found_by(small_file, [photo])[0] for photo in mixed_photos]


def test_the_options_of_predict(small, small_file, mixed_photos):
    flags = ["--set", "antialias=true", "--set", "fixed_size=[224,128]"]
    expected = rf_detr.predictions(small, mixed_photos, THRESHOLD, antialias=True, shape=(128, 224))
    assert_parity(found_by(small_file, mixed_photos, *flags), expected, THRESHOLD)


@pytest.mark.parametrize(
    ("size", "config"),
    [
        pytest.param(
            "Base",
            {"resolution": 392, "projector_scale": ["P3", "P4", "P5"], "dec_n_points": 3},
            id="three-levels",
        ),
        pytest.param(
            "Small",
            {"encoder": "dinov2_registers_windowed_small", "layer_norm": False},
            id="registers-and-batch-norm",
        ),
        pytest.param("Nano", {"resolution": 112, "num_windows": 1}, id="fewer-cells-than-queries"),
    ],
)
def test_a_config_of_ones_own(size, config, mixed_photos, tmp_path):
    model = rf_detr.seeded(mixed_photos[0], size, **SMALL | config)
    found = found_by(rf_detr.save(model, tmp_path / "a.pth"), mixed_photos, "--strict")
    assert_parity(found, rf_detr.predictions(model, mixed_photos, THRESHOLD), THRESHOLD)


@pytest.mark.parametrize(
    ("size", "architecture"),
    [
        ("Nano", "rf_detr_nano"),
        pytest.param("Small", "rf_detr_small", marks=pytest.mark.long),
        pytest.param("Medium", "rf_detr_medium", marks=pytest.mark.long),
        pytest.param("Large", "rf_detr_large", marks=pytest.mark.long),
        pytest.param("Base", "rf_detr_base", marks=pytest.mark.long),
        pytest.param("LargeDeprecated", "rf_detr_large_deprecated", marks=pytest.mark.long),
    ],
)
def test_a_stock_size_is_known_by_its_shapes(size, architecture, mixed_photos, tmp_path):
    model, photos = rf_detr.seeded(mixed_photos[0], size), mixed_photos[:2]
    # Among this many cells, seeded scores tie to the last bits, and either order is right. Queries
    # that are alike make the order not matter. The smaller models' queries all differ.
    network = model.model.model
    with torch.no_grad():
        network.refpoint_embed.weight.zero_()
        network.query_feat.weight[1:] = network.query_feat.weight[0]
    torch.save({"model": model.model.model.state_dict()}, tmp_path / "a.pth")
    found = detect(tmp_path, photos, "--strict", "--set", f"architecture={architecture}")
    assert_parity(found, rf_detr.predictions(model, photos), 0.5)
    assert json.loads(boxcar("inspect", tmp_path, "--json").stdout)["architecture"] == architecture
    assert {d["label"] for f in found for d in f if d["label_id"] == 13} <= {"stop sign"}


def other_weights(weights):
    return {name: t * 0.5 if t.is_floating_point() else t for name, t in weights.items()}


def test_an_older_releases_checkpoint(small, expected, mixed_photos, tmp_path):
    weights = small.model.model.state_dict()
    args = argparse.Namespace(**small.model_config.model_dump(), class_names=NAMES)
    path = tmp_path / "checkpoint.pth"
    torch.save({"model": weights, "ema_model": other_weights(weights), "args": args}, path)
    found = found_by(path, mixed_photos, "--strict")
    assert_parity(found, expected, THRESHOLD)
    labels = {(d["label_id"], d["label"]) for f in found for d in f}
    assert labels == set(enumerate(["__background__", *NAMES]))
    result = boxcar("inspect", path)
    assert "class_names from 1" in result.stdout + result.stderr
    assert "weights_key=ema_model" in result.stdout + result.stderr

    torch.save({"model": other_weights(weights), "ema_model": weights, "args": args}, path)
    found = found_by(path, mixed_photos, "--set", "weights_key=ema_model")
    assert_parity(found, expected, THRESHOLD)


def test_lightnings_checkpoint(small, small_file, expected, mixed_photos, tmp_path):
    checkpoint = torch.load(small_file)
    average = {f"module.model.{k}": v for k, v in other_weights(checkpoint.pop("model")).items()}
    checkpoint["callbacks"] = {"RFDETREMACallback": {"average_model_state_dict": average}}
    torch.save(checkpoint, tmp_path / "last.ckpt")
    assert_parity(found_by(tmp_path / "last.ckpt", mixed_photos, "--strict"), expected, THRESHOLD)


@pytest.mark.parametrize("classes", [80, 90])
def test_cocos_names_have_the_packages_ids(classes, mixed_photos, tmp_path):
    model = rf_detr.seeded(mixed_photos[0], **SMALL | {"num_classes": classes})
    (found,) = detect(rf_detr.save(model, tmp_path / "a.pth", COCO_CLASS_NAMES), mixed_photos[:1])
    theirs = model.predict(upright(mixed_photos[0]))
    names = dict(zip(theirs.class_id, theirs.data["class_name"], strict=True))
    named = [d for d in found if names.get(d["label_id"]) not in (None, "", "__background__")]
    assert len(named) >= 10
    assert all(d["label"] == names[d["label_id"]] for d in named)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"bbox_reparam": False}, "trained with bbox_reparam=False"),
        ({"encoder": "pe_core"}, "its encoder is 'pe_core'"),
        ({"dec_layers": 3}, "dec_layers: the weights have 2"),
        ({"num_queries": 61}, "num_queries: the weights have 60"),
        ({"ca_nheads": 5}, "ca_nheads: 5 does not divide"),
        ({"out_feature_indexes": [2, 4]}, "but the projector takes 384"),
        ({"out_feature_indexes": [1, 3, 5]}, "the backbone has 4 layers"),
        ({"resolution": 176}, "give multiples of 32"),
        (None, "none of the stock sizes"),
    ],
)
def test_a_record_that_cannot_be_served(config, message, small_file, tmp_path):
    checkpoint = torch.load(small_file)
    checkpoint["model_config"] = config and checkpoint["model_config"] | config
    torch.save(checkpoint, tmp_path / "a.pth")
    assert message in refusal(tmp_path)


def test_other_weights_are_refused_by_name(small_file, tmp_path):
    path = rf_detr.save(rf_detr.build("SegNano", **SMALL | {"resolution": 96}), tmp_path / "a.pth")
    assert "an RF-DETR segmentation model" in refusal(path)

    checkpoint = torch.load(small_file)
    weights = checkpoint["model"]
    del weights["transformer.decoder.norm.bias"]
    torch.save(checkpoint, path)
    assert "transformer.decoder.norm.bias is missing" in refusal(path)
    torch.save({k.replace("encoder.encoder.", "encoder."): v for k, v in weights.items()}, path)
    assert "its backbone is not a DINOv2" in refusal(path)


def test_on_the_emulated_gpu(small_file, expected, mixed_photos):
    found = detect_on_gpu(small_file, mixed_photos, "--threshold", THRESHOLD, "--precision", "f32")
    assert_parity(found, expected, THRESHOLD)


@torch.no_grad()
def test_quantized(mixed_photos, sample_photos, tmp_path):
    model = rf_detr.seeded(mixed_photos[0], **SMALL)
    # Rounding reorders the best cells. Seeded queries that are all alike make that harmless.
    network = model.model.model
    for table in (network.query_feat.weight, network.refpoint_embed.weight):
        table[1:] = table[0]
    path = rf_detr.save(model, tmp_path / "a.pth", NAMES)
    quantize(path, sample_photos[:12], tmp_path / "int8", *ANY_DROP)
    assert share_in_int8(tmp_path / "int8", mixed_photos[0]) > 0.5
    found = detect(tmp_path / "int8", mixed_photos, "--strict", "--threshold=0")
    assert {d["label"] for f in found for d in f} & set(NAMES)
    assert_near(found, rf_detr.predictions(model, mixed_photos, 0), 0.7)


@pytest.fixture(scope="module")
def transformers_folder(mixed_photos, tmp_path_factory):
    """Its map has 52 cells a side, so that those at the edge propose no box."""
    backbone = {"model_type": "rf_detr_dinov2", "hidden_size": 48, "num_attention_heads": 3}
    backbone |= {"num_hidden_layers": 3, "out_indices": [2, 3], "patch_size": 4, "image_size": 64}
    decoder = {"d_model": 64, "decoder_ffn_dim": 80, "decoder_layers": 2, "num_queries": 70}
    heads = {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 4}
    labels = dict(enumerate(NAMES))
    config = RfDetrConfig(backbone_config=backbone, id2label=labels, **decoder, **heads)
    model = RfDetrForObjectDetection(config)
    processor = RfDetrImageProcessor(size={"height": 208, "width": 208}, image_std=[0.3] * 3)
    inputs = processor(images=upright(mixed_photos[0]), return_tensors="pt")
    references = model.model.reference_point_embed
    rf_detr.seed_network(model, lambda model: model(**inputs), references, model.class_embed)
    folder = tmp_path_factory.mktemp("transformers")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder, model, processor


def test_a_transformers_folder(transformers_folder, mixed_photos):
    folder, model, processor = transformers_folder
    expected = transformers_detections(model, processor, mixed_photos, THRESHOLD)
    found = found_by(folder, mixed_photos, "--strict")
    assert_parity(found, expected, THRESHOLD)
    assert all(d["label"] == NAMES[d["label_id"]] for f in found for d in f)
    assert "give a square size" in refusal(folder, "--set", "fixed_size=[208,192]")


@pytest.mark.parametrize(
    "change", [{"use_swiglu_ffn": True}, {"model_type": "vit"}, {"window_block_indexes": [1]}]
)
def test_a_backbone_of_transformers_that_is_not_stock(change, transformers_folder, tmp_path):
    shutil.copytree(transformers_folder[0], tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    config["backbone_config"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert f"backbone_config: {next(iter(change))} is" in refusal(tmp_path)


def test_verify(small, small_file, transformers_folder, sample_photos, tmp_path):
    photos = sample_photos[:16]
    assert verify(small, small_file, photos, executable=BOXCAR)
    folder, model, processor = transformers_folder
    assert verify(model, folder, photos, processor, executable=BOXCAR)

    shutil.copy(small_file, tmp_path)
    (tmp_path / "model.yaml").write_text("format: 1\nnum_windows: 1")
    assert verify(small, tmp_path, photos, executable=BOXCAR).stage == "features"


def test_bad_settings_are_refused(small_file):
    assert_bad_settings_are_refused(small_file)
