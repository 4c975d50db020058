"""Which of a folder's files count, and which wins."""

import json

import pytest
import torch
from support.loading import assert_same_weights, load, refusal

BEST = {"roi_heads.weight": torch.ones(2)}
LAST = {"roi_heads.weight": torch.zeros(2)}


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


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("model.yml", "format: 1\nmin_size: 99\n", "rename it to model.yaml"),
        ("config.json", '{"lr": NaN, "min_size": 99}', "put its settings in model.yaml"),
    ],
)
def test_a_file_that_is_passed_over_is_named(name, text, words, folder):
    (folder / name).write_text(text)
    loaded = load(folder)
    assert loaded.given == loaded.found == {}
    [warning] = loaded.warnings
    assert name in warning
    assert words in warning


def test_a_link_to_nowhere_is_reported(folder):
    (folder / "model.yaml").symlink_to("moved.yaml")
    assert "model.yaml': cannot open it" in refusal(folder)
