"""A file that cannot be served gets a quick error with its path, the cause and the cure."""

import gzip
import io
import pickle
import threading
import time
import zipfile

import pytest
import safetensors.torch
import torch
from support.command import boxcar
from support.loading import assert_same_weights, load, refusal
from torch import nn

WEIGHTS = {f"layer{i}.weight": torch.full((100, 100), float(i)) for i in range(8)}


def saved(value, **options):
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


def zipped(name, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


FORMATS = {
    "zip": saved,
    "legacy": lambda value: saved(value, _use_new_zipfile_serialization=False),
    "safetensors": safetensors.torch.save,
}


@pytest.fixture
def error_for(tmp_path):
    def refuse(data):
        path = tmp_path / "model.pth"
        path.write_bytes(data)
        started = time.monotonic()
        error = refusal(path)
        assert time.monotonic() - started < 5
        assert error.startswith(f"'{path}': ")
        return error

    return refuse


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("length", [100, 150_000, -1])
def test_a_file_that_is_cut_off(form, length, error_for):
    error = error_for(FORMATS[form](WEIGHTS)[:length])
    assert "cut off" in error
    assert error.endswith("copy or download it again")


def test_one_changed_bit_in_a_zip(error_for):
    data = bytearray(saved(WEIGHTS))
    data[len(data) // 3] ^= 1
    assert "fails its checksum); copy or download it again" in error_for(data)


OTHER_FILES = {
    "empty": (lambda: b"", "the file is empty; save"),
    "zeros": (lambda: bytes(5000), "not a weights file"),
    "lfs": (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "html": (lambda: b"\n<!DOCTYPE html><html>", "failed download"),
    "text": (lambda: b"Entry not found", "it starts with 'Entry not found'"),
    "gzip": (lambda: gzip.compress(saved(WEIGHTS)), "a gzip file; unpack it"),
    "zip": (lambda: zipped("best.pth", saved(WEIGHTS)), "(it holds 'best.pth'); unpack it"),
    "pickle": (lambda: pickle.dumps(WEIGHTS), "plain Python pickle"),
    "script": (lambda: zipped("model/constants.pkl", b""), "TorchScript archive, but Boxcar"),
    "script's route": (lambda: zipped("model/constants.pkl", b""), "ONNX export instead"),
    "no weights": (lambda: saved({"epoch": 3}), "no model weights; save them"),
    "uncalled": (lambda: saved(nn.Linear(2, 2).state_dict), "torch.save(model.state_dict(), PATH)"),
    "meta": (lambda: saved(nn.Linear(2, 2, device="meta").state_dict()), "meta device"),
    "sparse": (lambda: saved({"a": torch.eye(2).to_sparse()}), "save dense"),
    "float8": (lambda: saved({"a": torch.ones(2).to(torch.float8_e4m3fn)}), "in float32"),
    "int8": (lambda: saved({"a.weight": torch.ones(2).char()}), "before quantizing"),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_a_file_of_another_kind_is_called_what_it_is(kind, error_for):
    make, words = OTHER_FILES[kind]
    assert words in error_for(make())


def test_the_command_ends_with_the_error(tmp_path):
    (tmp_path / "model.pth").write_bytes(saved(WEIGHTS)[:5000])
    result = boxcar("inspect", tmp_path / "model.pth", status=1)
    assert "model.pth': the file is cut off" in result.stderr.splitlines()[-1]
    assert result.stdout == ""


# Written in place, a file keeps its size, so only a checksum is sure to show that it is unfinished.
@pytest.mark.parametrize(("form", "mode"), [*((form, "wb") for form in FORMATS), ("zip", "r+b")])
def test_a_file_that_is_being_overwritten_gives_one_version_whole(form, mode, tmp_path):
    newer = {name: tensor + 100 for name, tensor in WEIGHTS.items()}
    data = FORMATS[form](newer)
    path = tmp_path / "model.pth"
    path.write_bytes(FORMATS[form](WEIGHTS))

    def write_the_rest():
        for at in range(100_000, len(data), 2000):
            file.write(data[at : at + 2000])
            time.sleep(0.005)

    with path.open(mode, buffering=0) as file:
        file.write(data[:100_000])
        writer = threading.Thread(target=write_the_rest)
        writer.start()
        try:
            loaded = load(path)
        finally:
            writer.join()
    assert_same_weights(loaded, newer)
