"""Ultralytics' checkpoints, against its own predict()."""

import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
import yaml
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.oracles import upright
from support.parity import SCORE_TOLERANCE, assert_parity
from support.server import as_dicts, serve
from support.yolo import (
    import_ultralytics,
    restored,
    save_checkpoint,
    seeded_checkpoint,
    seeded_model,
    ultralytics_detections,
    ultralytics_results,
)

LONG = pytest.mark.long


def long(*cases):
    return [pytest.param(case, marks=LONG) for case in cases]


@pytest.fixture(scope="module")
def photos(sample_photos):
    return sample_photos[:6]


def assert_as_ultralytics(path, photos, *flags, **options):
    expected = ultralytics_detections(path, photos, **options)
    found = detect(path, photos, "--strict", *flags)
    assert_parity(found, expected, options.get("conf", 0.25))
    return found, expected


@pytest.mark.parametrize(
    "name",
    [
        *["yolov8n-railway", "yolo11n-pose", "yolo26n-seg"],
        *long("yolov8n", "yolo11n", "yolo26n", "yolov8n-seg"),
    ],
)
def test_trained_models(name, coco_photos, long_run):
    photos = coco_photos if long_run else coco_photos[:20]
    threshold = 0.25 if long_run and "railway" not in name else 0.01
    path = restored(name)
    found, _ = assert_as_ultralytics(path, photos, "--threshold", threshold, conf=threshold)
    names = import_ultralytics().YOLO(path).names
    assert all(d["label"] == names[d["label_id"]] for image in found for d in image)


@pytest.mark.parametrize(
    "config",
    [
        pytest.param("yolo11n", marks=pytest.mark.quick),
        *["yolov6n", "yolov9t", "yolov10n", "yolo12n-seg", "yolov8n-obb", "yolo26n-pose"],
        *long("yolov3-tiny", "yolov3-spp", "yolov5n", "yolov5n-p6", "yolov8n", "yolov8n-p2"),
        *long("yolov8n-p6", "yolov8n-ghost", "yolov8n-seg", "yolov8n-pose", "yolov8n-pose-p6"),
        *long("yolov8x", "yolov9s", "yolov9m", "yolov9c", "yolov9c-seg", "yolov9e", "yolov10s"),
        *long("yolov10m", "yolov10x", "yolo11s", "yolo11m", "yolo11x", "yolo11n-seg"),
        *long("yolo11n-pose", "yolo11n-obb", "yolo12n", "yolo12l", "yolo12n-pose", "yolo12n-obb"),
        *long("yolo26n", "yolo26l", "yolo26n-p2", "yolo26n-p6", "yolo26n-seg", "yolo26n-obb"),
    ],
)
def test_seeded_models(config, photos, tmp_path):
    # Ultralytics would take a file called yolov5n.pt for the name of one to download.
    path = save_checkpoint(seeded_model(f"{config}.yaml", photos), tmp_path / "best.pt")
    assert_as_ultralytics(path, photos)


@pytest.mark.parametrize(
    "config", ["yolo12n-seg", *long("yolo11n-pose", "yolo26n-obb", "yolov9t", "yolov6n")]
)
def test_on_the_emulated_gpu(config, photos, tmp_path):
    path = seeded_checkpoint(f"{config}.yaml", tmp_path, photos, imgsz=192)
    assert_parity(detect_on_gpu(path, photos), ultralytics_detections(path, photos), 0.25)


@pytest.mark.parametrize(
    "config",
    ["yolo11n-cls", *long("yolov8n-cls", "yolo12n-cls", "yolo26n-cls", "yolov8n-cls-resnet50")],
)
def test_classifiers(config, photos, tmp_path):
    from torchvision import transforms

    import_ultralytics()
    from ultralytics.data import augment

    network = seeded_model(f"{config}.yaml", photos, 128, nc=20)
    kinds_of_steps = [
        None,
        augment.classify_transforms(128, (0.4, 0.5, 0.6), (0.9, 1.1, 1.2), "BICUBIC"),
        transforms.Compose([augment.CenterCrop(128), augment.ToTensor()]),
    ]
    for network.transforms in kinds_of_steps:
        path = save_checkpoint(network, tmp_path / "best.pt", 128)
        found = detect(path, photos, "--strict")
        for image, result in zip(found, ultralytics_results(path, photos), strict=True):
            scores = [d["score"] for d in image]
            assert scores == pytest.approx(result.probs.top5conf.tolist(), abs=SCORE_TOLERANCE)
            own = [result.probs.data[d["label_id"]].item() for d in image]
            assert scores == pytest.approx(own, abs=SCORE_TOLERANCE)
        assert len({image[0]["label"] for image in found}) > 1


