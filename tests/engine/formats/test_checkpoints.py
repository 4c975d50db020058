"""Whatever torch and safetensors write gives exactly the tensors that they were given."""

import collections
import os
import zipfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.loading import assert_same_weights, load, refusal
from torch import nn

WRITERS = {
    "zip": torch.save,
    "legacy": partial(torch.save, _use_new_zipfile_serialization=False),
    "safetensors": save_file,
}


def network(seed=0):
    torch.manual_seed(seed)
    layers = [(nn.Conv2d(3, 3, (3, 2)), nn.BatchNorm2d(3)) for _ in range(3)]
    return nn.Sequential(*(layer for pair in layers for layer in pair))


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    def write(value, **options):
        WRITERS[request.param](value, tmp_path / "model.pth", **options)
        return tmp_path / "model.pth"

    return write


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_each_format_and_precision_whatever_the_file_is_called(writer, dtype, tmp_path):
    weights = network().to(dtype).state_dict()
    weights |= {"scalar": torch.tensor(1.5, dtype=dtype), "empty": torch.ones(0, 3, dtype=dtype)}
    WRITERS[writer](weights, tmp_path / "wéights 1.dat")
    loaded = load(tmp_path / "wéights 1.dat")
    assert_same_weights(loaded, weights)
    assert loaded.warnings == []


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_precision_value(dtype, save):
    weights = {"all": torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).clone()}
    assert_same_weights(load(save(weights)), weights)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_channels_last_and_other_views(dtype, save):
    weights = network().to(dtype, memory_format=torch.channels_last).state_dict()
    assert not weights["0.weight"].is_contiguous()
    base = torch.randn(4, 5, 6).to(dtype)
    weights |= {
        "whole": base,
        "tied": base,
        "slice": base[1:3, ::2, 2:],
        "turned": base.permute(2, 0, 1),
        "repeated": base[2, :, :1].expand(5, 7),
        "tail": torch.randn(9).to(dtype)[4:],
    }
    assert_same_weights(load(save(weights)), weights)


@pytest.mark.parametrize("key", ["model", "state_dict", "model_state_dict", "net"])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_weights_beside_everything_that_training_saves(key, protocol, save):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])
    model(torch.randn(2, 3, 9, 9)).sum().backward()
    optimizer.step()
    checkpoint = {
        "optimizer": optimizer.state_dict(),
        "schedule": schedule.state_dict(),
        "args": Namespace(lr=0.1, output=Path("runs"), device=torch.device("cuda"), kind=nn.ReLU),
        "loss": torch.tensor(0.5, requires_grad=True),
        "history": collections.defaultdict(list, map=[np.float64(0.3), np.arange(3)]),
        "random": (torch.get_rng_state(), np.random.get_state(), 2**200, b"\xff", {1, 2}, 1j),
        key: model.state_dict(),
    }
    loaded = load(save(checkpoint, pickle_protocol=protocol))
    assert_same_weights(loaded, model.state_dict())
    assert loaded.warnings == []


def test_parameters_and_whole_modules(save):
    model = network()
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    for value in (model.state_dict(keep_vars=True), model, {"model": model, "epoch": 3}):
        assert_same_weights(load(save(value)), model.state_dict())


def test_weights_saved_from_a_gpu(save, monkeypatch):
    weights = network().state_dict()
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    path = save(weights)
    assert b"cuda:3" in path.read_bytes()
    assert_same_weights(load(path), weights)


def test_of_two_models_the_one_under_a_usual_key_is_taken_and_the_other_named(save):
    ours, other = network(1).state_dict(), network(2).state_dict()
    loaded = load(save({"model_ema": other, "model": ours}))
    assert_same_weights(loaded, ours)
    assert loaded.warnings == [
        "using the weights under 'model', not those under 'model_ema'; "
        "to choose, use --set weights_key='model_ema'"
    ]
    assert "under 'student', 'teacher'; choose" in refusal(
        save({"student": ours, "teacher": other})
    )
    assert "weights_key" in refusal(save({"model": ours, "state_dict": other}))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plain, averaged: {"model": plain, "ema": averaged},
        lambda plain, averaged: {"model": plain, "ema": {"module": averaged, "updates": 9}},
        lambda plain, averaged: {"student": plain, "ema": averaged},
    ],
)
def test_weights_key_chooses_among_a_files_models(wrap, save):
    averaged = network(2).state_dict()
    path = save(wrap(network(1).state_dict(), averaged))
    loaded = load(path, "--set", "weights_key=ema")
    assert_same_weights(loaded, averaged)
    assert loaded.warnings == []
    assert "weights_key" in refusal(path, "--set", "weights_key=emma")


def test_a_pickle_runs_nothing(save, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    weights = network().state_dict()
    path = save({"model": weights, "extra": MakesAFolder()})
    assert_same_weights(load(path), weights)
    assert not (tmp_path / "made").exists()
    torch.load(path, weights_only=False)
    assert (tmp_path / "made").exists()


def test_a_checkpoint_that_was_unpacked_and_zipped_again(tmp_path):
    weights = network().state_dict()
    torch.save(weights, tmp_path / "a.pth")
    with (
        zipfile.ZipFile(tmp_path / "a.pth") as old,
        zipfile.ZipFile(tmp_path / "b.pth", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
    assert_same_weights(load(tmp_path / "b.pth"), weights)


def test_a_checkpoint_saved_without_checksums(tmp_path):
    weights = network().state_dict()
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(weights, tmp_path / "a.pth")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_weights(load(tmp_path / "a.pth"), weights)


@pytest.mark.long
def test_weights_past_four_gibibytes_of_other_data(tmp_path):
    weights = network().state_dict()
    path = tmp_path / "large.pth"
    torch.save({"replay": torch.empty(2**32 + 1, dtype=torch.uint8), "model": weights}, path)
    try:
        assert_same_weights(load(path), weights)
    finally:
        path.unlink()
