"""Ultralytics' exports, against its own code around ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.parity import assert_parity
from support.server import as_dicts, serve
from support.yolo import export_yolo, ultralytics_detections

LONG = pytest.mark.long


@pytest.fixture(scope="module")
def yolo11(mixed_photos, tmp_path_factory):
    return export_yolo("yolo11n", mixed_photos, tmp_path_factory.mktemp("yolo") / "best.onnx")


def test_the_default_export_needs_no_settings(yolo11, mixed_photos):
    found = detect(yolo11, mixed_photos, "--strict")
    assert_parity(found, ultralytics_detections(yolo11, mixed_photos), 0.25)
    assert all(d["label"] == f"thing {d['label_id']}" for image in found for d in image)
    lower = detect(yolo11, mixed_photos, "--threshold", 0.1, "--set", "box_nms_thresh=0.3")
    assert_parity(lower, ultralytics_detections(yolo11, mixed_photos, conf=0.1, iou=0.3), 0.1)


@pytest.mark.parametrize(
    ("name", "options", "form"),
    [
        ("yolov5n", {"imgsz": (384, 512), "simplify": False, "opset": 12}, "yolo"),
        ("yolov8n", {"dynamic": True, "imgsz": 480}, "yolo"),
        ("yolo26n", {"nms": False, "imgsz": 480}, "yolo_end2end"),
        pytest.param("yolov10n", {"nms": False, "dynamic": True}, "yolo_end2end", marks=LONG),
        pytest.param("yolo11n", {"dynamic": True, "simplify": False}, "yolo", marks=LONG),
        pytest.param("yolo11n-seg", {"imgsz": 480}, "yolo", marks=LONG),
        pytest.param("yolo11n-pose", {"imgsz": 480}, "yolo", marks=LONG),
        pytest.param("yolo26n", {}, "yolo", marks=LONG),
    ],
)
def test_parity(name, options, form, mixed_photos, long_run, tmp_path):
    path = export_yolo(name, mixed_photos, tmp_path / "best.onnx", **options)
    expected = ultralytics_detections(path, mixed_photos, imgsz=options.get("imgsz", 640))
    assert_parity(detect(path, mixed_photos, "--strict"), expected, 0.25)
    assert json.loads(boxcar("inspect", path, "--json").stdout)["architecture"] == f"onnx:{form}"
    if long_run or name == "yolo26n":
        assert_parity(detect_on_gpu(path, mixed_photos), expected, 0.25)


@LONG
def test_an_export_with_its_nms_inside(mixed_photos, tmp_path):
    path = export_yolo("yolov8n", mixed_photos, tmp_path / "best.onnx", nms=True, imgsz=480)
    assert_parity(detect(path, mixed_photos), ultralytics_detections(path, mixed_photos), 0.25)
    lower = export_yolo(
        "yolov8n", mixed_photos, tmp_path / "low.onnx", nms=True, imgsz=480, conf=0.1
    )
    expected = ultralytics_detections(lower, mixed_photos, conf=0.1)
    assert_parity(detect(path, mixed_photos, "--threshold", 0.1), expected, 0.1)


def test_without_its_metadata_the_usual_steps_are_assumed(yolo11, mixed_photos, tmp_path):
    model = onnx.load(yolo11)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "bare.onnx")
    error = boxcar("inspect", tmp_path, "--strict", status=1).stderr
    assert all(key in error for key in ["output_form", "resize", "image_mean", "labels"])
    found, expected = detect(tmp_path, mixed_photos), detect(yolo11, mixed_photos)
    assert [[d["box"] for d in image] for image in found] == [
        [d["box"] for d in i] for i in expected
    ]


@pytest.mark.parametrize("options", [{"batch": 3}, {"dynamic": True}], ids=["fixed", "free"])
def test_concurrent_clients_get_their_own_boxes(options, coco_photos, tmp_path):
    photos = coco_photos[:7]
    path = export_yolo("yolov8n", photos[:3], tmp_path / "best.onnx", imgsz=320, **options)
    with serve(path) as server, ThreadPoolExecutor(14) as pool:
        thresholds = [0.1, 0.5] * len(photos)
        ask = lambda photo, threshold: as_dicts(server.detect(photo, threshold=threshold))  # noqa: E731
        alone = list(map(ask, photos * 2, thresholds))
        assert list(pool.map(ask, photos * 2, thresholds)) == alone
    assert sum(map(len, alone)) > 20
    assert len({json.dumps(found) for found in alone}) > len(photos)
