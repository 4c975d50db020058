"""Each exporter's files need no settings. Most here are small networks with its ending."""

import json

import cv2
import numpy as np
import pytest
import torch
from onnx.helper import make_node as node
from support import heads
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.heads import SIDE, corners, exported, layer, listed, outputs, pixels, rows, suppressed
from support.onnx_files import export, graph, port, save, with_metadata
from support.oracles import upright
from support.parity import assert_parity
from support.paths import shared
from torch import nn
from torchvision.transforms.v2 import functional

SQUARE = (SIDE, SIDE)
NAMES = {0: "a", 1: "b", 2: "c"}

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("fixed_seed")]


def test_ultraface(coco_photos):
    path, expected = shared("models/onnx/ultraface-RFB-320.onnx"), []
    photos = coco_photos[:60]
    for photo in photos:
        scores, boxes = outputs(path, (heads.resized(photo, (320, 240)) - 127.0) / 128)
        scores[..., 0] = 0
        boxes *= torch.tensor(upright(photo).size * 2)
        expected.append(suppressed(boxes[0], scores[0], 0.7, 0.3))
    assert_parity(detect(path, photos), expected, 0.7)


def test_yolox(coco_photos):
    path, expected = shared("models/onnx/yolox_nano.onnx"), []
    photos = coco_photos[:12]
    places, strides = heads.cells((416, 416), [8, 16, 32])
    for photo in photos:
        size = upright(photo).size
        scale = min(416 / side for side in size)
        width, height = (int(side * scale) for side in size)
        frame = np.full((416, 416, 3), 114)
        frame[:height, :width] = heads.resized(photo, (width, height))[..., ::-1]
        table = outputs(path, frame)[0][0]
        boxes = corners(torch.cat([table[:, :2] + places, table[:, 2:4].exp()], 1) * strides)
        expected.append(suppressed(boxes / scale, table[:, 4:5] * table[:, 5:], 0.3, 0.45, size))
    assert_parity(detect(path, photos), expected, 0.3)


def test_a_yolox_that_decodes_its_own_boxes(photos, tmp_path):
    places, strides = heads.cells(SQUARE, [16])

    def ending(net, images):
        maps = [net.box(images), net.objectness(images).sigmoid(), net.scores(images).sigmoid()]
        table = rows(torch.cat(maps, dim=1))
        boxes = [(table[..., :2] + places) * strides, table[..., 2:4].exp() * strides]
        return torch.cat([*boxes, table[..., 4:]], dim=2)

    counts = {"box": 4, "objectness": 1, "scores": 3}
    layers = {name: layer(count, gain=1 / 255) for name, count in counts.items()}
    path = exported(tmp_path / "a.onnx", ending, **layers)
    expected = []
    for photo in photos:
        table = outputs(path, pixels(photo)[..., ::-1])[0][0]
        scores = table[:, 4:5] * table[:, 5:]
        expected.append(suppressed(corners(table[:, :4]), scores, 0.3, 0.45, SQUARE))
    assert_parity(detect(path, photos), expected, 0.3)


def yolo_table(maps):
    table = maps.flatten(2).sigmoid()
    return torch.cat([table[:, :4] * SIDE, table[:, 4:]], dim=1)


def yolo_detections(path, photos, iou, output=0, channels=3):
    tables = (outputs(path, pixels(p)[..., :channels] / 255)[output][0].T for p in photos)
    return [suppressed(corners(t[:, :4]), t[:, 4:], 0.25, iou, SQUARE) for t in tables]


def test_yolov9_answers_with_its_second_head(photos, tmp_path):
    both = lambda net, x: (yolo_table(net.aid(x)), yolo_table(net.main(x)))  # noqa: E731
    path = exported(tmp_path / "a.onnx", both, aid=layer(7), main=layer(7))
    with_metadata(path, stride=32, names=NAMES)
    assert_parity(detect(path, photos, "--strict"), yolo_detections(path, photos, 0.45, 1), 0.25)