@pytest.mark.parametrize(
    "activation",
    [
        "LeakyReLU(0.1)",
        *long("Hardswish()", "Mish()", "ReLU6()", "GELU()", "ELU(0.5)", "PReLU()", "Tanh()"),
    ],
)
def test_another_activation(activation, photos, tmp_path):
    path = seeded_checkpoint("yolov8n.yaml", tmp_path, photos, activation=f"torch.nn.{activation}")
    assert_as_ultralytics(path, photos)


def custom_config(folder, layers, head=("Detect", ["nc"]), **entries):
    """A chain of layers, and a head on the last."""
    backbone = [[-1, 1, kind, arguments] for kind, arguments in layers]
    config = {"nc": 3, "backbone": backbone, "head": [[[-1], 1, *head]]} | entries
    (folder / "mine.yaml").write_text(yaml.safe_dump(config))
    return folder / "mine.yaml"


STEM = [("Conv", [16, 3, 2]), ("Conv", [24, 3, 2]), ("Conv", [32, 3, 2])]


@pytest.mark.parametrize(
    "layers",
    [
        [("Focus", [24, 3]), ("Conv2", [24, 24, 3, 2]), ("C1", [40]), ("DWConv", [24, 5, 2])],
        [
            *STEM,
            ("C3x", [32]),
            ("BottleneckCSP", [32]),
            ("C3TR", [32]),
            ("CBAM", [32]),
            ("RepC3", [32]),
        ],
        [
            *STEM,
            ("Conv", [128]),
            ("C2fPSA", [128]),
            ("Conv", [32, 3, 2]),
            ("AIFI", [64, 4]),
            ("ConvTranspose", [16]),
        ],
        [("HGStem", [16, 24]), ("HGBlock", [16, 24, 3, True, True]), ("nn.AvgPool2d", [3, 2, 1])],
        [
            ("TorchVision", [64, "resnet18", None, True, 2, True]),
            ("Index", [256, 7]),
            ("nn.Upsample", [None, 2, "bilinear"]),
        ],
    ],
    ids=lambda layers: layers[-1][0],
)
def test_a_yaml_of_ones_own(layers, photos, tmp_path, monkeypatch):
    nn = import_ultralytics().nn
    for name in ["CBAM", "Conv2"]:  # Stock, but a user has to tell the parser of them.
        monkeypatch.setattr(nn.tasks, name, getattr(nn.modules, name), raising=False)
    path = seeded_checkpoint(custom_config(tmp_path, layers), tmp_path, photos)
    assert_as_ultralytics(path, photos)


def test_keypoints_of_ones_own(photos, tmp_path):
    config = custom_config(tmp_path, STEM, ("Pose", ["nc", "kpt_shape"]), kpt_shape=[3, 2])
    network = seeded_model(config, photos)
    network.kpt_names = {label: ["tip", "hinge", "handle"] for label in range(3)}
    path = save_checkpoint(network, tmp_path / "best.pt")
    found, _ = assert_as_ultralytics(path, photos)
    assert {score for image in found for d in image for _, _, score in d["keypoints"]} == {1}
    settings = json.loads(boxcar("inspect", path, "--json").stdout)["settings"]
    assert settings["keypoint_names"]["value"] == ["tip", "hinge", "handle"]


def test_keypoints_have_ultralytics_scores(photos, detail_models):
    found, expected = assert_as_ultralytics(detail_models["pose"], photos)
    ours, theirs = (np.array(side[0][0]["keypoints"])[:, 2] for side in (found, expected))
    assert ours == pytest.approx(theirs, abs=SCORE_TOLERANCE)


