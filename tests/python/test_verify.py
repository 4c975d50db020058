"""boxcar.verify, on folders that are right and on folders with one thing wrong."""

import fnmatch
import sys

import boxcar
import numpy as np
import pytest
import torch
import transformers
import yaml
from boxcar._client.details import corners_of
from boxcar._verify import parity
from support import yolo
from support.command import run
from support.onnx_files import export
from support.oracles import as_floats, upright
from support.paths import BOXCAR, ROOT, shared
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


@pytest.mark.parametrize(
    ("task", "detail", "layers", "change"),
    [("seg", "masks", "proto.cv3.bn", 0.02), ("pose", "keypoints", "cv4.*.2", 0.3)],
)
def test_a_yolo_whose_details_differ(detail_models, vga_photos, task, detail, layers, change):
    path, photos = detail_models[task], vga_photos[:6]
    report = boxcar.verify(yolo.import_ultralytics().YOLO(path), path, photos)
    assert report, report
    assert str(report).startswith(f"The same boxes and {detail}: ")

    model = yolo.import_ultralytics().YOLO(path)
    for name, layer in model.model.model[-1].named_modules():
        if fnmatch.fnmatch(name, layers):
            layer.bias.data += change
    report = boxcar.verify(model, path, photos)
    assert report.stage == detail, report
    assert str(report).startswith(f"Other {detail}: ")


def test_a_yolo_with_rotated_boxes_and_one_with_other_settings(detail_models, vga_photos, tmp_path):
    path, photos = detail_models["obb"], vga_photos[:6]
    model = yolo.import_ultralytics().YOLO(path)
    report = boxcar.verify(model, path, photos)
    assert report, report
    assert report.compared == ("rotated_boxes",)
    with pytest.raises(ValueError, match="leave `transforms` out"):
        boxcar.verify(model, path, photos, STEPS)

    (tmp_path / "best.pt").symlink_to(path)
    for setting, stage in {"fixed_size: [256, 256]": "input", "box_nms_thresh: 0": "boxes"}.items():
        (tmp_path / "model.yaml").write_text(f"format: 1\n{setting}\n")
        assert boxcar.verify(model, tmp_path, photos[:2]).stage == stage


def test_a_rotated_box_is_known_by_its_corners():
    def matched(box):
        sides = (np.array([one]) for one in ([50, 50, 40, 20, 0.5], box))
        rows = np.array([[0, 0, 9, 9, 1, 0]])
        found = [parity.Found(rows, {"rotated_boxes": corners_of(side)}) for side in sides]
        return parity.tally(*found, 0.25, ["rotated_boxes"]).matched

    assert matched([50, 50, 20, 40, 0.5 + np.pi / 2]) == 2
    assert matched([50, 50, 40, 20, -0.5]) == 0


@pytest.mark.long
def test_a_yolo_classifier(vga_photos, tmp_path):
    path = yolo.seeded_checkpoint("yolo11n-cls.yaml", tmp_path, imgsz=128, nc=20)
    report = boxcar.verify(yolo.import_ultralytics().YOLO(path), path, vga_photos[:8])
    assert report, report


@pytest.mark.long
def test_the_older_yolov5(coco_photos):
    script = """if True:
        import sys, boxcar
        from support.yolov5_oracle import _import_yolov5
        report = boxcar.verify(_import_yolov5().load(sys.argv[1]), sys.argv[1], sys.argv[2:])
        assert report, report"""
    paths = f"{ROOT / 'python'}:{ROOT / 'tests'}"
    variables = {"PYTHONPATH": paths, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": 1}
    checkpoint = shared("models/yolo/yolov5n.pt")
    run(sys.executable, "-c", script, checkpoint, *coco_photos[:12], env=variables)
