"""Mistakes in naming cameras. The server stops before it opens any."""

import pytest
from support.command import boxcar

URL = "rtsp://viewer:sesame@127.0.0.1:1/stream"
DOOR = f"--camera=door={URL}"
PORTS = {"BOXCAR_GRPC_PORT": 0, "BOXCAR_HTTP_PORT": 0}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"--camera={URL}", "expected NAME=URL"),
        (f"--camera={URL}?channel=1", "expected NAME=URL"),
        (f"--camera=a/b={URL}", "letters, digits"),
        (f"--camera=={URL}", "letters, digits"),
        (f"--camera door {URL}", "expected NAME=URL"),
        (f"{DOOR} {URL}", "expected NAME=URL"),
        (f"door={URL}", "--camera NAME=URL"),
        (f"--camra=door={URL}", "did you mean '--camera'"),
        (f"--camera-file=door={URL}", "with --camera"),
        ("--camera-file=/nowhere", "No such file"),
        ("--camera-file=/dev/null", "is no list of cameras"),
        ("--camera=door=viewer:sesame@127.0.0.1", "starts with rtsp://"),
        ("--camera=door=ftp://viewer:sesame@127.0.0.1", "rtsp, rtsps, http"),
        ("--camera=door=rtsp://viewer:sesame/x@127.0.0.1", "%2F"),
        (f"{DOOR} {DOOR}", "two cameras are named 'door'"),
        (f"{DOOR} --camera-set=door={URL}", "expected KEY=VALUE"),
        (f"{DOOR} --camera-set=gate.fps=1", "no camera is named 'gate'"),
        (f"{DOOR} --camera-set=rate=1", "the keys are model, fps, threshold"),
        (f"{DOOR} --camera-set=door.threshold=2", "threshold: expected"),
        (f"{DOOR} --camera-timeout=0", "above 0"),
        ("--camera-set=fps=1", "needs --camera"),
        ("--track", "needs --camera"),
        ("--tile=large", "--tile: expected"),
    ],
)
def test_a_wrong_flag_is_explained_without_the_password(flags, message):
    result = boxcar("serve", "missing.pt", *flags.split(), status=2)
    assert message in result.stderr
    assert "sesame" not in result.stderr


def test_a_wrong_line_of_a_file_is_named_by_its_number(tmp_path):
    (tmp_path / "cameras").write_text(f"door={URL}\n\n{URL}\n")
    error = boxcar("serve", "missing.pt", "--camera-file", tmp_path / "cameras", status=2).stderr
    assert "line 3: expected NAME=URL" in error
    assert "sesame" not in error


def test_a_missing_ffmpeg_is_named_before_any_model_is_read(tmp_path):
    result = boxcar("serve", "missing.pt", DOOR, status=1, env={"PATH": tmp_path})
    assert "apt install ffmpeg" in result.stderr


@pytest.mark.parametrize(
    ("model", "setting", "message"),
    [
        ("", "fps=1", "--camera-set door.model=MODEL"),
        ("quick", "model=slow", "no model is named 'slow'"),
        ("quick", "labels=red cel", "'red cell'"),
    ],
)
def test_a_camera_needs_a_model_that_takes_its_settings(model, setting, message, served_models):
    flags = [served_models / model, DOOR, f"--camera-set={setting}"]
    error = boxcar("serve", *flags, status=1, env=PORTS, timeout=120).stderr
    assert "camera 'door': " in error
    assert message in error
