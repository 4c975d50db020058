"""Ultralytics' exports, against its own code around ONNX Runtime."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.command import boxcar, detect, operators_run
from support.gpu import detect_on_gpu
from support.oracles import as_floats, upright
from support.parity import assert_parity, records
from support.seeded import seed_weights
from support.server import as_dicts, serve
from support.yolo import export_yolo, import_ultralytics, ultralytics_detections
from torchvision.transforms.v2 import functional

LONG = pytest.mark.long


@pytest.fixture(scope="module")
def yolo11(mixed_photos, tmp_path_factory):
    return export_yolo("yolo11n", mixed_photos, tmp_path_factory.mktemp("yolo") / "best.onnx")


@pytest.mark.quick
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
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("name", "nms"), [("yolo11n", None), ("yolo26n", False), ("yolov8n", True)]
)
@pytest.mark.parametrize(
    ("task", "key"), [("seg", "mask"), ("pose", "keypoints"), ("obb", "rotated_box")]
)
def test_parity_of_details(task, key, name, nms, dynamic, mixed_photos, tmp_path):
    options = {"nms": nms, "dynamic": dynamic, "imgsz": 416}
    path = export_yolo(f"{name}-{task}", mixed_photos, tmp_path / "best.onnx", **options)
    expected = ultralytics_detections(path, mixed_photos, imgsz=416)
    assert all(key in one for image in expected for one in image)
    assert_parity(detect(path, mixed_photos, "--strict"), expected, 0.25)


@LONG
def test_an_export_with_its_nms_inside(mixed_photos, tmp_path):
    path = export_yolo("yolov8n", mixed_photos, tmp_path / "best.onnx", nms=True, imgsz=480)
    assert_parity(detect(path, mixed_photos), ultralytics_detections(path, mixed_photos), 0.25)
    lower = export_yolo(
        "yolov8n", mixed_photos, tmp_path / "low.onnx", nms=True, imgsz=480, conf=0.1
    )
    expected = ultralytics_detections(lower, mixed_photos, conf=0.1)
    assert_parity(detect(path, mixed_photos, "--threshold", 0.1), expected, 0.1)


@LONG
def test_its_rt_detr_from_a_config_of_any_name(sample_photos, tmp_path):
    ultralytics, photos = import_ultralytics(), sample_photos[:3]
    stock = Path(ultralytics.__file__).parent / "cfg/models/v8/yolov8-rtdetr.yaml"
    model = ultralytics.RTDETR(shutil.copy(stock, tmp_path / "mine.yaml"))
    images = [np.ascontiguousarray(np.asarray(upright(photo))[..., ::-1]) for photo in photos]
    example = functional.resize(as_floats(photos[0]), [160, 160])[None]
    # Each layer samples where the last put its boxes, so large moves would amplify rounding.
    small_moves = {"sampling_offsets": 0.3, "layers.2": 0.1}
    seed_weights(model.model, lambda net: net(example), small_moves, spare_layers=True, shift=1)
    model.model.pt_path = str(tmp_path / "mine.pt")
    path = model.export(format="onnx", imgsz=160, simplify=False)
    # Its class for RT-DETR opens no export, so its predictor is named.
    predictor = ultralytics.models.rtdetr.RTDETRPredictor
    found = ultralytics.YOLO(path)
    results = (found.predict(x, imgsz=160, predictor=predictor)[0].boxes for x in images)
    expected = [
        records({"boxes": b.xyxy, "scores": b.conf, "labels": b.cls.int()}) for b in results
    ]
    assert_parity(detect(path, photos, "--strict"), expected, 0.25)
    operators = operators_run(path, photos[0])
    assert (operators["DeformableAttention"], operators["GridSample"]) == (6, 0)


def test_without_its_metadata_the_usual_steps_are_assumed(yolo11, mixed_photos, tmp_path):
    model = onnx.load(yolo11)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "bare.onnx")
    error = boxcar("inspect", tmp_path, "--strict", status=1).stderr
    assert all(key in error for key in ["resize", "image_mean"])
    found, expected = detect(tmp_path, mixed_photos), detect(yolo11, mixed_photos)
    assert [[d["box"] for d in image] for image in found] == [
        [d["box"] for d in i] for i in expected
    ]


@pytest.mark.parametrize("options", [{"batch": 3}, {"dynamic": True}], ids=["fixed", "free"])
def test_concurrent_clients_get_their_own_boxes(options, sample_photos, tmp_path):
    photos = sample_photos[:7]
    path = export_yolo("yolov8n", photos[:3], tmp_path / "best.onnx", imgsz=320, **options)
    with serve(path) as server, ThreadPoolExecutor(14) as pool:
        thresholds = [0.1, 0.5] * len(photos)
        ask = lambda photo, threshold: as_dicts(server.detect(photo, threshold=threshold))  # noqa: E731
        alone = list(map(ask, photos * 2, thresholds))
        assert list(pool.map(ask, photos * 2, thresholds)) == alone
    assert sum(map(len, alone)) > 20
    assert len({json.dumps(found) for found in alone}) > len(photos)
