import re

import pytest
from support.command import boxcar
from support.manual import PAGES

pytestmark = pytest.mark.quick

COMMANDS = ["serve", "detect", "inspect", "bench", "eval", "quantize"]


def test_version_and_help_go_to_standard_output():
    assert re.fullmatch(r"boxcar \d+\.\d+\.\d+\n", boxcar("--version").stdout)
    listed = boxcar("--help").stdout
    assert all(f"\n  {command} " in listed for command in COMMANDS)
    bare = boxcar(status=2)
    assert (bare.stdout, bare.stderr) == ("", listed)


@pytest.mark.parametrize(
    ("env", "spins"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": 7}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_threads_spin_only_briefly_unless_told_otherwise(env, spins, monkeypatch):
    for name in "GOMP_SPINCOUNT", "OMP_WAIT_POLICY":
        monkeypatch.delenv(name, raising=False)
    shown = boxcar("--version", env=env | {"OMP_DISPLAY_ENV": "verbose"}).stderr
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown)[-1] == spins


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_has_every_flag(command):
    text = boxcar(command, "--help").stdout
    assert f"Examples:\n  boxcar {command}" in text
    flags = set(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE))
    assert flags >= {"--set", "--strict", "--threads"}
    assert flags >= {"--device", "--precision"} or command == "quantize"
    manual = "\n".join(page.read_text() for page in PAGES)
    assert flags - set(re.findall(r"--[a-z-]+", manual)) == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detcet a.jpg", "did you mean 'detect'"),
        ("detect --model m a.jpg --treshold 0.5", "did you mean '--threshold'"),
        ("detect --model m a.jpg --threshold 50", "--threshold: expected a number from 0 to 1"),
        ("detect --model m a.jpg --format xml", "expected jsonl or coco"),
        ("detect --model m", "IMAGE is required"),
        ("detect a.jpg", "either --model MODEL or --server"),
        ("detect --model m --server s a.jpg", "either --model MODEL or --server"),
        ("detect --model m --name n a.jpg", "needs --server"),
        ("detect --server s --set min_size=1 a.jpg", "boxcar serve"),
        ("inspect m extra", "unexpected argument 'extra'"),
        ("inspect m --threads 0", "--threads: expected a whole number from 1"),
        ("bench m a.jpg --runs 0", "--runs"),
        ("eval m folder", "--annotations is required"),
        ("quantize m folder", "--output is required"),
        ("quantize m folder --output o --max-drop 0", "--max-drop: expected a number from 0.01"),
    ],
)
def test_a_wrong_command_line_is_explained_with_status_2(arguments, message):
    result = boxcar(*arguments.split(), status=2)
    assert message in result.stderr
    assert "--help" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--device=cuda:", "unknown device 'cuda:'"),
        ("--device=cuda:-1", "unknown device 'cuda:-1'"),
        ("--device=tpu", "unknown device 'tpu'"),
        ("--precision=f16", "is for a GPU"),
        ("--precision=int8", "make one with `boxcar quantize"),
        ("--precision=f64", "unknown precision 'f64'"),
        ("--set=min_sise=1", "did you mean 'min_size'"),
        ("--strict", "refuses to assume"),
    ],
)
def test_a_model_that_cannot_load_as_asked_is_explained_with_status_1(small_model, flag, message):
    result = boxcar("inspect", small_model, flag, status=1)
    assert message in result.stderr
    assert result.stdout == ""
