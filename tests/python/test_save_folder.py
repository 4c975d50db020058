"""What boxcar.save does to a folder."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import boxcar
import pytest
import torch
import yaml
from safetensors.torch import load_file
from torchvision.models import detection, resnet
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead


def tiny():
    network = resnet.ResNet(resnet.BasicBlock, [1, 1, 1, 1])
    return detection.FasterRCNN(
        BackboneWithFPN(network, {"layer1": "0"}, [64], 8),
        rpn_anchor_generator=detection.rpn.AnchorGenerator((32, 64), (0.5, 1, 2)),
        box_head=TwoMLPHead(8 * 49, 8),
        box_predictor=FastRCNNPredictor(8, 2),
    )


@pytest.fixture(scope="module")
def models():
    return [tiny() for _ in range(3)]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def held(folder, models):
    """Which model's weights the folder names, and the min_size that goes with them."""
    settings = yaml.safe_load((folder / "model.yaml").read_text())
    weights = load_file(folder / settings["weights"])
    (index,) = (
        i
        for i, model in enumerate(models)
        if all(model.state_dict()[name].equal(tensor) for name, tensor in weights.items())
    )
    return index, settings["min_size"]


def test_saving_again_replaces_the_model_and_nothing_else(models, tmp_path):
    others = {"best.pth": b"1", "weights-0123456789abcdef.safetensors": b"2", "config.json": b"{}"}
    for name, data in others.items():
        (tmp_path / name).write_bytes(data)
    for index, size in [(0, 100), (1, 200), (1, 300)]:
        boxcar.save(models[index], tmp_path, min_size=size)
        assert held(tmp_path, models) == (index, size)
        assert others.items() <= contents(tmp_path).items()
        assert len(contents(tmp_path)) == len(others) + 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("model.yaml", "format: 1\n"),
        ("config.json", '{"model_type": "detr"}'),
        ("preprocessor_config.json", "{}"),
    ],
)
def test_another_models_settings_are_left_alone(models, name, text, tmp_path):
    (tmp_path / name).write_text(text)
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(FileExistsError, match=name):
            boxcar.save(models[0], target)
    assert contents(tmp_path) == {name: text.encode()}


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("box_score_thresh: 0.05", "box_score_thresh: 0.4", "box_score_thresh: 0.4"),
        ("format: 1", "format: 1\nexif_orientation: ignore", "exif_orientation: ignore"),
        ("format: 1", "format: 1\n# For the night camera.", "# For the night camera."),
        ('weights: "weights-', 'weights: "mine-', 'weights: "mine-'),
    ],
)
def test_an_edited_model_yaml_is_not_replaced(models, old, new, lost, tmp_path):
    path = boxcar.save(models[0], tmp_path) / "model.yaml"
    path.write_text(path.read_text().replace(old, new))
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=f"would lose `{lost}"):
        boxcar.save(models[1], tmp_path)
    assert contents(tmp_path) == before


def test_an_edit_that_is_given_as_a_keyword_lets_the_save_through(models, tmp_path):
    path = boxcar.save(models[0], tmp_path, min_size=100) / "model.yaml"
    path.write_text(path.read_text().replace("min_size: 100", "min_size: 200"))
    boxcar.save(models[1], tmp_path, min_size=200)
    assert held(tmp_path, models) == (1, 200)


def test_a_model_yaml_with_no_digest_is_replaced_only_if_nothing_is_lost(models, tmp_path):
    path = boxcar.save(models[0], tmp_path, min_size=100) / "model.yaml"
    mark, _, body = path.read_text().split("\n", 2)
    path.write_text(f"{mark}\n{body}")
    with pytest.raises(FileExistsError, match="min_size: 100"):
        boxcar.save(models[1], tmp_path, min_size=200)
    boxcar.save(models[1], tmp_path, min_size=100)
    assert held(tmp_path, models) == (1, 100)


def test_a_diverged_model_does_not_replace_a_good_one(models, tmp_path):
    before = contents(boxcar.save(models[0], tmp_path))
    diverged = tiny()
    diverged.roi_heads.box_predictor.bbox_pred.bias.data[1] = torch.nan
    with pytest.raises(ValueError, match=r"bbox_pred\.bias holds a NaN"):
        boxcar.save(diverged, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("start", ["absent", "empty", "saved"])
def test_an_interruption_at_any_step_changes_nothing(models, start, tmp_path, monkeypatch):
    folder = tmp_path / "model"
    if start != "absent":
        folder.mkdir()
    if start == "saved":
        boxcar.save(models[0], folder, min_size=100)
    before = contents(tmp_path)

    def interruptible(function):
        def run(*arguments):
            if start == "saved":  # What a kill would leave at this point.
                assert held(folder, models) == (0, 100)
            if next(steps) == failing:
                raise KeyboardInterrupt
            return function(*arguments)

        return run

    for name in ("fsync", "rename", "replace"):
        monkeypatch.setattr(os, name, interruptible(getattr(os, name)))
    for failing in itertools.count():  # noqa: B007
        steps = itertools.count()
        try:
            boxcar.save(models[1], folder, min_size=200)
            break
        except KeyboardInterrupt:
            assert contents(tmp_path) == before
    assert failing >= 4
    assert held(folder, models) == (1, 200)


def test_saves_at_the_same_time_leave_one_whole_model(models, tmp_path):
    folder = tmp_path / "model"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda i: boxcar.save(models[i], folder, min_size=100 + i), [0, 1, 2] * 2))
    index, size = held(folder, models)
    assert size == 100 + index
    assert len(contents(tmp_path)) == 3


def test_saving_leaves_the_model_and_the_random_numbers_as_they_were(models, tmp_path):
    state = torch.get_rng_state()
    boxcar.save(models[0].train(), tmp_path)
    assert models[0].training
    assert torch.get_rng_state().equal(state)
