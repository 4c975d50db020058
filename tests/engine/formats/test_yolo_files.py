"""YOLO checkpoints as people save them: each gives the right boxes, or says what is wrong."""

import copy
import types
import zipfile

import pytest
import torch
from support.command import boxcar, detect
from support.parity import assert_parity
from support.yolo import import_ultralytics, save_checkpoint, seeded_model, ultralytics_detections
from torch import nn
from torch.nn.utils import prune


class Gate(nn.Module):
    pass


class Conv(nn.Module):
    """It has a stock class's name, and none of its code."""


@pytest.fixture(scope="module")
def photos(sample_photos):
    return sample_photos[:2]


@pytest.fixture(scope="module")
def stock(photos):
    return seeded_model("yolov8n.yaml", photos).half()


@pytest.fixture
def network(stock):
    return copy.deepcopy(stock)


@pytest.fixture(scope="module")
def expected(stock, photos, tmp_path_factory):
    found = detect(save_checkpoint(stock, tmp_path_factory.mktemp("best") / "best.pt"), photos)
    assert all(found)
    return found


def error_for(path, *flags):
    return boxcar("inspect", path, *flags, status=1).stderr


def test_the_average_in_a_last_pt_is_what_is_served(stock, network, photos, expected, tmp_path):
    optimizer = torch.optim.Adam(network.float().parameters())
    for weight in network.parameters():
        weight.grad = torch.ones_like(weight)
    optimizer.step()
    network.half().criterion = nn.BCEWithLogitsLoss(pos_weight=torch.ones(3))
    last = {"ema": stock, "optimizer": optimizer.state_dict(), "epoch": 3, "updates": 90}
    path = save_checkpoint(network, tmp_path / "last.pt", **last)
    assert "warning" not in boxcar("inspect", path).stderr
    assert detect(path, photos) == expected
    assert detect(path, photos, "--set", "weights_key=model") != expected
    assert detect(save_checkpoint(network, path, model=None, **last), photos) == expected


def test_other_ways_to_save_it(stock, photos, expected, tmp_path):
    yolo = import_ultralytics().YOLO(save_checkpoint(stock, tmp_path / "best.pt"))
    yolo.save(tmp_path / "saved.pt")
    assert detect(tmp_path / "saved.pt", photos, "--strict") == expected
    for name, whole in [("module.pt", stock), ("wrapper.pt", yolo)]:
        torch.save(whole, tmp_path / name)
        assert "fixed_size" in error_for(tmp_path / name, "--strict")
        assert detect(tmp_path / name, photos, "--set", "fixed_size=[320, 320]") == expected


def test_the_student_of_a_distillation(network, photos, expected, tmp_path):
    from ultralytics.nn.distill_model import DistillationModel

    network.float().args = types.SimpleNamespace(imgsz=64, dis=1.0)
    both = DistillationModel(seeded_model("yolo11n.yaml", photos), network).eval().half()
    torch.save({"model": None, "ema": both, "train_args": {"imgsz": 320}}, tmp_path / "last.pt")
    assert detect(tmp_path / "last.pt", photos, "--strict") == expected


def test_a_size_in_quotes_and_names_to_spare(network, photos, expected, tmp_path):
    network.names = [*network.names.values(), "spare"]
    assert detect(save_checkpoint(network, tmp_path / "best.pt", "320"), photos) == expected


def test_a_variance_that_overflowed_half_precision(network, sample_photos, tmp_path):
    network.model[6].cv1.bn.running_var[3] = torch.inf
    path, photos = save_checkpoint(network, tmp_path / "best.pt"), sample_photos[:3]
    assert_parity(detect(path, photos), ultralytics_detections(path, photos), 0.25)


def test_a_state_dict_lacks_the_layers(stock, tmp_path):
    torch.save(stock.state_dict(), tmp_path / "best.pt")
    error = error_for(tmp_path / "best.pt")
    assert "an Ultralytics YOLO" in error
    assert "the best.pt that training wrote" in error


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_a_file_that_is_cut_off(share, stock, tmp_path):
    path = save_checkpoint(stock, tmp_path / "best.pt")
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    assert "cut off" in error_for(path)


def test_torchscript_under_the_name_of_a_checkpoint(stock, tmp_path):
    # This PyTorch writes no TorchScript, which is a checkpoint's archive with these entries too.
    with zipfile.ZipFile(save_checkpoint(stock, tmp_path / "best.pt"), "a") as archive:
        for name in ["constants.pkl", "code/__torch__.py"]:
            archive.writestr(f"best/{name}", b"")
    error = error_for(tmp_path / "best.pt")
    assert "TorchScript" in error
    assert "best.pt that training wrote" in error


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("yolo26n-depth", "depth estimation"),
        ("yolo26n-sem", "semantic segmentation"),
        ("yolov8n-worldv2", "by a prompt"),
        ("yoloe-11n", "by a prompt"),
    ],
)
def test_a_task_that_boxcar_lacks(config, cause, tmp_path):
    network = import_ultralytics().YOLO(f"{config}.yaml").model
    assert cause in error_for(save_checkpoint(network, tmp_path / "best.pt"))


@pytest.mark.parametrize("unknown", [Gate, Conv])
def test_an_unknown_layer_is_named_with_its_place(unknown, network, tmp_path):
    network.model[4].m[1].cv2 = unknown()
    error = error_for(save_checkpoint(network, tmp_path / "best.pt"))
    assert f"layer 4: 'model.4.m.1.cv2', a '{__name__}.{unknown.__name__}'" in error
    assert "ONNX" in error


def test_a_stock_block_with_more_in_it(network, tmp_path):
    network.model[6].m[0].gate = Gate()
    error = error_for(save_checkpoint(network, tmp_path / "best.pt"))
    assert "'model.6.m.0'" in error
    assert "has 'gate'" in error


def test_pruning_by_a_mask_has_to_be_made_permanent(network, tmp_path):
    prune.l1_unstructured(network.model[1].conv, "weight", 0.1)
    error = error_for(save_checkpoint(network, tmp_path / "best.pt"))
    assert "'model.1.conv'" in error
    assert "prune.remove" in error


def test_a_model_of_the_users_own_class(network, photos, expected, tmp_path):
    network.__class__ = Gate
    path = save_checkpoint(network, tmp_path / "best.pt")
    assert "--set architecture=yolo_detect" in error_for(path)
    assert detect(path, photos, "--set", "architecture=yolo_detect") == expected


def test_weights_that_diverged(network, tmp_path):
    network.model[2].cv1.conv.weight.data[0] = torch.nan
    error = error_for(save_checkpoint(network, tmp_path / "best.pt"))
    assert "'model.2.cv1.conv.weight' holds a NaN" in error


@pytest.mark.parametrize("source", [5, -9, 400, []])
def test_a_layer_that_reads_no_earlier_one(source, network, tmp_path):
    network.model[3].f = source
    assert "layer 3: " in error_for(save_checkpoint(network, tmp_path / "best.pt"))
