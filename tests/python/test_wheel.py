"""The client's wheel, in clean environments outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from support.paths import ROOT
from support.server import as_dicts

PROJECT = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
OLDEST = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]

PROGRAM = """
import asyncio, importlib.util, json, sys
import boxcar, numpy

address, photo = sys.argv[1:]
assert boxcar.__file__.startswith(sys.prefix)
assert not importlib.util.find_spec("PIL") and not importlib.util.find_spec("torch")

async def through_asyncio():
    async with boxcar.AsyncClient(address) as client:
        return [await client.detect(photo)] + [found async for found in client.stream([photo])]

with boxcar.Client(address) as client:
    results = [client.detect(photo), *client.stream([photo]), *asyncio.run(through_asyncio())]
    assert client.list_models()[0].name == "cells"
    assert client.detect(numpy.zeros((48, 64, 3), numpy.uint8), threshold=0).width == 64
    try:
        client.detect(b"no image")
    except boxcar.RequestError as error:
        assert error.code.name == "INVALID_ARGUMENT"
    else:
        sys.exit("no error")
assert results[0]._repr_png_() is None
print(json.dumps([found.boxes.tolist() for found in results]))
"""


def run(*command, **options):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    result = subprocess.run(
        command, env=env | {"UV_NATIVE_TLS": "1"}, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def uv(*arguments):
    run(Path(sys.executable).with_name("uv"), *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", ROOT / "python", "--python", sys.executable, "--out-dir", folder)
    (path,) = folder.glob("*.whl")
    assert "boxcar/py.typed" in zipfile.ZipFile(path).namelist()
    return path


@pytest.mark.long
@pytest.mark.parametrize(
    "versions",
    [OLDEST, ["protobuf==4.21.12"], ["protobuf==5.*"], ["protobuf==6.*"], []],
    ids=["oldest", "protobuf4", "protobuf5", "protobuf6", "newest"],
)
def test_the_wheel_works_alone(wheel, versions, cells_server, vga_photos, tmp_path):
    if versions is OLDEST and sys.version_info >= (3, 12):
        pytest.skip("the oldest grpcio and numpy have no wheels for this Python")
    python = tmp_path / "venv/bin/python"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", python, wheel, *versions)
    printed = run(python, "-c", PROGRAM, cells_server.address, vga_photos[0], cwd=tmp_path)
    boxes = [found["box"] for found in as_dicts(cells_server.detect(vga_photos[0]))]
    assert boxes
    assert json.loads(printed) == [boxes] * 4


def test_importing_the_package_imports_no_framework():
    program = "import boxcar, sys; print(*sys.modules)"
    modules = set(run(sys.executable, "-c", program, cwd=ROOT / "python").split())
    assert "boxcar" in modules
    assert not modules & {"torch", "torchvision", "transformers", "PIL", "supervision"}