@pytest.mark.parametrize(
    ("channels", "suffix"), [(1, "png"), (1, "jpg"), (1, "bmp"), (4, "png"), (4, "tif")]
)
def test_one_or_four_channels(channels, suffix, photos, tmp_path):
    config = custom_config(tmp_path, STEM, channels=channels)
    path = seeded_checkpoint(config, tmp_path, photos)
    files = [str(tmp_path / f"{index}.{suffix}") for index in range(len(photos))]
    for file, photo in zip(files, photos, strict=True):
        rgb = np.asarray(upright(photo))
        cv2.imwrite(file, np.dstack([rgb, rgb[::-1, ::-1, 0]]) if channels == 4 else rgb[..., ::-1])
    assert_as_ultralytics(path, files, from_files=True)


def test_a_pruned_width(photos, tmp_path):
    network = seeded_model("yolov8n.yaml", photos)
    block = network.model[4].m[0]
    kept = torch.arange(block.cv1.conv.out_channels - 5)
    for module, names in [
        (block.cv1.conv, ["weight"]),
        (block.cv1.bn, ["weight", "bias", "running_mean", "running_var"]),
    ]:
        for name in names:
            getattr(module, name).data = getattr(module, name).data[kept]
    block.cv1.conv.out_channels = len(kept)
    block.cv2.conv.weight.data = block.cv2.conv.weight.data[:, kept]
    assert_as_ultralytics(save_checkpoint(network, tmp_path / "best.pt"), photos)


@pytest.mark.parametrize("config", ["yolov10n", *long("yolov9t", "yolo26n-pose", "yolo26n-seg")])
def test_a_fused_model(config, photos, tmp_path):
    network = seeded_model(f"{config}.yaml", photos).fuse(verbose=False)
    assert_as_ultralytics(save_checkpoint(network, tmp_path / "best.pt"), photos)


@pytest.mark.parametrize("config", ["yolo26n", *long("yolov10n", "yolo26n-obb", "yolo26n-seg")])
def test_the_head_without_nms(config, photos, tmp_path):
    network = seeded_model(f"{config}.yaml", photos)
    both = save_checkpoint(network, tmp_path / "both.pt")
    assert_as_ultralytics(both, photos, "--set", "box_nms_thresh=none", nms=False)
    network.end2end = True
    only = save_checkpoint(network.float().fuse(verbose=False), tmp_path / "only.pt")
    assert_as_ultralytics(only, photos)


def test_settings_take_the_place_of_predicts_arguments(photos, detail_models):
    flags = ["fixed_size=[400, 250]", "box_nms_thresh=0.3", "box_detections_per_img=20"]
    options = {"imgsz": (250, 400), "iou": 0.3, "max_det": 20, "conf": 0.1}
    flags = [word for flag in flags for word in ("--set", flag)]
    assert_as_ultralytics(detail_models["seg"], photos, *flags, "--threshold", 0.1, **options)


def test_concurrent_clients_get_their_own_answers(sample_photos, tmp_path):
    photos = sample_photos[:14]
    path = seeded_checkpoint("yolo12n-pose.yaml", tmp_path, photos[:4])
    with serve(path) as server, ThreadPoolExecutor(14) as pool:
        ask = lambda photo, threshold: as_dicts(server.detect(photo, threshold=threshold))  # noqa: E731
        thresholds = [0.1, 0.5] * 7
        alone = list(map(ask, photos, thresholds))
        assert list(pool.map(ask, photos, thresholds)) == alone
    assert sum(map(len, alone)) > 20


@pytest.mark.parametrize("config", ["yolo11n-seg.yaml", "yolo26n-pose.yaml", "yolov8n-obb.yaml"])
def test_skipping_the_cells_that_fail_changes_no_bit(config, photos, tmp_path):
    path = seeded_checkpoint(config, tmp_path, photos[:3])
    every = detect(path, photos[:3], "--threshold=0")
    scores = sorted(d["score"] for found in every for d in found)
    threshold = max(scores[-30], *(found[-1]["score"] for found in every)) + 1e-5
    expected = [[d for d in found if d["score"] > threshold] for found in every]
    assert sum(map(len, expected)) >= 20
    assert detect(path, photos[:3], "--threshold", threshold) == expected
