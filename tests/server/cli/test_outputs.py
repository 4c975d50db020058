"""What the commands write: whole files, inside the budget, and never over someone else's."""

import json
import os
import resource
import shutil
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node as node
from PIL import Image
from support.command import boxcar, detect
from support.onnx_files import graph, port, save
from support.paths import BOXCAR


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_draw_keeps_a_file_that_has_the_pictures_name(small_model, vga_photos, tmp_path):
    Image.open(vga_photos[0]).save(tmp_path / "IMG_1.tif")
    shutil.copy(vga_photos[1], tmp_path / "IMG_1.jpg")
    (tmp_path / "IMG_1-2.jpg").symlink_to("nowhere")
    before = contents(tmp_path)
    for _ in range(2):
        detect(small_model, ["IMG_1.tif"], "--draw", ".", cwd=tmp_path)
        after = contents(tmp_path)
        assert after.pop("IMG_1-3.jpg").endswith(b"\xff\xd9")
        assert after == before


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_draw_replaces_its_own_picture_until_someone_changes_it(
    name, small_model, vga_photos, tmp_path
):
    Image.open(vga_photos[0]).save(tmp_path / name)
    out = tmp_path / "out"
    detect(small_model, ["."], "--draw", "out", cwd=tmp_path)
    first = contents(out)
    again = boxcar(
        "detect", "--model", small_model, ".", "--draw=out", "--threshold=1", cwd=tmp_path
    )
    assert json.loads(again.stdout)["source"] == f"./{name}"
    assert f"an earlier run drew them: './out/{name}'" in again.stderr
    assert list(contents(out)) == [name]
    assert contents(out) != first
    Image.open(out / name).verify()
    assert len(detect(small_model, [out / name])) == 1

    edited = bytearray(contents(out)[name])
    edited[len(edited) // 2] ^= 1
    (out / name).write_bytes(edited)
    detect(small_model, [name], "--draw", "out", cwd=tmp_path)
    assert contents(out) == {name: edited, name.replace("a.", "a-2."): first[name]}


def test_thousands_of_sources_of_one_name_are_numbered_in_linear_time(small_model, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "frame.jpg")
    missing = [f"{n}/frame.jpg" for n in range(30_000)]
    command = ["detect", "--model", small_model, "--draw=out", *missing, "frame.jpg"]
    boxcar(*command, cwd=tmp_path, status=1, timeout=120)
    assert os.listdir(tmp_path / "out") == ["frame-30001.jpg"]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_picture_that_finds_no_room_is_an_error_and_leaves_the_old_one(
    name, small_model, vga_photos, tmp_path
):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    for source in [name, "b.jpg"]:
        Image.open(vga_photos[0]).save(tmp_path / source)
    command = ["detect", "--model", small_model, "--draw=out", name]
    boxcar(*command, cwd=tmp_path)
    before = contents(tmp_path / "out")
    result = boxcar(*command, "b.jpg", cwd=tmp_path, status=1, preexec_fn=limit)
    assert result.stdout.count("File too large") == 2
    assert contents(tmp_path / "out") == before


def test_drawing_stays_inside_the_memory_budget(small_model, tmp_path):
    def peak_mebibytes(*arguments):
        """Not getrusage's, which starts at this process's own."""
        last = tmp_path / "last"
        os.mkfifo(last)
        command = [BOXCAR, "detect", "--model", small_model, "--threads=4", *arguments, last]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            with last.open("wb"):  # It keeps the program waiting.
                lines = [process.stdout.readline() for a in arguments if a in (small, large)]
                with open(f"/proc/{process.pid}/status") as status:
                    peak = next(int(line.split()[1]) for line in status if "VmHWM" in line)
            process.communicate()
        last.unlink()
        assert all("detections" in line for line in lines)
        return peak / 1024

    small, large = tmp_path / "small.jpg", tmp_path / "large.jpg"
    Image.new("RGB", (50, 40)).save(small)
    Image.new("RGB", (5000, 4000)).save(large)
    flags = ["--max-memory=128MiB", "--draw", tmp_path / "out"]
    assert peak_mebibytes(*flags, *[large] * 8) < peak_mebibytes(*flags, small) + 128


def test_run_replaces_only_its_own_tensors_and_can_read_them(tmp_path):
    nodes = [node("Add", ["x", "x"], ["twice"]), node("Neg", ["x"], ["minus"])]
    outputs = [port("twice", None), port("minus", None)]
    model = save(tmp_path / "model.onnx", graph(nodes, [port("x", [3])], outputs))
    np.save(tmp_path / "x.npy", np.ones(3, np.float32))
    command = ["run", model, "--output", tmp_path, "--input"]
    boxcar(*command, f"x={tmp_path}/x.npy")
    boxcar(*command, f"x={tmp_path}/twice.npy")
    assert np.load(tmp_path / "twice.npy").tolist() == [4] * 3

    np.save(tmp_path / "minus.npy", np.arange(50))
    before = contents(tmp_path)
    assert "will not overwrite" in boxcar(*command, f"x={tmp_path}/x.npy", status=1).stderr
    assert contents(tmp_path) == before


def test_stages_keeps_a_users_own_input(small_model, vga_photos, tmp_path):
    np.save(tmp_path / "input.npy", np.arange(50))
    before = contents(tmp_path)
    result = boxcar("stages", small_model, vga_photos[0], "--output", tmp_path, status=1)
    assert "will not overwrite" in result.stderr
    assert contents(tmp_path) == before
