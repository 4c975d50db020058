import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.paths import ROOT

from bench.compare import lead
from bench.int8 import OURS, OWN_FLOAT, Int8Result
from bench.race import Timing


def test_the_lead_is_over_the_fastest_peer_and_compares_each_round_with_itself():
    timings = {
        "Boxcar": Timing("", [1, 2, 10]),
        "PyTorch": Timing("", [1, 9, 90]),
        "OpenVINO": Timing("", [3, 4, 30]),
    }
    assert lead(timings) == ("OpenVINO", 3)


def test_the_int8_peer_to_beat_is_the_fastest_that_keeps_its_accuracy():
    seconds = {OURS: 1, OWN_FLOAT: 2, "rough": 3, "careful": 4, "float32": 5}
    timings = {row: Timing("", [time]) for row, time in seconds.items()}
    result = Int8Result("", timings, {OURS: 40, OWN_FLOAT: 40, "rough": 38.9, "careful": 39.1})
    assert result.rival() == "careful"
    result.map["careful"] = 30
    assert result.rival() == "float32"


@pytest.mark.long
def test_any_checkpoint_and_photos_give_a_report_and_a_chart(checkpoint, bccd_photos, tmp_path):
    flags = ["--photos", *bccd_photos[:2], "--rounds", "1", "--measure", "--output", tmp_path]
    subprocess.run(
        [sys.executable, "-m", "bench", checkpoint("mobilenet"), *flags],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "tests"},
        check=True,
    )
    report = (tmp_path / "report.md").read_text()
    assert "| bccd_mobilenet.pth | 100.0% | 100.0% | 100.0% | 100.0% |" in report
    assert "`roi_linear:" in report
    assert "OpenVINO" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
