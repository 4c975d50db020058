"""Masks, keypoints and rotated boxes, from small graphs with the endings of YOLO's exports."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from support import heads
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.onnx_files import with_metadata
from support.oracles import upright
from support.parity import assert_parity, encoded
from support.quantize import ANY_DROP, quantize
from support.server import as_dicts, failure, serve
from support.yolo import ultralytics_detections
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("fixed_seed")

SIDE = 160
NAMES = {0: "cat", 1: "dog"}
COLUMNS = {"segment": 12, "pose": 15, "obb": 1}
KEYS = {"segment": "mask", "pose": "keypoints", "obb": "rotated_box"}


def small_yolo(path, task, free=None, side=SIDE, stride=16, least=8, gain=3, **metadata):
    """Its boxes have sides of `least` pixels or more. Some reach out of the image."""
    columns = int(np.prod(metadata.get("kpt_shape", COLUMNS[task])))

    def ending(net, images):
        centre, size, scores, rest = net.cells(images).flatten(2).split([2, 2, 2, columns], dim=1)
        boxes = [centre.sigmoid() * side, size.sigmoid() * side / 2 + least]
        rest = rest * side / 3 + side / 2 if task == "pose" else rest
        table = torch.cat([*boxes, (scores / gain).sigmoid(), rest], dim=1)
        return (table, net.maps(images)) if task == "segment" else table

    layers = {"cells": heads.layer(6 + columns, stride, gain=gain), "maps": heads.layer(columns, 4)}
    heads.exported(path, ending, shape=(1, 3, side, side), free=free, **layers)
    known = {"task": task, "names": NAMES, "stride": 32, "imgsz": [side, side], "batch": 1}
    if task == "pose":
        known["kpt_shape"] = [5, 3]
    return with_metadata(path, **known | {"args": {"dynamic": bool(free)}} | metadata)


@pytest.fixture(scope="module")
def odd_photos(sample_photos, tmp_path_factory):
    """Their borders in a letterbox take each of Ultralytics' ways to enlarge the prototypes."""
    sizes = [(320, 240), (500, 375), (333, 500), (160, 156), (613, 301), (90, 47), (160, 160)]
    folder = tmp_path_factory.mktemp("odd")
    for i, size in enumerate(sizes):
        upright(sample_photos[i]).resize(size).save(folder / f"{i}.png")
    return sorted(folder.iterdir())


