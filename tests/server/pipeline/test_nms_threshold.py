"""A request's own NMS threshold."""

import grpc
import pytest
import torch
from support import yolo
from support.command import detect
from support.oracles import as_floats
from support.parity import assert_parity, records
from support.server import as_dicts, failure, pb, serve

SMALL = {"min_size": 320, "max_size": 480, "rpn_post_nms_top_n_test": 100}


def test_each_image_of_a_batch_keeps_its_own(seeded_checkpoint, seeded_rcnn, vga_photos):
    overlaps = [0.0, 0.8, None, 0.2]
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    with serve(seeded_checkpoint, *settings, "--workers=1", "--max-batch-wait=1s") as server:
        calls = [
            [
                server.stub.Detect.future(
                    pb.DetectRequest(image=photo.read_bytes(), nms_threshold=overlap)
                )
                for overlap in overlaps
            ]
            for photo in vga_photos[:4]
        ]
        found = [[as_dicts(call.result()) for call in row] for row in calls]
        assert server.metric("boxcar_batch_size_count") < 16
    for place, overlap in enumerate(overlaps):
        model = seeded_rcnn(**SMALL, box_nms_thresh=0.5 if overlap is None else overlap)
        with torch.no_grad():
            expected = [records(model([as_floats(photo)])[0]) for photo in vga_photos[:4]]
        assert_parity([row[place] for row in found], expected, 0.05)


@pytest.mark.parametrize("task", ["seg", "obb"])
def test_it_is_ultralytics_iou(detail_models, vga_photos, task):
    model, photos = detail_models[task], vga_photos[:4]
    found = detect(model, photos, "--nms-threshold", 0.2)
    assert_parity(found, yolo.ultralytics_detections(model, photos, iou=0.2), 0.25)
    assert found != detect(model, photos)


def test_an_export_and_tiles_take_it(vga_photos, tmp_path):
    photos = vga_photos[:2]
    model = yolo.export_yolo("yolo11n", photos, tmp_path / "a.onnx", imgsz=320)
    for flags in ([], ["--tile", 400]):
        found = detect(model, photos, "--nms-threshold", 0.1, *flags)
        assert found == detect(model, photos, "--set", "box_nms_thresh=0.1", *flags)
        assert found != detect(model, photos, *flags)


def test_a_model_without_nms_refuses_it(cells):
    with serve(yolo.restored("yolo26n"), "--set", "box_nms_thresh=none") as server:
        for overlap, cause in ((0.5, "this model has no NMS"), (float("nan"), "from 0 to 1")):
            code, message = failure(server.detect, cells, nms_threshold=overlap)
            assert code == grpc.StatusCode.INVALID_ARGUMENT
            assert cause in message
