"""`boxcar quantize best.pt`, for each task, against the checkpoint in float32."""

import json

import numpy as np
import pytest
import torch
from pycocotools import mask as rle
from safetensors import safe_open
from support.command import boxcar, detect
from support.paths import shared
from support.quantize import ANY_DROP, assert_near, quantize, share_in_int8
from support.server import as_dicts, serve
from support.yolo import letterboxed, restored, save_checkpoint, seeded_model
from torchvision.ops import box_iou

SMALL = "--set=fixed_size=[320,320]"


def twins(found, expected):
    """Each confident detection, with the one of its label that overlaps it most."""
    pairs = []
    for ours, theirs in zip(found, expected, strict=True):
        for wanted in (d for d in theirs if d["score"] > 0.4):
            alike = [d for d in ours if d["label_id"] == wanted["label_id"]]
            boxes = torch.tensor([d["box"] for d in alike]).reshape(-1, 4)
            overlaps = box_iou(torch.tensor([wanted["box"]]), boxes)
            if alike and overlaps.max() > 0.5:
                pairs.append((alike[int(overlaps.argmax())], wanted))
    assert len(pairs) >= 20
    return pairs


def in_both(checkpoint, calibration, photos, folder, *settings):
    quantize(checkpoint, calibration, folder, *ANY_DROP, *settings)
    assert share_in_int8(folder, photos[0]) > 0.8
    return detect(folder, photos, "--strict"), detect(checkpoint, photos, *settings)


def test_a_segmenter_keeps_its_masks_in_a_plain_folder(coco_photos, tmp_path):
    checkpoint, photos = restored("yolo26n-seg"), coco_photos[12:48]
    found, expected = in_both(checkpoint, coco_photos[:12], photos, tmp_path, SMALL)
    assert_near(found, expected, 0.9)
    overlaps = [rle.iou([a["mask"]], [b["mask"]], [0])[0, 0] for a, b in twins(found, expected)]
    assert np.quantile(overlaps, 0.2) > 0.9

    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.safetensors", "model.yaml"]
    settings = (tmp_path / "model.yaml").read_text()
    assert settings == "format: 1\nweights: model.safetensors\nfixed_size: [320, 320]\n"
    assert (tmp_path / "model.safetensors").stat().st_size < 0.8 * checkpoint.stat().st_size
    # What no int8 layer takes whole is kept to the bit.
    original = torch.load(checkpoint, weights_only=False)["model"].state_dict()
    with safe_open(tmp_path / "model.safetensors", "pt") as file:
        halves = {n: t for n in file.offset_keys() if (t := file.get_tensor(n)).dtype == torch.half}
    assert halves and all(t.equal(original[n.removeprefix("weights/")]) for n, t in halves.items())

    described = [json.loads(boxcar("inspect", m, "--json").stdout) for m in (tmp_path, checkpoint)]
    for key in ("architecture", "labels", "details"):
        assert described[0][key] == described[1][key]
    with serve(tmp_path) as server:
        served = [as_dicts(server.detect(photo)) for photo in photos[:6]]
    masks = [[d["mask"] for one in each for d in one] for each in (served, found[:6])]
    assert masks[0] and masks[0] == masks[1]


def test_a_pose_model_keeps_its_keypoints(coco_photos, tmp_path):
    found, expected = in_both(
        restored("yolo11n-pose"), coco_photos[:24], coco_photos[24:], tmp_path, SMALL
    )
    errors = []
    for ours, theirs in twins(found, expected):
        points, wanted = np.array(ours["keypoints"]), np.array(theirs["keypoints"])
        size = np.hypot(*np.subtract(theirs["box"][2:], theirs["box"][:2]))
        errors.extend(np.hypot(*(points - wanted)[wanted[:, 2] > 0.5, :2].T) / size)
    assert np.quantile(errors, 0.9) < 0.02


def with_trained_layers(config, donor, photos, **overrides):
    """No trained model of these tasks is at hand, and seeded layers magnify any noise."""
    network = seeded_model(config, photos, **overrides)
    trained = torch.load(restored(donor), weights_only=False)["model"].state_dict()
    own = network.state_dict()
    fitting = {n: t for n, t in trained.items() if n in own and own[n].shape == t.shape}
    network.load_state_dict(fitting, strict=False)
    return network.eval()


@pytest.mark.long
def test_rotated_boxes_keep_their_angles(coco_photos, tmp_path):
    network = with_trained_layers("yolov8n-obb.yaml", "yolov8n-seg", coco_photos[:2])
    # The branch that weighs the first prototype mask gives the angle.
    branch = torch.load(restored("yolov8n-seg"), weights_only=False)["model"].model[-1].cv4
    for last in (level[-1] for level in branch):
        last.weight.data, last.bias.data, last.out_channels = last.weight[:1], last.bias[:1], 1
    network.model[-1].cv4 = branch
    checkpoint = save_checkpoint(network, tmp_path / "best.pt")
    found, expected = in_both(checkpoint, coco_photos[:12], coco_photos[12:48], tmp_path / "small")
    assert_near(found, expected, 0.9)
    angles = np.array([[d["rotated_box"][4] for d in pair] for pair in twins(found, expected)])
    assert np.median(np.abs(angles[:, 0] - angles[:, 1])) < 0.1 * angles[:, 1].std()


@pytest.mark.long
@torch.no_grad()
def test_a_classifier_keeps_its_best_class(coco_photos, tmp_path):
    network = with_trained_layers("yolov8n-cls.yaml", "yolov8n-seg", coco_photos[:2], nc=8)
    # Each class is one of the ways in which the photos' features differ most.
    linear, taken = network.model[-1].linear, []
    with linear.register_forward_pre_hook(lambda _, inputs: taken.extend(inputs)):
        network(letterboxed(coco_photos[:32], 224))
    _, spreads, ways = torch.pca_lowrank(taken[0], 8)
    linear.weight.copy_(10 * (ways / spreads).T)
    linear.bias.copy_(-linear.weight @ taken[0].mean(0))
    checkpoint = save_checkpoint(network, tmp_path / "best.pt", 224)
    found, expected = in_both(checkpoint, coco_photos[:24], coco_photos[24:], tmp_path / "small")
    best = [[detections[0]["label_id"] for detections in each] for each in (found, expected)]
    print(f"the same best class: {np.equal(*best).mean():.3f}")
    assert len(set(best[1])) > 3 and np.equal(*best).mean() > 0.9


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["yolo11n", "yolov8n", "yolo26n", "yolov8n-seg", "yolo26n-seg", "yolov5n"]
)
def test_it_loses_at_most_a_point_on_other_photos(name, coco_photos, tmp_path):
    checkpoint, scored = restored(name), tmp_path / "scored"
    scored.mkdir()
    for photo in coco_photos[36:]:
        (scored / photo.name).symlink_to(photo)
    report = quantize(checkpoint, coco_photos[:36], tmp_path / "small")

    def maps(model):
        flags = ["--annotations", shared("data/coco/instances.json"), "--json"]
        figures = json.loads(boxcar("eval", model, scored, *flags).stdout)
        return 100 * np.array([part["map"] for part in (figures, figures.get("masks")) if part])

    before, after = maps(checkpoint), maps(tmp_path / "small")
    print(f"{name}: mAP {before.round(2)} in float32, {after.round(2)} in int8; {report}")
    assert len(before) == 1 + name.endswith("seg") and before.min() > 20
    assert (before - after).max() <= 1
