import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support.parity import MASK_PIXELS
from support.paths import ROOT

from bench import report
from bench.compare import Result, lead
from bench.int8 import OURS, OWN_FLOAT, Int8Result
from bench.peers import Setup
from bench.race import Timing
from bench.yolo_exports import padded_shape
from bench.yolo_steps import Letterbox, retina_mask


def test_the_lead_is_over_the_fastest_peer_and_compares_each_round_with_itself():
    timings = {
        "Boxcar": Timing("", [1, 2, 10]),
        "PyTorch": Timing("", [1, 9, 90]),
        "OpenVINO": Timing("", [3, 4, 30]),
    }
    assert lead(timings) == ("OpenVINO", 3)


def test_boxcar_in_bf16_has_a_lead_of_its_own_and_is_no_peer():
    timings = {"Boxcar": Timing("", [4]), "Boxcar bf16": Timing("", [2]), "MNN": Timing("", [6])}
    assert lead(timings) == ("MNN", 1.5)
    assert lead(timings, "Boxcar bf16") == ("MNN", 3)


def test_the_report_has_the_peers_that_ran_and_counts_only_zeros_as_zeros():
    def result(architecture):
        operators = [
            {"kernel": kernel, "ms": 1, "gmac": 4, "gmac_done": 2}
            for kernel in ("gemm:avx512", "gemm_paired:avx512")
        ]
        setup = Setup("", "", "", architecture, "", 1, 1)
        latency = {"ncnn": Timing("", [0.0246]), "Boxcar": Timing("", [0.0123])}
        return Result(architecture, {"operators": operators}, 1, setup, latency)

    text = report.markdown([result("detr"), result("yolo_detect")], "", 1)
    assert "|  | Boxcar | ncnn | Lead over the fastest |" in text
    assert "| yolo_detect | 12.3 | 24.6 | 2.00x |" in text
    zeros = text.partition("skipped as zeros")[2].partition("##")[0]
    assert "| detr | 25% | 25% |" in zeros
    assert "yolo" not in zeros


def test_a_yolo_takes_photos_that_pad_to_one_shape(tmp_path):
    photos = []
    for size in [(640, 427), (1280, 880), (480, 640)]:
        photos.append(tmp_path / f"{size[0]}.png")
        Image.new("L", size).save(photos[-1])
    settings = {"fixed_size": {"value": [640, 640]}, "size_divisible": {"value": 32}}
    assert padded_shape(photos[:2], settings) == (640, 448)
    with pytest.raises(SystemExit, match="480x640 and 640x448"):
        padded_shape(photos, settings)


@pytest.mark.parametrize(
    ("photo", "padded"),
    [((640, 480), (640, 480)), ((640, 427), (640, 448)), ((375, 500), (480, 640))],
)
def test_the_peers_masks_are_those_of_ultralytics(photo, padded):
    import torch
    from support.yolo import import_ultralytics

    import_ultralytics()
    from ultralytics.utils.ops import process_mask_native as native

    logits = np.random.default_rng(0).normal(size=(padded[1] // 4, padded[0] // 4)).astype("f")
    for box in ([0, 0, *photo], [33.2, 48.0, 170.7, 201.5]):
        arrays = (logits[None], [[1]], [box])
        (expected,) = native(*(torch.tensor(a, dtype=torch.float32) for a in arrays), photo[::-1])
        mask = retina_mask(logits, box, Letterbox(photo, padded))
        assert (mask != expected.numpy()).sum() <= MASK_PIXELS
    assert retina_mask(-np.abs(logits), box, Letterbox(photo, padded)) is None


def test_the_int8_peer_to_beat_is_the_fastest_that_keeps_its_accuracy():
    seconds = {OURS: 1, OWN_FLOAT: 2, "rough": 3, "careful": 4, "float32": 5}
    timings = {row: Timing("", [time]) for row, time in seconds.items()}
    result = Int8Result("", timings, {OURS: 40, OWN_FLOAT: 40, "rough": 38.9, "careful": 39.1})
    assert result.rival() == "careful"
    result.map["careful"] = 30
    assert result.rival() == "float32"


def run_bench(*arguments, output):
    """The report of one round. The command fails if a side finds other boxes in float32."""
    subprocess.run(
        [sys.executable, "-m", "bench", *arguments, "--rounds", "1", "--output", output],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "tests"},
        check=True,
    )
    return (output / "report.md").read_text()


@pytest.mark.long
@pytest.mark.parametrize("row", ["yolov8n-seg", "yolo11n-pose"])
def test_every_peer_finds_a_yolos_masks_and_keypoints(row, tmp_path):
    text = run_bench(row, "--measure", output=tmp_path)
    assert "| Boxcar | Ultralytics | ONNX Runtime | OpenVINO | ncnn | MNN | Detections |" in text


@pytest.mark.long
def test_any_checkpoint_and_photos_give_a_report_and_a_chart(checkpoint, bccd_photos, tmp_path):
    flags = ["--photos", *bccd_photos[:2], "--measure"]
    text = run_bench(checkpoint("mobilenet"), *flags, output=tmp_path)
    assert "| bccd_mobilenet.pth | 100.0% | 100.0% | 100.0% | 100.0% |" in text
    assert "`roi_linear:" in text
    assert "OpenVINO" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
