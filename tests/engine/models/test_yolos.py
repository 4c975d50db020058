"""Parity with transformers' YOLOS."""

import json
import shutil

import pytest
import torch
from boxcar import verify
from support.command import assert_bad_settings_are_refused, boxcar, detect
from support.gpu import detect_on_gpu
from support.oracles import transformers_detections, upright
from support.parity import assert_parity
from support.paths import BOXCAR
from support.quantize import ANY_DROP, assert_near, quantize
from support.seeded import seed_weights
from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

THRESHOLD = 0.3
LABELS = dict(enumerate(["zero", "猫", "two", "three"]))
SIZE = {"shortest_edge": 150, "longest_edge": 215}
SMALL = {
    "hidden_size": 48,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_detection_tokens": 37,
    "image_size": [128, 192],
}


def seeded(config, processor, photo, folder):
    model = YolosForObjectDetection(YolosConfig(id2label=LABELS, **config))
    torch.manual_seed(1)
    for name, parameter in model.named_parameters():
        if name.endswith(("_token", "_tokens", "position_embeddings")):
            torch.nn.init.normal_(parameter, 0, 0.5)
    inputs = processor(images=upright(photo), return_tensors="pt")
    # Twelve layers of louder attention amplify PyTorch's own rounding to half of the tolerance.
    spreads = {"class_labels_classifier.layers.2": 2.0, "attention.output.dense": 0.15}
    seed_weights(model, lambda model: model(**inputs), spreads)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model


def found_by(model, photos, *flags):
    return detect(model, photos, "--threshold", THRESHOLD, *flags)


@pytest.fixture(scope="module")
def small(mixed_photos, tmp_path_factory):
    """A folder, and what transformers finds with it."""
    folder, processor = tmp_path_factory.mktemp("yolos"), YolosImageProcessor(size=SIZE)
    model = seeded(SMALL, processor, mixed_photos[0], folder)
    return folder, transformers_detections(model, processor, mixed_photos, THRESHOLD)


def test_a_save_pretrained_folder(small, mixed_photos):
    folder, expected = small
    found = found_by(folder, mixed_photos, "--strict")
    assert_parity(found, expected, THRESHOLD)
    assert {(d["label_id"], d["label"]) for f in found for d in f} <= set(LABELS.items())
    assert found == [found_by(folder, [photo])[0] for photo in mixed_photos]


@pytest.mark.parametrize(
    ("config", "processor"),
    [
        pytest.param(
            {"use_mid_position_embeddings": False, "qkv_bias": False, "hidden_act": "silu"},
            {"size": {"height": 100, "width": 141}, "resample": 3},
            id="sides-that-are-no-whole-patches",
        ),
        pytest.param(
            {"patch_size": 8, "layer_norm_eps": 0.01, "num_hidden_layers": 1},
            {"size": SIZE, "pad_size": {"height": 224, "width": 232}},
            id="padded",
        ),
    ],
)
def test_a_config_of_ones_own(config, processor, mixed_photos, tmp_path):
    processor = YolosImageProcessor(**processor)
    model = seeded(SMALL | config, processor, mixed_photos[0], tmp_path)
    expected = transformers_detections(model, processor, mixed_photos, THRESHOLD)
    assert_parity(found_by(tmp_path, mixed_photos, "--strict"), expected, THRESHOLD)


@pytest.mark.parametrize(
    ("architecture", "width", "image_size"),
    [
        ("yolos_tiny", 192, [800, 1333]),
        pytest.param("yolos_small", 384, [512, 864], marks=pytest.mark.long),
        pytest.param("yolos_base", 768, [800, 1344], marks=pytest.mark.long),
    ],
)
def test_a_stock_sizes_state_dict(architecture, width, image_size, mixed_photos, tmp_path):
    config = {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
        "image_size": image_size,
        "use_mid_position_embeddings": architecture != "yolos_tiny",
    }
    processor, photos = YolosImageProcessor(size=SIZE), mixed_photos[:2]
    model = seeded(config, processor, photos[0], tmp_path / "folder")
    path = tmp_path / "last.ckpt"
    torch.save({"state_dict": {f"model.{k}": v for k, v in model.state_dict().items()}}, path)
    settings = ["min_size=150", "max_size=215", f"architecture={architecture}"]
    found = found_by(path, photos, "--strict", *(f"--set={setting}" for setting in settings))
    assert_parity(found, transformers_detections(model, processor, photos, THRESHOLD), THRESHOLD)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_size": [128, 208]}, "makes 104 patches, but the weights have positions for 96"),
        ({"num_attention_heads": 5}, "num_attention_heads: 5 does not divide"),
        ({"num_hidden_layers": 2}, "num_hidden_layers: the weights have 3"),
        ({"use_mid_position_embeddings": False}, "use_mid_position_embeddings: the weights have"),
        ({"hidden_act": "gelu_new"}, "hidden_act: expected one of"),
        ({"model_type": None}, "set num_attention_heads and image_size"),
    ],
)
def test_a_config_that_does_not_fit(change, message, small, tmp_path):
    shutil.copytree(small[0], tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert message in boxcar("inspect", tmp_path, status=1).stderr


def test_on_the_emulated_gpu(small, mixed_photos):
    folder, expected = small
    found = detect_on_gpu(folder, mixed_photos, "--threshold", THRESHOLD, "--precision", "f32")
    assert_parity(found, expected, THRESHOLD)


def test_quantized(small, mixed_photos, sample_photos, tmp_path):
    folder, expected = small
    quantize(folder, sample_photos[:12], tmp_path / "int8", *ANY_DROP)
    assert_near(found_by(tmp_path / "int8", mixed_photos, "--strict"), expected, 0.7)


def test_verify(small, sample_photos):
    model = YolosForObjectDetection.from_pretrained(small[0])
    assert verify(model, small[0], sample_photos[:4], executable=BOXCAR)


def test_bad_settings_are_refused(small):
    assert_bad_settings_are_refused(small[0])
