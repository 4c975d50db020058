import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.paths import ROOT

from bench.compare import Timing, lead


def test_the_lead_is_over_the_fastest_peer_and_compares_each_round_with_itself():
    timings = {
        "Boxcar": Timing("", [1, 2, 10]),
        "PyTorch": Timing("", [1, 9, 90]),
        "OpenVINO": Timing("", [3, 4, 30]),
    }
    assert lead(timings) == ("OpenVINO", 3)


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
