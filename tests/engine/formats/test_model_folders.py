"""Which of a folder's files count, and which wins."""

import json

import pytest
import torch
from support.loading import assert_same_weights, load, refusal

pytestmark = pytest.mark.quick

BEST = {"rpn.head.cls_logits.bias": torch.ones(2)}
LAST = {"rpn.head.cls_logits.bias": torch.zeros(2)}


@pytest.fixture
def folder(tmp_path):
    torch.save(BEST, tmp_path / "best.pth")
    return tmp_path


def test_one_weights_file_needs_no_naming_and_several_do(folder):
    (folder / "best.onnx").touch()
    (folder / "._best.pth").touch()
    assert_same_weights(load(folder), BEST)
    torch.save(LAST, folder / "last.pth")
    assert "several weights files ('best.pth', 'last.pth'); choose one" in refusal(folder)
    (folder / "model.yaml").write_text("format: 1\nweights: last.pth\n")
    assert_same_weights(load(folder), LAST)
    assert_same_weights(load(folder, "--set", "weights=best.pth"), BEST)
    assert "'gone.pth' is not in" in refusal(folder, "--set", "weights=gone.pth")


def test_set_wins_over_model_yaml_which_wins_over_transformers_files(tmp_path):
    torch.save({"a.weight": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"size": 100, "max_size": 200, "image_mean": 0.5})
    )
    (tmp_path / "model.yaml").write_text("format: 1\nmin_size: 101\nmax_size: 201\n")
    loaded = load(tmp_path, "--set", "min_size=102")
    assert loaded.given == {"min_size": 102, "max_size": 201}
    assert loaded.found["image_mean"] == [0.5] * 3


def test_a_file_takes_the_model_yaml_beside_it_unless_that_names_another(folder):
    (folder / "model.yaml").write_text("format: 1\nmin_size: 99\n")
    assert load("best.pth", cwd=folder).given == {"min_size": 99}
    (folder / "model.yaml").write_text("format: 1\nmin_size: 99\nweights: last.pth\n")
    loaded = load("best.pth", cwd=folder)
    assert loaded.given == {}
    assert "which describes 'last.pth'" in loaded.warnings[0]


def test_a_training_scripts_config_is_passed_over_by_name(folder):
    (folder / "config.json").write_text('{"lr": NaN, "min_size": 99}')
    loaded = load(folder)
    assert loaded.given == loaded.found == {}
    [warning] = loaded.warnings
    assert "config.json" in warning
    assert "put its settings in model.yaml" in warning


def test_settings_in_a_misnamed_file_are_not_passed_over(folder):
    (folder / "model.yml").write_text("format: 1\nmin_size: 99\n")
    assert "rename it to model.yaml" in refusal(folder)


def test_a_link_to_nowhere_is_reported(folder):
    (folder / "model.yaml").symlink_to("moved.yaml")
    assert "model.yaml': cannot open it" in refusal(folder)


@pytest.mark.parametrize(
    "text",
    [
        "none\nstop sign\n猫",
        "\ufeffnone \r\nstop sign\r\n猫\r\n\r\n",
        "none\rstop sign\r猫\r",
        "0 none\n1  stop sign\n2\t猫\n",
    ],
)
def test_labels_txt_names_the_classes_unless_the_user_does(text, folder):
    (folder / "labels.txt").write_bytes(text.encode())
    for model in (folder, folder / "best.pth"):
        assert load(model).found == {"labels": ["none", "stop sign", "猫"]}
    loaded = load(folder, "--set", "labels=[a, b]")
    assert (loaded.found, loaded.given) == ({}, {"labels": ["a", "b"]})


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"a\n\nb", "line 2 is empty"), (b"\n", "it is empty"), (b"caf\xe9", "UTF-8")],
)
def test_a_labels_txt_that_cannot_be_read_is_refused(data, words, folder):
    (folder / "labels.txt").write_bytes(data)
    error = refusal(folder)
    assert "labels.txt" in error
    assert words in error


def test_an_argument_that_changes_timms_backbone_is_refused(tmp_path):
    torch.save({"a.weight": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    config = {"model_type": "detr", "backbone_kwargs": {"act_layer": "gelu"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "'act_layer' in backbone_kwargs" in refusal(tmp_path)


@pytest.mark.parametrize("key", ["image_processor_type", "feature_extractor_type"])
@pytest.mark.parametrize(
    "name",
    ["YolosImageProcessor", "RTDetrImageProcessor", "ViTFeatureExtractor", "DetrTiledProcessor"],
)
def test_another_models_image_processor_is_refused(key, name, tmp_path):
    torch.save({"a.weight": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({key: name}))
    for model in (tmp_path, tmp_path / "pytorch_model.bin"):
        error = refusal(model)
        assert f"preprocessor_config.json': it is for '{name}'" in error
        assert "DetrImageProcessor(...).save_pretrained" in error


@pytest.mark.parametrize(
    "config",
    [
        {"feature_extractor_type": "DetrFeatureExtractor"},
        {"image_processor_type": "DetrImageProcessorFast"},
        {"image_processor_type": "DetrImageProcessor", "feature_extractor_type": "Other"},
    ],
)
def test_detrs_image_processor_is_read_under_any_of_its_names(config, tmp_path):
    torch.save({"a.weight": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config | {"size": 100}))
    loaded = load(tmp_path)
    assert (loaded.found["min_size"], loaded.warnings) == (100, [])