def ultralytics(path, names, channels=3, **metadata):
    cells = layer(4 + len(names), channels=channels, gain=0.5)
    shape = (1, channels, SIDE, SIDE)
    exported(path, lambda net, x: yolo_table(net.cells(x)), shape=shape, cells=cells)
    return with_metadata(path, stride=32, names=names, task="detect", head="Detect", **metadata)


def test_a_yolo_with_more_classes_than_boxes(photos, tmp_path):
    path = ultralytics(tmp_path / "a.onnx", {i: f"thing {i}" for i in range(601)})
    assert_parity(detect(path, photos), yolo_detections(path, photos, 0.7), 0.25)


def test_a_description_is_no_evidence(photos, tmp_path):
    path = ultralytics(tmp_path / "a.onnx", NAMES, description="trained on rtdetr-trial/data.yaml")
    assert_parity(detect(path, photos), yolo_detections(path, photos, 0.7), 0.25)


def test_class_names_are_a_python_literal(tmp_path):
    names = ["6' 2\" pipe", "in\\out", "\ufeffcat", "it's", "猫\xa0\U000e0001", "007", "a, b: {c}"]
    for written in (dict(enumerate(names)), names):
        report = boxcar("inspect", ultralytics(tmp_path / "a.onnx", written), "--json").stdout
        assert json.loads(report)["labels"] == names


def test_a_yolo_of_one_channel(sample_photos, tmp_path):
    photos = heads.small_photos(sample_photos[:4], tmp_path, mode="L")
    path = ultralytics(tmp_path / "a.onnx", NAMES, channels=1)
    expected = yolo_detections(path, photos, 0.7, channels=1)
    assert_parity(detect(path, photos), expected, 0.25)
    assert_parity(detect_on_gpu(path, photos), expected, 0.25)


@pytest.mark.parametrize("labelled", [False, True], ids=["older", "newer"])
def test_ultralytics_rt_detr_is_known_by_its_head(labelled, sample_photos, tmp_path):
    def ending(net, images):
        boxes, scores = rows(net.cells(images)).sigmoid().split([4, 2], dim=2)
        best, labels = scores.max(dim=2, keepdim=True)
        return torch.cat([boxes, best, labels.float()] if labelled else [boxes, scores], dim=2)

    # With two classes, both have six columns.
    path = exported(tmp_path / "a.onnx", ending, cells=layer(6))
    metadata = {"task": "detect", "head": "RTDETRDecoder", "description": "Ultralytics mine model"}
    with_metadata(path, stride=32, names={0: "a", 1: "b"}, **metadata)
    photos, expected = sample_photos[:3], []
    for photo in photos:
        table = outputs(path, heads.resized(photo, SQUARE) / 255)[0][0]
        boxes = corners(table[:, :4]) * torch.tensor(upright(photo).size * 2)
        expected.append(listed(boxes, *table[:, 4:].T if labelled else table[:, 4:].max(1), 0.25))
    assert_parity(detect(path, photos, "--strict"), expected, 0.25)