@pytest.mark.parametrize("free", [None, [0, 2, 3]], ids=["static", "dynamic"])
@pytest.mark.parametrize("task", KEYS)
def test_parity_with_ultralytics(task, free, odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", task, free)
    expected = ultralytics_detections(path, odd_photos, imgsz=SIDE)
    assert KEYS[task] in expected[0][0]
    found = detect(path, odd_photos, "--strict")
    assert_parity(found, expected, 0.25)
    if task == "pose":
        ours, theirs = (np.array(side[0][0]["keypoints"])[:, 2] for side in (found, expected))
        assert ours == pytest.approx(theirs, abs=0.002)
    if free:
        assert_parity(detect_on_gpu(path, odd_photos[:2]), expected[:2], 0.25)


def test_keypoints_without_scores_score_one(odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "pose", kpt_shape=[4, 2])
    found = detect(path, odd_photos)
    assert_parity(found, ultralytics_detections(path, odd_photos), 0.25)
    assert {point[2] for d in found[0] for point in d["keypoints"]} == {1}


def test_rotated_boxes_are_suppressed_across_classes_by_their_own_overlap(odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "obb")
    flags = ["--set", "box_nms_thresh=none", "--set", "class_agnostic_nms_thresh=0.6"]
    expected = ultralytics_detections(path, odd_photos, agnostic_nms=True, iou=0.6)
    assert_parity(detect(path, odd_photos, *flags), expected, 0.25)


def test_the_older_yolov5s_masks(odd_photos, tmp_path):
    def ending(net, images):
        boxes, scores, weights = heads.rows(net.cells(images)).split([4, 3, 8], dim=2)
        table = torch.cat([boxes.sigmoid() * 100 + 10, (scores + 1).sigmoid(), weights], dim=2)
        return table, net.maps(images) * 3

    layers = {"cells": heads.layer(15, gain=3), "maps": heads.layer(8, 4)}
    path = heads.exported(tmp_path / "a.onnx", ending, shape=(1, 3, SIDE, SIDE), **layers)
    with_metadata(path, stride=32, names=NAMES)
    found, expected = detect(path, odd_photos), []
    for photo, detections in zip(odd_photos, found, strict=True):
        width, height = upright(photo).size
        gain = SIDE / max(width, height)
        inner = heads.resized(photo, (round(width * gain), round(height * gain)))
        spare = [SIDE - side for side in inner.shape[:2]]
        border = [(pixels // 2, pixels - pixels // 2) for pixels in spare] + [(0, 0)]
        table, maps = heads.outputs(path, np.pad(inner, border, constant_values=114) / 255)
        scores = (table[0, :, 4:5] * table[0, :, 5:7]).amax(dim=1)
        cells = SIDE // 4
        margins = [(cells - side * (cells / max(width, height))) / 2 for side in (height, width)]
        rows, columns = (slice(int(margin), int(cells - margin)) for margin in margins)
        y, x = np.mgrid[:height, :width]
        expected.append([])
        for one in detections:
            row = table[0, (scores - one["score"]).abs().argmin()]
            weights = row[7:] * row[4]
            soft = torch.tensordot(weights, maps[0], 1).sigmoid()[None, None, rows, columns]
            mask = functional.interpolate(soft, (height, width), mode="bilinear")[0, 0] > 0.5
            left, top, right, bottom = np.round(one["box"])
            inside = (x >= left) & (x < right) & (y >= top) & (y < bottom)
            expected[-1].append(one | {"mask": encoded(mask.numpy() & inside)})
    assert_parity(found, expected, 0.25)


def test_pycocotools_fills_the_polygons_to_the_mask(odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "segment")
    expected, found = detect(path, odd_photos), detect(path, odd_photos, "--masks", "polygons")
    for photo, detections in zip(odd_photos, found, strict=True):
        for one in detections:
            one["mask"] = rle.merge(rle.frPyObjects(one["polygons"], *upright(photo).size[::-1]))
    assert_parity(found, expected, 0.25)


def test_masks_come_back_through_a_crop_and_a_pad(vga_photos, tmp_path):
    path, photos = small_yolo(tmp_path / "a.onnx", "segment"), vga_photos[:2]
    seen = [tmp_path / f"{i}.png" for i in range(len(photos))]
    for photo, target in zip(photos, seen, strict=True):
        padded = np.pad(heads.pixels(photo), [(30, 30), (30, 30), (0, 0)])
        Image.fromarray(padded[20:520, 150:550]).save(target)
    expected = detect(path, seen)
    for one in chain(*expected):
        one["box"] = np.clip(np.add(one["box"], [120, -10] * 2), 0, [640, 480] * 2).tolist()
        one["mask"] = encoded(np.pad(rle.decode(one["mask"])[10:490], [(0, 0), (120, 120)]))
    expected = [[one for one in image if rle.area(one["mask"])] for image in expected]
    steps = "transforms=[{pad: {padding: 30}}, {center_crop: {size: [500, 400]}}]"
    found = detect(path, photos, "--set", steps)
    for one in chain(*found):  # A box is clipped to the original, and not to the crop.
        one["box"] = np.clip(one["box"], [120, 0] * 2, [520, 480] * 2).tolist()
    assert_parity(found, expected, 0.25)


@pytest.mark.parametrize("task", KEYS)
def test_details_come_back_through_a_stretch(task, vga_photos, tmp_path):
    path, photos = small_yolo(tmp_path / "a.onnx", task), vga_photos[:2]
    seen = [tmp_path / f"{i}.png" for i in range(len(photos))]
    for photo, target in zip(photos, seen, strict=True):
        Image.fromarray(heads.resized(photo, (SIDE, SIDE))).save(target)
    flags = ["--set", "resize=stretch", "--set", "interpolation=opencv-linear"]
    found = chain(*detect(path, photos, *flags))
    small = {one["score"]: one for one in chain(*detect(path, seen))}
    pairs = [(one[KEYS[task]], small[one["score"]]) for one in found if one["score"] in small]
    assert len(pairs) >= 20
    if task == "segment":
        ours = np.array([rle.decode(mask) for mask, _ in pairs])
        masks = (rle.decode(other["mask"]) for _, other in pairs)
        theirs = np.array([cv2.resize(mask, (640, 480)) for mask in masks])
        assert (ours & theirs).sum() > 0.85 * (ours | theirs).sum()
    for ours, other in pairs:
        if task == "pose":
            theirs = np.array(other["keypoints"])
            inside = ((theirs > 0) & (theirs < SIDE))[:, :2].all(axis=1)
            assert np.array(ours)[inside] == pytest.approx(theirs[inside] * [4, 3, 1], abs=0.01)
        if task == "obb":
            x, y, width, height, angle = other["rotated_box"]
            side = [4 * width * np.cos(angle), 3 * width * np.sin(angle)]
            assert ours[:2] == pytest.approx([4 * x, 3 * y], abs=0.01)
            assert ours[2] * np.array([np.cos(ours[4]), np.sin(ours[4])]) == pytest.approx(
                side, abs=0.01
            )
            assert ours[2] * ours[3] == pytest.approx(12 * width * height, rel=1e-4)


def test_a_request_gets_its_own_form_of_masks_whatever_its_neighbours_want(vga_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "segment", free=[0])
    with serve(path) as server, ThreadPoolExecutor(12) as pool:
        ask = lambda photo, masks: as_dicts(server.detect(photo, masks=masks))  # noqa: E731
        photos, forms = vga_photos[:4] * 3, ["rle", "none", "polygons"] * 4
        alone = list(map(ask, photos, forms))
        assert list(pool.map(ask, photos, forms)) == alone
        best = as_dicts(server.detect(photos[0], max_detections=3))
    assert [list(found[0])[4:] for found in alone[:3]] == [["mask"], [], ["polygons"]]
    assert best
    assert best == alone[0][: len(best)]


def test_300_masks_on_12_megapixels_add_at_most_100_mb(vga_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "segment", stride=8, least=60)
    upright(vga_photos[0]).resize((4000, 3000)).save(photo := tmp_path / "large.jpg")
    with serve(path, "--set", "box_nms_thresh=none") as server:
        server.detect(photo, masks="none")
        before = server.peak_memory()
        found = server.http("POST", "/v1/models/a/detect", photo.read_bytes()).json()["detections"]
        added = server.peak_memory() - before
    print(f"{len(found)} masks added {added / 1e6:.0f} MB")
    assert len(found) > 280
    assert np.mean([rle.area(one["mask"]) for one in found]) > 1e6
    assert added < 100e6


def test_masks_are_reserved_at_admission(vga_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "segment")
    upright(vga_photos[0]).resize((4000, 3000)).save(photo := tmp_path / "large.jpg")
    with serve(path, "--max-memory", "90M") as server:
        assert "--max-memory" in failure(server.detect, photo)[1]
        assert server.detect(photo, masks="none").detections
        assert server.detect(photo, max_detections=1).detections


def test_a_folder_that_was_calibrated_for_boxes_alone_gains_its_masks(vga_photos, tmp_path):
    """Such are those of releases that served no masks."""
    path, folder = small_yolo(tmp_path / "a.onnx", "segment"), tmp_path / "int8"
    quantize(path, vga_photos, folder, "--set", "output_details=none", *ANY_DROP)
    bare = detect(folder, vga_photos[:2])
    settings = folder / "model.yaml"
    settings.write_text(settings.read_text().replace("output_details: none", ""))
    assert detect(folder, vga_photos[:2], "--masks", "none") == bare
    assert all(rle.area(one["mask"]) for one in detect(folder, vga_photos[:1])[0])
    assert "mask" not in bare[0][0]


def test_settings_describe_a_file_that_has_no_metadata(odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "pose")
    expected = ultralytics_detections(path, odd_photos)
    with_metadata(path)
    settings = {"format": 1, "output_form": "yolo", "output_details": "keypoints"}
    settings |= {"keypoint_shape": [5, 3], "keypoint_names": list("abcde"), "skeleton": [[0, 4]]}
    (tmp_path / "model.yaml").write_text(json.dumps(settings))
    assert_parity(detect(tmp_path, odd_photos), expected, 0.25)
    details = json.loads(boxcar("inspect", tmp_path, "--json").stdout)["details"]
    assert (details["keypoint_names"], details["skeleton"]) == (list("abcde"), [[0, 4]])


def test_the_metadata_names_keypoints_and_a_setting_leaves_them_out(odd_photos, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", "pose", kpt_names={i: list("vwxyz") for i in NAMES})
    details = json.loads(boxcar("inspect", path, "--json").stdout)["details"]
    assert details["keypoint_names"] == list("vwxyz")
    (whole,) = detect(path, odd_photos[:1])
    (bare,) = detect(path, odd_photos[:1], "--set", "output_details=none")
    assert bare == [{key: one[key] for key in one if key != "keypoints"} for one in whole]


@pytest.mark.parametrize(
    ("task", "setting", "words"),
    [
        ("pose", "keypoint_shape=[17, 3]", "does not end in the 51 columns"),
        ("pose", "keypoint_shape=[5]", "keypoint_shape: expected the count"),
        ("pose", "output_details=masks", "need a second output of prototypes"),
        ("pose", "output_details=[keypoints, masks]", "cannot have these"),
        ("pose", "keypoint_names=[a, b]", "has 5 keypoints, but there are 2 names"),
        ("pose", "skeleton=[[0, 5]]", "skeleton: expected"),
        ("segment", "skeleton=[[0, 1]]", "gives no keypoints"),
        ("obb", "box_format=xyxy", "rotated boxes are centres and sizes"),
    ],
)
def test_a_wrong_setting_is_named(task, setting, words, tmp_path):
    path = small_yolo(tmp_path / "a.onnx", task)
    assert words in boxcar("inspect", path, "--set", setting, status=1).stderr
