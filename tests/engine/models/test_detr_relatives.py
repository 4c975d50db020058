"""Parity with transformers' Conditional and Deformable DETR."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.command import assert_bad_settings_are_refused, boxcar, detect
from support.detr_relatives import CALM, QUIET, resnet, saved
from support.gpu import detect_on_gpu
from support.oracles import transformers_detections, upright
from support.parity import assert_parity
from support.quantize import ANY_DROP, quantize, share_in_int8
from support.seeded import seed_weights

CONDITIONAL, DEFORMABLE = "ConditionalDetr", "DeformableDetr"
PADDED = {"size": {"max_height": 250, "max_width": 250}, "pad_size": {"height": 260, "width": 301}}
REFINED = {"with_box_refine": True}
TWO_STAGE = REFINED | {"two_stage": True, "two_stage_num_proposals": 50}
DC5 = {"backbone": "resnet18", "dilation": True}
LOW = ["--threshold", 0.3]

CASES = {
    "conditional": (CONDITIONAL, {}, {}),
    "conditional-dc5": (CONDITIONAL, DC5 | {"auxiliary_loss": True}, {}),
    "conditional-padded": (CONDITIONAL, {"position_embedding_type": "learned"}, PADDED),
    "deformable": (DEFORMABLE, {"activation_function": "gelu", "decoder_n_points": 3}, {}),
    "single-scale-dc5": (DEFORMABLE, DC5 | {"num_feature_levels": 1}, {}),
    "refined-padded": (DEFORMABLE, REFINED | {"num_feature_levels": 5}, PADDED),
    "two-stage": (DEFORMABLE, TWO_STAGE | {"backbone": "resnet18"}, {}),
    "two-stage-padded": (DEFORMABLE, TWO_STAGE, PADDED),
    "untied": (DEFORMABLE, TWO_STAGE | {"tie_word_embeddings": False}, {}),
}


@pytest.fixture(scope="module")
def case(mixed_photos, tmp_path_factory):
    """By a case's name: its folder, its model and what that finds."""
    made = {}

    def get(name):
        if name not in made:
            folder = tmp_path_factory.mktemp(name)
            kind, config, steps = CASES[name]
            model, processor = saved(kind, folder, mixed_photos[0], config, steps)
            made[name] = folder, model, transformers_detections(model, processor, mixed_photos, 0.3)
        return made[name]

    return get


@pytest.mark.parametrize("name", CASES)
def test_a_save_pretrained_folder(name, case, mixed_photos):
    folder, _, expected = case(name)
    assert_parity(detect(folder, mixed_photos, *LOW, "--strict"), expected, 0.3)


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "config"), [(CONDITIONAL, {}), (DEFORMABLE, {}), (DEFORMABLE, TWO_STAGE)]
)
def test_the_stock_size(kind, config, mixed_photos, tmp_path):
    config = config | {"num_labels": 91, "two_stage_num_proposals": 300}
    config = getattr(transformers, f"{kind}Config")(**config)
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    processor = getattr(transformers, f"{kind}ImageProcessor")()
    photos = mixed_photos[:2]
    inputs = processor(images=upright(photos[0]), return_tensors="pt")
    # With the usual spread, the best hundred of Conditional DETR's 27,300 pairs all score 1.
    spreads = CALM | QUIET | {"class_labels_classifier": 0.3} if kind == CONDITIONAL else CALM
    seed_weights(model, lambda model: model(**inputs), spreads, spare_layers=True)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    expected = transformers_detections(model, processor, photos)
    # The hundredth pair is among many that score alike, so Boxcar is held to the best of them.
    floor = max(0.5, *(found[-1]["score"] for found in expected))
    found = detect(tmp_path, photos, "--strict")
    assert_parity(found, expected, floor - 0.009)


HEADS = ["--set=encoder_attention_heads=4", "--set=decoder_attention_heads=2"]
SIZES = ["--set=min_size=200", "--set=max_size=300"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("conditional", []),
        ("deformable", ["--set=activation_function=gelu"]),
        ("two-stage", ["--set=two_stage_num_proposals=50"]),
    ],
)
def test_a_state_dict_in_a_wrapper(name, flags, case, mixed_photos, tmp_path):
    _, model, expected = case(name)
    weights = {f"model.{k}": v for k, v in model.state_dict().items()}
    torch.save({"state_dict": weights}, tmp_path / "a.ckpt")
    found = detect(tmp_path / "a.ckpt", mixed_photos, *LOW, *HEADS, *SIZES, *flags)
    assert_parity(found, expected, 0.3)