def test_a_yolov5_classifier(sample_photos, tmp_path):
    ending = lambda net, x: net.whole(x).flatten(1)  # noqa: E731
    path = exported(tmp_path / "a.onnx", ending, whole=layer(3, SIDE, gain=0.2))
    with_metadata(path, stride=32, names=NAMES)
    for photo, found in zip(sample_photos, detect(path, sample_photos[:4]), strict=False):
        image = pixels(photo)
        side = min(image.shape[:2])
        top, left = ((length - side) // 2 for length in image.shape[:2])
        square = cv2.resize(image[top : top + side, left : left + side], SQUARE) / 255
        (logits,) = outputs(path, (square - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
        scores = [d["score"] for d in sorted(found, key=lambda d: d["label_id"])]
        assert scores == pytest.approx(logits[0].softmax(0).tolist(), abs=1e-4)


def test_an_anchored_head_without_metadata(photos, tmp_path):
    def ending(net, images):
        maps = net.cells(images).view(1, 2, 8, 6, 6).permute(0, 1, 3, 4, 2).sigmoid()
        xy, wh, scores = maps.split([2, 2, 4], dim=4)
        table = torch.cat([xy * SIDE, (wh * 2) ** 2 * 20, scores], dim=4).view(1, -1, 8)
        return torch.cat([table[:, :, :]], dim=1)

    path, expected = exported(tmp_path / "a.onnx", ending, cells=layer(16)), []
    for photo in photos:
        table = outputs(path, pixels(photo) / 255)[0][0]
        scores = table[:, 4:5] * table[:, 5:]
        expected.append(suppressed(corners(table[:, :4]), scores, 0.25, 0.45, SQUARE))
    assert_parity(detect(path, photos), expected, 0.25)


@pytest.mark.parametrize("batch", [1, 2])
def test_yolov7_with_its_nms(batch, photos, tmp_path):
    def with_threshold(threshold, batch):
        def ending(net, images):
            table = rows(net.cells(images)).sigmoid()
            to_corners = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
            boxes = table[..., :4] * SIDE @ torch.tensor(to_corners)
            scores, labels = table[..., 4:].max(dim=2, keepdim=True)
            kept = heads.OnnxNms.apply(boxes, scores.transpose(1, 2), threshold)
            image, row = kept[:, 0], kept[:, 2]
            picked = [part[image, row, :].float() for part in (boxes, labels, scores)]
            return torch.cat([image.unsqueeze(1).float(), *picked], dim=1)

        path = tmp_path / f"{threshold}.onnx"
        return exported(path, ending, shape=(batch, 3, SIDE, SIDE), opset=12, cells=cells)

    cells = layer(7)
    lower = with_threshold(0.3, 1)
    tables = [outputs(lower, pixels(photo) / 255)[0] for photo in photos]
    expected = [listed(t[:, 1:5].clamp(0, SIDE), t[:, 6], t[:, 5]) for t in tables]
    assert_parity(detect(with_threshold(0.8, batch), photos, "--threshold", 0.3), expected, 0.3)


def test_the_authors_rt_detr(sample_photos, tmp_path):
    def ending(net, images, sizes):
        boxes, scores, labels = heads.boxes_scores_labels(net.cells(images))
        return labels, boxes * sizes.repeat(1, 2).unsqueeze(1), scores

    example = {"images": torch.rand(1, 3, SIDE, SIDE), "orig_target_sizes": torch.tensor([SQUARE])}
    network, names = heads.Network(ending, cells=layer(7)), ["labels", "boxes", "scores"]
    path = export(network, example, tmp_path / "a.onnx", output_names=names)
    photos, expected = sample_photos[:3], []
    for image in map(upright, photos):
        tensor = functional.pil_to_tensor(image)
        small = functional.resize(tensor, SQUARE).permute(1, 2, 0) / 255
        labels, boxes, scores = outputs(path, small, orig_target_sizes=np.int64([image.size]))
        expected.append(listed(boxes[0], scores[0], labels[0], 0.5))
    assert_parity(detect(path, photos), expected, 0.5)


def test_tensorflows_detection_api(photos, tmp_path):
    names = [f"detection_{name}:0" for name in ("scores", "classes", "boxes")]
    nodes = [
        node("Cast", ["image_tensor:0"], ["floats"], to=1),
        node("ReduceMax", ["floats", "sides"], ["most"], keepdims=0),
        node("Mul", ["most", "shares"], [names[0]]),
        node("Identity", ["ids"], [names[1]]),
        node("Identity", ["corners"], [names[2]]),
        node("Identity", ["count"], ["num_detections:0"]),
    ]
    constants = {
        "sides": [1, 2],
        "shares": np.float32([1 / 256, 0, 0]),
        "ids": np.float32([[18, 1, 1]]),
        "corners": np.float32([[[0.125, 0.25, 0.5, 0.75], [0] * 4, [0] * 4]]),
        "count": np.float32([1]),
    }
    image = port("image_tensor:0", ["n", "h", "w", 3], np.uint8)
    ports = [port(name, None) for name in [*names, "num_detections:0"]]
    path = save(tmp_path / "a.onnx", graph(nodes, [image], ports, **constants))
    ((found,),) = detect(path, photos[:1])
    assert (found["label_id"], found["box"]) == (18, pytest.approx([24, 12, 72, 48]))
    assert found["score"] == pytest.approx(pixels(photos[0])[..., 0].max() / 256, abs=1e-4)


NORMALIZE = {"type": "Normalize", "mean": [124, 116, 104], "std": [58, 57, 56], "to_rgb": True}


def mmdeploy(folder, *steps, free=None):
    def ending(net, images):
        boxes, scores, labels = heads.boxes_scores_labels(net.cells(images))
        return torch.cat([boxes * 40, scores.unsqueeze(2)], dim=2), labels

    tasks = [
        {"transforms": [{"type": "LoadImageFromFile"}, *steps]},
        {"params": {"score_thr": 0.4}},
    ]
    if steps:
        (folder / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": tasks}}))
    cells = layer(7, gain=0.2)
    return exported(folder / "end2end.onnx", ending, ["dets", "labels"], free=free, cells=cells)


@pytest.mark.parametrize("bordered", [False, True])
def test_mmdeploys_folder(bordered, sample_photos, tmp_path):
    longest = SIDE if bordered else 130
    steps = [{"type": "Resize", "keep_ratio": True, "size": [longest, SIDE]}]
    steps += [{"type": "Pad", "size": SQUARE, "pad_val": {"img": [114] * 3}}] * bordered
    steps += [NORMALIZE | {"to_rgb": not bordered}, {"type": "Pad", "size_divisor": 32}]
    path = mmdeploy(tmp_path, *steps, free=None if bordered else [2, 3])
    photos, expected = sample_photos[:4], []
    for photo in photos:
        size = np.array(upright(photo).size)
        small = np.int64(size * min(longest / size.max(), SIDE / size.min()) + 0.5)
        image = heads.resized(photo, small.tolist())
        if bordered:
            margins = [(0, SIDE - side) for side in image.shape[:2]]
            image = np.pad(image[..., ::-1], [*margins, (0, 0)], constant_values=114)
        image = (image - NORMALIZE["mean"]) / NORMALIZE["std"]
        dets, labels = outputs(
            path, np.pad(image, [(0, -n % 32) for n in image.shape[:2]] + [(0, 0)])
        )
        boxes = dets[0, :, :4] * torch.tensor(np.tile(size / small, 2))
        expected.append(listed(boxes, dets[0, :, 4], labels[0], 0.4))
    assert_parity(detect(tmp_path, photos), expected, 0.4)


def test_mmdeploy_is_asked_only_for_what_is_not_known(tmp_path):
    error = boxcar("inspect", mmdeploy(tmp_path), status=1).stderr
    assert "set image_mean, image_std in model.yaml" in error
    error = boxcar("inspect", mmdeploy(tmp_path, {"type": "CenterCrop"}), status=1).stderr
    assert "'CenterCrop': Boxcar cannot follow this step" in error


def test_rf_detr_is_not_taken_for_mmdeploy(photos, tmp_path):
    def ending(net, images):
        maps = net.cells(images)
        places = maps[:, :2].permute(0, 2, 3, 1).tanh()
        table = rows(nn.functional.grid_sample(maps, places, align_corners=False))
        return table[..., :4].sigmoid(), table[..., 4:] - 1

    path = exported(tmp_path / "a.onnx", ending, ["dets", "labels"], cells=layer(8, gain=0.3))
    expected = []
    for photo in photos:
        image = (pixels(photo) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        boxes, logits = outputs(path, image)
        scores, index = logits.sigmoid().flatten().topk(36)
        expected.append(listed(corners(boxes[0, index // 4]) * SIDE, scores, index % 4, 0.5))
    assert_parity(detect(path, photos), expected, 0.5)
