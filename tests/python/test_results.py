"""Drawing results, and handing them to other libraries."""

import io
import os
import subprocess
import sys

import boxcar
import cv2
import numpy as np
import pytest
import supervision
import torch
from PIL import Image
from support.images import saved
from support.oracles import as_floats, upright
from support.paths import ROOT


@pytest.fixture(scope="module")
def client(cells_server):
    with boxcar.Client(cells_server.address) as connected:
        yield connected


def assert_drawn(picture, original, found):
    """The box's lower edge is painted, and most of the photo is as it was."""
    changed = (np.asarray(picture) != np.asarray(original)).any(axis=2)
    x1, _, x2, y2 = found.boxes[0].astype(int)
    assert changed[y2 - 1, x1 + 2 : x2 - 2].all()
    assert changed.mean() < 0.05


def test_a_result_draws_on_what_was_sent(client, vga_photos):
    photo = vga_photos[0]
    original = upright(photo)
    for image, bgr in [(photo, False), (photo.read_bytes(), False), (cv2.imread(photo), True)]:
        found = client.detect(image, bgr=bgr, max_detections=1)
        assert_drawn(found.draw(), original, found)
        assert_drawn(Image.open(io.BytesIO(found._repr_png_())), original, found)


def test_a_rotated_photo_is_drawn_upright(client, vga_photos):
    original = upright(vga_photos[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(original.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    found = client.detect(file, max_detections=1)
    assert_drawn(found.draw(), original, found)


def test_a_notebook_gets_a_small_picture(client, vga_photos):
    found = client.detect(upright(vga_photos[0]).resize((2048, 1536)))
    assert found.draw().size == (2048, 1536)
    assert Image.open(io.BytesIO(found._repr_png_())).size == (1024, 768)


def test_a_stream_keeps_no_pixels_unless_asked(client, vga_photos):
    original = upright(vga_photos[0])
    (found,) = client.stream([original], max_detections=1)
    assert found._repr_png_() is None
    assert repr(found) == f"<Detections in 640x480: 1 {found.labels[0]}>"
    with pytest.raises(ValueError, match="keep_image"):
        found.draw()
    with pytest.raises(ValueError, match=r"640x480.*320x240"):
        found.draw(original.reduce(2))
    assert_drawn(found.draw(original), original, found)
    (kept,) = client.stream([original], max_detections=1, keep_image=True)
    assert_drawn(kept.draw(), original, kept)


@pytest.mark.parametrize("threshold", [0.3, 1])
def test_conversions(client, seeded_rcnn, vga_photos, threshold):
    found = client.detect(vga_photos[0], threshold=threshold)
    model = seeded_rcnn(min_size=320, rpn_post_nms_top_n_test=40, box_score_thresh=threshold)
    with torch.no_grad():
        (output,) = model([as_floats(vga_photos[0])])
    assert bool(len(found)) == (threshold < 1)
    torch.testing.assert_close(found.to_torchvision(), output, atol=0.01, rtol=0)

    converted = found.to_supervision()
    np.testing.assert_allclose(converted.xyxy, output["boxes"], atol=0.01)
    np.testing.assert_allclose(converted.confidence, output["scores"], atol=0.002)
    assert converted.class_id.tolist() == output["labels"].tolist()
    assert converted["class_name"].tolist() == found.labels
    blank = np.zeros((480, 640, 3), np.uint8)
    assert supervision.LabelAnnotator().annotate(blank, converted).any() == (threshold < 1)


def test_the_video_example(client, cells_server, vga_photos, tmp_path):
    def frames_of(path):
        capture = cv2.VideoCapture(str(path))
        return [capture.read()[1] for _ in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))]

    source, output = tmp_path / "in.avi", tmp_path / "out.avi"
    writer = cv2.VideoWriter(str(source), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for photo in vga_photos[:3]:
        writer.write(cv2.imread(photo))
    writer.release()
    example = [sys.executable, ROOT / "python/examples/video.py"]
    subprocess.run(
        [*example, source, "--server", cells_server.address, "--output", output],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        check=True,
        timeout=120,
    )
    assert len(frames_of(output)) == 3
    for plain, written in zip(frames_of(source), frames_of(output), strict=True):
        drawn = np.asarray(client.detect(plain, bgr=True).draw())[..., ::-1].astype(int)
        assert np.abs(written - drawn).mean() < np.abs(written - plain.astype(int)).mean()