def test_heads_that_kept_only_the_models_names(case, mixed_photos, tmp_path):
    folder, _, expected = case("refined-padded")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    weights = load_file(folder / "model.safetensors")
    weights = {k.replace("model.decoder.bbox_embed", "bbox_embed"): v for k, v in weights.items()}
    save_file(weights, tmp_path / "model.safetensors")
    assert_parity(detect(tmp_path, mixed_photos, *LOW), expected, 0.3)
    (tmp_path / "config.json").unlink()
    assert "set with_box_refine" in boxcar("inspect", tmp_path, *HEADS, status=1).stderr


@pytest.mark.parametrize("name", ["conditional-padded", "two-stage-padded"])
def test_a_batch_on_the_emulated_gpu(name, case, mixed_photos):
    folder, _, expected = case(name)
    assert_parity(detect_on_gpu(folder, mixed_photos, *LOW), expected, 0.3)


@pytest.mark.parametrize("name", ["conditional", "deformable"])
def test_it_can_be_quantized(name, case, mixed_photos, sample_photos, tmp_path):
    folder, _, expected = case(name)
    quantize(folder, sample_photos[:12], tmp_path, *ANY_DROP)
    assert share_in_int8(tmp_path, mixed_photos[0]) > 0.2
    for ours, theirs in zip(detect(tmp_path, mixed_photos, "--strict"), expected, strict=True):
        assert ours[0]["score"] == pytest.approx(theirs[0]["score"], abs=0.1)


@pytest.mark.parametrize(
    ("name", "file", "change", "words"),
    [
        ("deformable", "config", {"model_type": "detr"}, "those of transformers' Deformable DETR"),
        ("deformable", "config", TWO_STAGE, "two_stage is true, but the weights lack"),
        ("deformable", "config", REFINED, "with_box_refine is true, but the weights lack"),
        ("two-stage", "config", {"two_stage": False}, "two_stage is false, but the weights have"),
        ("deformable", "config", {"encoder_attention_heads": 5}, "do not make 5 heads"),
        ("deformable", "config", {"id2label": {0: "a"}}, "has 5 classes"),
        ("deformable", "config", {"backbone_config": resnet(1, 3, 4).to_dict()}, "skips a stage"),
        ("conditional", "config", {"backbone_config": {"model_type": "swin"}}, "plain ResNet"),
        (
            "conditional",
            "preprocessor_config",
            {"image_processor_type": "DetrImageProcessor"},
            "ConditionalDetrImageProcessor(...).save_pretrained",
        ),
    ],
)
def test_a_config_that_does_not_fit_is_refused(name, file, change, words, case, tmp_path):
    shutil.copytree(case(name)[0], tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"{file}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    if "model_type" in change:
        (tmp_path / "preprocessor_config.json").unlink()
    assert words in boxcar("inspect", tmp_path, status=1).stderr


def test_a_missing_head_is_named(case, tmp_path):
    shutil.copytree(case("two-stage")[0], tmp_path, dirs_exist_ok=True)
    weights = load_file(tmp_path / "model.safetensors")
    kept = {k: v for k, v in weights.items() if "bbox_embed.1." not in k}
    save_file(kept, tmp_path / "model.safetensors")
    assert "bbox_embed.1.layers.0." in boxcar("inspect", tmp_path, status=1).stderr


def test_learned_positions_are_refused_by_name(mixed_photos, tmp_path):
    saved(DEFORMABLE, tmp_path, mixed_photos[0], {"position_embedding_type": "learned"})
    assert "position_embedding_type" in boxcar("inspect", tmp_path, status=1).stderr


def test_a_whole_pickled_model_is_sent_to_save_pretrained(case, tmp_path):
    config = case("conditional")[1].config
    torch.save(transformers.ConditionalDetrForObjectDetection(config), tmp_path / "a.pt")
    assert "save_pretrained" in boxcar("inspect", tmp_path / "a.pt", status=1).stderr


@pytest.mark.parametrize("name", ["conditional", "two-stage"])
def test_bad_settings_are_refused(name, case):
    assert_bad_settings_are_refused(case(name)[0])
