"""The quantized folder's format. `format_1/` was written by the release that brought it.

Never write that folder again: a new format gets a folder of its own.
"""

import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from support.command import boxcar, detect
from support.detectron2_models import write_pictures
from support.paths import ROOT
from support.quantize import assert_near, share_in_int8

pytestmark = pytest.mark.quick

KEPT = ROOT / "tests/engine/quantize/format_1"


@pytest.mark.parametrize("name", ["native", "onnx"])
def test_a_folder_of_format_1_finds_what_it_found(name, tmp_path):
    pictures = write_pictures(tmp_path)
    expected = json.loads((KEPT / "boxes.json").read_text())[name]
    found = detect(KEPT / name, pictures, "--strict")
    assert_near(found, expected, 0.95)
    assert {d["label"] for f in found for d in f} <= {"red", "green", "blue"}
    assert share_in_int8(KEPT / name, pictures[0]) > 0.5


def test_pixels_that_it_was_not_calibrated_on_get_a_warning():
    for name in ("native", "onnx"):
        assert (
            "calibrated" not in boxcar("inspect", KEPT / name, "--set=box_score_thresh=0.7").stderr
        )
        assert "may be clipped" in boxcar("inspect", KEPT / name, "--set=rescale_factor=1").stderr


def test_a_folder_that_kept_a_spare_weight_still_opens(tmp_path):
    folder = shutil.copytree(KEPT / "native", tmp_path / "model")
    with safe_open(KEPT / "native/model.safetensors", "np") as file:
        tensors, metadata = (
            {name: file.get_tensor(name) for name in file.offset_keys()},
            file.metadata(),
        )
    bias = next(name for name in tensors if name.endswith("input_projection.bias"))
    tensors[bias.replace("input_projection", "spare")] = tensors[bias]
    save_file(tensors, folder / "model.safetensors", metadata)
    pictures = write_pictures(tmp_path)
    assert detect(folder, pictures) == detect(KEPT / "native", pictures)


def test_a_folder_that_does_not_record_its_form_still_opens(tmp_path):
    folder = shutil.copytree(KEPT / "onnx", tmp_path / "model")
    settings = (folder / "model.yaml").read_text()
    assert "output_form: yolo\n" in settings
    (folder / "model.yaml").write_text(settings.replace("output_form: yolo\n", ""))
    pictures = write_pictures(tmp_path)
    assert detect(folder, pictures) == detect(KEPT / "onnx", pictures)


def test_its_stages_can_be_written(tmp_path):
    boxcar("stages", KEPT / "native", write_pictures(tmp_path)[0], "--output", tmp_path)
    assert np.load(tmp_path / "features.0.npy").std() > 0


@pytest.mark.parametrize(
    ("prefix", "change", "message"),
    [
        ("boxcar_quantized", lambda _: "2", "upgrade Boxcar"),
        ("input_scales/", lambda scales: -scales, "are not sound"),
        ("input_zeros/", lambda zeros: zeros[1:], "are not sound"),
        ("bias/", lambda bias: bias[1:], "does not fit its weights"),
        ("rows/", lambda rows: rows * np.inf, "is not finite"),
        ("columns/", lambda columns: np.ones(columns.size + 1, np.float32), "do not fit"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(prefix, change, message, tmp_path):
    folder = shutil.copytree(KEPT / "onnx", tmp_path / "model")
    with safe_open(KEPT / "onnx/model.safetensors", "np") as file:
        parts = [{name: file.get_tensor(name) for name in file.offset_keys()}, file.metadata()]
    tensors, metadata = (
        {name: change(value) if name.startswith(prefix) else value for name, value in part.items()}
        for part in parts
    )
    save_file(tensors, folder / "model.safetensors", metadata)
    assert message in boxcar("inspect", folder, status=1).stderr
