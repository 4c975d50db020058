"""A YOLO of four channels gets each kind of file as Ultralytics reads it."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.heads import SIDE, exported, layer
from support.onnx_files import with_metadata
from support.oracles import upright
from support.parity import assert_parity, records
from support.yolo import import_ultralytics

pytestmark = pytest.mark.usefixtures("fixed_seed")

WRITERS = {
    "opencv.png": cv2.imwrite,
    "opencv.tif": cv2.imwrite,
    "deep.png": lambda path, pixels: cv2.imwrite(path, pixels.astype(np.uint16) * 257),
    "pillow.tif": lambda path, pixels: Image.fromarray(pixels).save(path),
    "pages.tif": lambda path, pixels: cv2.imwritemulti(path, cv2.split(pixels)),
}


@pytest.fixture
def model(tmp_path):
    def ending(net, images):
        table = net.cells(images).flatten(2).sigmoid()
        return table * table.new_tensor([SIDE] * 4 + [1] * 3)[:, None]

    cells = layer(7, channels=4, gain=0.5)
    path = exported(tmp_path / "a.onnx", ending, shape=(1, 4, SIDE, SIDE), cells=cells)
    names = {0: "a", 1: "b", 2: "c"}
    return with_metadata(
        path, stride=32, names=names, task="detect", head="Detect", channels=4, imgsz=[SIDE, SIDE]
    )


@pytest.mark.parametrize("name", WRITERS)
def test_parity(name, model, sample_photos, tmp_path):
    files = [str(tmp_path / f"{index}-{name}") for index in range(4)]
    for file, photo in zip(files, sample_photos, strict=False):
        colours = np.asarray(upright(photo).reduce(3))
        WRITERS[name](file, np.dstack([colours, colours[::-1, ::-1, 0]]))
    yolo = import_ultralytics().YOLO(model)
    found = (yolo.predict(file, imgsz=SIDE)[0].boxes for file in files)
    expected = [records({"boxes": b.xyxy, "scores": b.conf, "labels": b.cls.int()}) for b in found]
    assert_parity(detect(model, files, "--strict"), expected, 0.25)
    if name == "pages.tif":
        assert_parity(detect_on_gpu(model, files), expected, 0.25)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_fourth_channel_is_not_made_up(name, model, tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / name)
    result = boxcar("detect", "--model", model, tmp_path / name, status=1)
    assert "does not have the four channels" in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_opaque_alpha_does_not_hide_how_few_bits_are_in_use(name, model, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 80, 4), np.uint8)
    pixels[..., 3] = 255
    deep = pixels.astype(np.uint16) * np.uint16([16, 16, 16, 257])
    cv2.imwrite(tmp_path / "bytes.png", pixels)
    cv2.imwrite(tmp_path / name, deep)
    result = boxcar("detect", "--model", model, tmp_path / name, status=1)
    assert "image_bits=12" in result.stdout + result.stderr
    (expected,) = detect(model, [tmp_path / "bytes.png"])
    assert expected
    assert detect(model, [tmp_path / name], "--set", "image_bits=12") == [expected]
