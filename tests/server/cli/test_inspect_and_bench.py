import json
import os
import pty
import re
import subprocess

import pytest
from support.command import boxcar, detect
from support.paths import BOXCAR


def test_inspect_shows_the_architecture_each_settings_source_and_the_kernels(small_model):
    # Flags may come before the model, and a value may have spaces, commas and brackets.
    result = boxcar("inspect", "--set", "image_mean=[0.5, 0.5, 0.5]", small_model)
    for line in [
        r"architecture +fasterrcnn_mobilenet_v3_large_fpn",
        r"labels +4: background, RBC, WBC, Platelets",
        r"input +a 640x480 image becomes 341x256, padded to 352x256",
        r"min_size +given +256",
        r"image_mean +given +\[0.5, 0.5, 0.5\]",
        r"returned_layers +found .*",
        r"box_nms_thresh +assumed +0.5",
        r"\S+ +\d+ +.*Conv.*",
    ]:
        assert re.search(f"^{line}$", result.stdout, re.MULTILINE), line
    [assumed] = [line for line in result.stderr.splitlines() if ": assumed " in line]
    assert "box_nms_thresh=0.5" in assumed
    assert "min_size" not in assumed


def test_threads_follow_the_cpuset(small_model):
    core = min(os.sched_getaffinity(0))
    command = ["taskset", "-c", str(core), BOXCAR, "inspect", small_model]
    assert ", threads 1\n" in subprocess.run(command, capture_output=True, text=True).stdout


def test_bench_times_the_work_that_detect_does(small_model, vga_photos):
    photos = vga_photos[:2]
    flags = ["--runs", 3, "--threads", 1, "--json", "--profile"]
    report = json.loads(boxcar("bench", small_model, *photos, *flags).stdout)
    assert (report["images"], report["runs"], report["threads"]) == (2, 3, 1)
    assert report["detections"] == sum(map(len, detect(small_model, photos))) > 0
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"] <= report["max_ms"]
    assert 0 < report["stages_ms"]["decode"] < report["median_ms"]
    assert 0 < sum(operator["ms"] for operator in report["operators"]) < report["max_ms"]

    # The stem: 16 filters of 3x3x3, at stride 2 on 256x352.
    stem = next(operator for operator in report["operators"] if operator["gmac"] > 0)
    assert stem["gmac"] == pytest.approx(16 * 27 * 128 * 176 / 1e9)
    assert stem["gmac_per_second"] == pytest.approx(stem["gmac"] / stem["ms"] * 1000, rel=1e-4)
    assert stem["gmac_done"] == stem["gmac"]
    winograd = next(o for o in report["operators"] if o["kernel"].startswith("winograd"))
    assert winograd["gmac"] / 5.1 < winograd["gmac_done"] < winograd["gmac"] / 2


def test_a_variable_caps_the_instruction_set_and_the_boxes_stay(small_model, vga_photos):
    def bench(cap, **options):
        flags = [vga_photos[0], "--runs", 1, "--json", "--profile"]
        return boxcar("bench", small_model, *flags, env={"BOXCAR_INSTRUCTION_SET": cap}, **options)

    capped, free = (json.loads(bench(cap).stdout) for cap in ("ssse3", ""))
    assert capped["instruction_set"] == "ssse3"
    assert capped["operators"][0]["kernel"].endswith(":ssse3")
    assert capped["detections"] == free["detections"] > 0
    assert "use avx512, avx2 or ssse3" in bench("avx3", status=1).stderr


def test_bench_prints_a_profile_only_when_asked(small_model, vga_photos):
    plain = boxcar("bench", small_model, vga_photos[0], "--runs", 1).stdout
    assert re.search(r"^median +[\d.]+ ms", plain, re.MULTILINE)
    assert "GMAC/s" not in plain
    profiled = boxcar("bench", small_model, vga_photos[0], "--runs", 1, "--profile").stdout
    assert "GMAC/s" in profiled
    assert "backbone.body" in profiled


def test_bench_refuses_to_time_an_image_that_fails(small_model):
    result = boxcar("bench", small_model, small_model / "model.yaml", status=1)
    assert "model.yaml" in result.stderr.splitlines()[-1]
    assert result.stdout == ""


def test_progress_is_a_bar_on_a_terminal_and_never_touches_the_results(small_model, vga_photos):
    command = [BOXCAR, "bench", small_model, vga_photos[0], "--runs", "1000000"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        try:
            shown = b""
            while not re.search(rb"\r\x1b\[Ktiming \[[#-]+\] \d+ of 1000001, .* left", shown):
                shown += os.read(ours, 4096)
                assert len(shown) < 10_000, shown
        finally:
            process.kill()
            os.close(ours)
        assert process.stdout.read() == b""
