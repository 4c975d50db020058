"""boxcar.verify, on folders that are right and on folders with one thing wrong."""

import boxcar
import numpy as np
import pytest
import torch
import transformers
import yaml
from support.onnx_files import export
from support.oracles import as_floats, upright
from support.paths import BOXCAR
from torchvision.transforms import v2

STEPS = v2.Compose(
    [
        v2.ToImage(),
        v2.Pad([7, 20, 0, 3]),
        v2.Resize((380, 500)),
        v2.CenterCrop((361, 511)),
        v2.ToDtype(torch.float32, scale=True),
    ]
)


@pytest.fixture(autouse=True)
def executable(monkeypatch):
    monkeypatch.setenv("BOXCAR_EXECUTABLE", str(BOXCAR))


@pytest.fixture(scope="module")
def model(seeded_rcnn):
    return seeded_rcnn(min_size=400, rpn_post_nms_top_n_test=60)


@pytest.fixture(scope="module")
def photos(vga_photos):
    return vga_photos[:3]


def change(folder, **settings):
    path = folder / "model.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


def test_a_saved_model_passes_on_every_kind_of_image(model, photos, tmp_path):
    boxcar.save(model, tmp_path, STEPS, box_score_thresh=0.5, class_agnostic_nms_thresh=0.1)
    images = [photos[0], photos[1].read_bytes(), upright(photos[2]), as_floats(photos[0])]
    for transforms in (None, STEPS):
        report = boxcar.verify(model.train(), tmp_path, images, transforms)
        assert report, report
        assert report.detections >= 20
        assert str(report).startswith("The same boxes")
        assert model.backbone.training
    model.eval()


@pytest.mark.parametrize(
    ("settings", "stage"),
    [
        ({"min_size": 416}, "input"),
        ({"image_mean": 0.4}, "input"),
        ({"batch_norm_eps": 0.01}, "features"),
        ({"aspect_ratios": [0.4, 1, 2]}, "proposals"),
        ({"sampling_ratio": 1}, "boxes"),
    ],
)
def test_it_names_the_first_stage_that_differs(model, photos, settings, stage, tmp_path):
    change(boxcar.save(model, tmp_path), **settings)
    report = boxcar.verify(model, tmp_path, photos)
    assert not report
    assert report.stage == stage, report
    assert stage in str(report)


def test_transforms_that_the_folder_lacks_show_in_the_input(model, photos, tmp_path):
    steps = [v2.GaussianBlur(5, 2)]
    assert boxcar.verify(model, boxcar.save(model, tmp_path), photos, steps).stage == "input"
    boxcar.save(model, tmp_path, channel_order="bgr")
    assert boxcar.verify(model, tmp_path, photos, []).stage == "input"
    assert boxcar.verify(model, tmp_path, photos).stage is None


def test_too_few_boxes_prove_nothing(model, tmp_path):
    report = boxcar.verify(model, boxcar.save(model, tmp_path), np.zeros((48, 64, 3), np.uint8))
    assert not report
    assert report.stage is None
    assert "more or busier images" in str(report)


def test_a_folder_of_photos_and_an_onnx_export(model, photos, tmp_path):
    (tmp_path / "photos").mkdir()
    for photo in photos:
        (tmp_path / "photos" / photo.name).symlink_to(photo)
    (tmp_path / "photos/notes.txt").touch()
    path = export(model, {"images": as_floats(photos[0])[None]}, tmp_path / "a.onnx")
    assert boxcar.verify(model, path, tmp_path / "photos")


def test_a_detr(sample_photos, tmp_path):
    detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 250, "longest_edge": 400})
    boxcar.save(detr, tmp_path, processor, box_score_thresh=0.1)
    photos = sample_photos[:5]
    assert boxcar.verify(detr, tmp_path, photos)
    change(tmp_path, encoder_attention_heads=4)
    assert boxcar.verify(detr, tmp_path, photos, processor).stage == "boxes"
    change(tmp_path, interpolation="bicubic")
    assert boxcar.verify(detr, tmp_path, photos, processor).stage == "input"


def test_what_goes_wrong_is_an_exception(model, photos, tmp_path):
    with pytest.raises(FileNotFoundError, match="PATH"):
        boxcar.verify(model, tmp_path, photos, executable=tmp_path / "boxcar")
    with pytest.raises(RuntimeError, match=str(tmp_path)):
        boxcar.verify(model, tmp_path, photos)
    with pytest.raises(RuntimeError, match="cut off"):
        boxcar.verify(model, boxcar.save(model, tmp_path), [photos[0].read_bytes()[:9000]])
