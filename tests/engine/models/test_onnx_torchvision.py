"""torchvision's exports, which resize, normalise and threshold in the graph."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.command import boxcar, detect
from support.gpu import ON_GPU, detect_on_gpu, emulated
from support.onnx_files import export, session
from support.oracles import as_floats, upright
from support.parity import assert_parity, encoded, records
from support.seeded import seed_weights
from support.server import as_dicts, serve
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.keypoint_rcnn import KeypointRCNNHeads, KeypointRCNNPredictor
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision.transforms.v2 import functional

QUICK = {"min_size": 400, "rpn_post_nms_top_n_test": 100}
FREE = {"image": [1, 2]}


class OneImage(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        found = self.model([image])[0]
        return found["boxes"], found["scores"], found["labels"]


def exported(model, photo, path, free=FREE, **options):
    names = ["boxes", "scores", "labels"]
    example = {"image": as_floats(photo)}
    return export(OneImage(model), example, path, free, output_names=names, **options)


def onnx_runtime_detections(path, photos):
    runtime = session(path)
    names = [output.name for output in runtime.get_outputs()]
    outputs = (runtime.run(None, {"image": as_floats(photo).numpy()}) for photo in photos)
    return [records(dict(zip(names, arrays, strict=True))) for arrays in outputs]


def in_three_shapes(photos, folder):
    upright(photos[1]).resize((701, 433)).save(folder / "wide.png")
    upright(photos[2]).rotate(90, expand=True).save(folder / "tall.png")
    return [photos[0], folder / "wide.png", folder / "tall.png"]


@pytest.fixture(scope="module")
def cells(vga_photos, tmp_path_factory):
    return in_three_shapes(vga_photos, tmp_path_factory.mktemp("cells"))


@pytest.fixture(scope="module")
def mobilenet(seeded_rcnn, cells, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "cells.onnx"
    return exported(seeded_rcnn(**QUICK), cells[0], path, opset_version=11)


def test_a_faster_rcnn_needs_no_settings(mobilenet, cells, tmp_path):
    upright(cells[0]).point(lambda _: 0).save(tmp_path / "blank.png")
    photos = [*cells, tmp_path / "blank.png"]
    found = detect(mobilenet, photos, "--strict")
    assert_parity(found, onnx_runtime_detections(mobilenet, photos), 0.05)
    report = json.loads(boxcar("inspect", mobilenet, "--json").stdout)
    assert report["labels"] == ["0", "1", "2", "3"]
    assert report["settings"]["box_score_thresh"] == {"source": "found", "value": 0.05}


def test_a_faster_rcnn_on_the_gpu(seeded_rcnn, cells, tmp_path):
    small = {"min_size": 160, "rpn_post_nms_top_n_test": 20}
    path = exported(seeded_rcnn(**small), cells[0], tmp_path / "a.onnx")
    upright(cells[0]).point(lambda _: 0).save(tmp_path / "blank.png")
    photos = [*cells, tmp_path / "blank.png"]
    assert_parity(detect_on_gpu(path, photos), onnx_runtime_detections(path, photos), 0.05)
    report = boxcar("inspect", path, *ON_GPU, env=emulated()).stdout
    on_host = report.partition("On the host in each run:")[2]
    assert "(NonZero)" in on_host
    assert not [op for op in ("Conv", "RoiAlign", "NonMax", "TopK") if op + ")" in on_host]


@pytest.mark.parametrize("threshold", [0.01, 0.1])
def test_a_request_replaces_the_threshold_in_the_graph(
    mobilenet, seeded_rcnn, cells, threshold, tmp_path
):
    model = seeded_rcnn(**QUICK, box_score_thresh=threshold)
    expected = onnx_runtime_detections(exported(model, cells[0], tmp_path / "a.onnx"), cells)
    assert_parity(detect(mobilenet, cells, "--threshold", threshold), expected, threshold)


@pytest.mark.long
def test_the_trained_resnet_50(trained, bccd_photos, tmp_path):
    photos = in_three_shapes(bccd_photos, tmp_path) + bccd_photos[3:8]
    path = exported(trained("resnet50"), photos[0], tmp_path / "a.onnx", opset_version=17)
    assert_parity(detect(path, photos), onnx_runtime_detections(path, photos), 0.05)


def test_a_baked_size_gives_boxes_in_the_originals_pixels(seeded_rcnn, cells, tmp_path):
    path = exported(seeded_rcnn(**QUICK), cells[0], tmp_path / "a.onnx", free={})
    runtime, expected = session(path), []
    for image in map(upright, cells):
        stretched = functional.resize(functional.pil_to_tensor(image), [480, 640]) / 255
        boxes, scores, labels = runtime.run(None, {"image": stretched.numpy()})
        boxes *= [image.width / 640, image.height / 480] * 2
        expected.append(records({"boxes": boxes, "scores": scores, "labels": labels}))
    assert_parity(detect(path, cells), expected, 0.05)


def with_details(model, masks, keypoints):
    """Gives a Faster R-CNN narrow heads for those, and weights that spread their results out."""
    torch.manual_seed(0)
    heads, pool = model.roi_heads, MultiScaleRoIAlign(["0", "1"], 14, 2)
    if masks:
        heads.mask_roi_pool, heads.mask_head = pool, MaskRCNNHeads(256, [16], 1)
        heads.mask_predictor = MaskRCNNPredictor(16, 16, 4)
    if keypoints:
        heads.keypoint_roi_pool, heads.keypoint_head = pool, KeypointRCNNHeads(256, [16])
        heads.keypoint_predictor = KeypointRCNNPredictor(16, keypoints)
    return model


@pytest.mark.parametrize(
    ("masks", "keypoints"),
    [
        (True, 5),
        pytest.param(True, 0, marks=pytest.mark.long),
        pytest.param(False, 17, marks=pytest.mark.long),
    ],
)
def test_masks_and_keypoints(masks, keypoints, seeded_rcnn, cells, tmp_path):
    model = with_details(seeded_rcnn(**QUICK, box_detections_per_img=10), masks, keypoints)
    path = export(model, {"image": [as_floats(cells[0])]}, tmp_path / "a.onnx", FREE)
    upright(cells[0]).point(lambda _: 0).save(tmp_path / "blank.png")
    runtime, expected = session(path), []
    for photo in cells:
        boxes, labels, scores, *details = runtime.run(None, {"image": as_floats(photo).numpy()})
        expected.append(records({"boxes": boxes, "scores": scores, "labels": labels}))
        for i, one in enumerate(expected[-1]):
            if masks:
                one["mask"] = encoded(details[0][i, 0] > 0.5)
            if keypoints:
                one["keypoints"] = details[-2][i]
    *found, in_blank = detect(path, [*cells, tmp_path / "blank.png"], "--strict")
    assert_parity(found, expected, 0.05)
    assert in_blank == []
    if keypoints:
        ours = [point[2] for point in found[-1][0]["keypoints"]]
        assert ours == pytest.approx(details[-1][0], abs=0.01)


def with_pyramid(kind):
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        returned_layers=[2, 3, 4],
        extra_blocks=LastLevelP6P7(256, 256),
    )
    return kind(backbone, 5, min_size=200, max_size=320, score_thresh=0.6, detections_per_img=50)


def ssd(builder):
    return builder(weights=None, weights_backbone=None, num_classes=5, score_thresh=0.6)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda: with_pyramid(detection.RetinaNet), id="retinanet"),
        pytest.param(lambda: with_pyramid(detection.FCOS), id="fcos", marks=pytest.mark.long),
        pytest.param(lambda: ssd(detection.ssdlite320_mobilenet_v3_large), id="ssdlite"),
        pytest.param(lambda: ssd(detection.ssd300_vgg16), id="ssd", marks=pytest.mark.long),
    ],
)
def test_a_one_stage_detector(build, mixed_photos, long_run, tmp_path):
    batch = [as_floats(photo) for photo in mixed_photos]
    model = seed_weights(build(), lambda model: model(batch))
    path = exported(model, mixed_photos[0], tmp_path / "a.onnx")
    found = detect(path, mixed_photos, "--strict")
    expected = onnx_runtime_detections(path, mixed_photos)
    assert_parity(found, expected, 0.6)
    if long_run:
        assert_parity(detect_on_gpu(path, mixed_photos), expected, 0.6)


def test_a_list_of_two_images_serves_concurrent_clients(seeded_rcnn, vga_photos, tmp_path):
    photos = vga_photos[:5]
    model = seeded_rcnn(**QUICK)
    with torch.no_grad(), pytest.warns(Warning):
        torch.onnx.export(
            model, ([as_floats(p) for p in photos[:2]],), tmp_path / "a.onnx", dynamo=False
        )
    runtime, expected = session(tmp_path / "a.onnx"), []
    for photo in photos:
        outputs = runtime.run(
            None, {i.name: as_floats(photo).numpy() for i in runtime.get_inputs()}
        )
        expected.append(records(dict(zip(["boxes", "labels", "scores"], outputs[:3], strict=True))))
    with serve(tmp_path / "a.onnx") as server, ThreadPoolExecutor(5) as pool:
        assert_parity(
            [as_dicts(reply) for reply in pool.map(server.detect, photos)], expected, 0.05
        )


def test_a_stem_of_one_channel(seeded_rcnn, cells, tmp_path):
    model = copy.deepcopy(seeded_rcnn(**QUICK))
    stem = model.backbone.body["0"][0]
    stem.weight = nn.Parameter(stem.weight.sum(dim=1, keepdim=True))
    model.transform.image_mean, model.transform.image_std = [0.45], [0.225]
    photos = [tmp_path / f"{i}.png" for i in range(len(cells))]
    for photo, source in zip(photos, cells, strict=True):
        upright(source).convert("L").save(photo)
    greys = [as_floats(photo)[:1] for photo in photos]
    names = ["boxes", "scores", "labels"]
    path = export(
        OneImage(model), {"image": greys[0]}, tmp_path / "a.onnx", FREE, output_names=names
    )
    runtime = session(path)
    arrays = (runtime.run(None, {"image": grey.numpy()}) for grey in greys)
    expected = [records(dict(zip(names, found, strict=True))) for found in arrays]
    assert_parity(detect(path, photos, "--strict"), expected, 0.05)
