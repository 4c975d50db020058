"""Mask and keypoint mAP, against pycocotools."""

import functools
import json
import random

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from support import yolo
from support.coco import pycocotools_scores
from support.command import boxcar, run
from support.paths import BUILD, shared

PROBE = BUILD / "tests/engine/evaluation/coco_metrics_probe"
HEIGHT, WIDTH = 150, 200
KINDS = ("map", "mar")


def written(path, dataset):
    path.write_text(json.dumps(dataset))
    return path


def rle_of(polygons, height=HEIGHT, width=WIDTH):
    rle = coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def uncompressed(rle):
    pixels = coco_masks.decode(rle).T.ravel()
    ends = np.flatnonzero(np.diff(pixels, prepend=0, append=2))
    return {"size": rle["size"], "counts": np.diff(ends, prepend=0).tolist()}


def dataset_of(objects, images):
    return {
        "images": [{"id": i, "file_name": "", "width": WIDTH, "height": HEIGHT} for i in images],
        "categories": [{"id": i, "name": str(i)} for i in range(2)],
        "annotations": [one | {"id": i + 1} for i, one in enumerate(objects)],
    }


def assert_same_pixels(path):
    dataset = json.loads(path.read_text())
    sizes = {image["id"]: (image["height"], image["width"]) for image in dataset["images"]}
    objects = sorted(dataset["annotations"], key=lambda one: one["image_id"])
    for one, line in zip(objects, run(PROBE, path).stdout.splitlines(), strict=True):
        if isinstance(one["segmentation"], list):
            pixels = coco_masks.decode(rle_of(one["segmentation"], *sizes[one["image_id"]]))
            edges = np.flatnonzero(np.diff(pixels.T.ravel(), prepend=0, append=0))
            assert list(map(int, line.split())) == edges.tolist(), one


def test_polygons_get_exactly_the_pixels_of_pycocotools(tmp_path):
    """They cross themselves, repeat corners, leave the image, and fall on every kind of tie."""
    rng = random.Random(0)

    def polygon():
        step, reach = rng.choice([1, 0.5, 0.1, 0.01, 50]), rng.choice([3, 30, 260])
        points = [round(rng.uniform(-reach / 4, reach) / step) * step for _ in range(18)]
        return points[: 2 * rng.randint(3, 9)] + points[:2] * rng.randrange(3)

    where = {"image_id": 0, "category_id": 0, "bbox": [0, 0, 1, 1]}
    objects = [where | {"segmentation": [polygon() for _ in range(1 + i % 3)]} for i in range(1500)]
    assert_same_pixels(written(tmp_path / "a.json", dataset_of(objects, [0])))


def test_so_do_the_polygons_of_coco():
    assert_same_pixels(shared("data/coco/instances.json"))


def awkward_scenes(rng, keypoints):
    """Crowds, all three forms of mask, unlabelled keypoints, tied scores, and too many results."""
    objects, results = [], []
    for image in range(6):
        for _ in range(rng.choice([0, 4, 25])):
            size = rng.choice([10, 40, 130], 2)
            corner = rng.integers(0, 40, 2)
            outline = corner + size * (rng.random((4, 2)) * 0.3 + [[0, 0], [1, 0], [1, 1], [0, 1]])
            points = corner + size * rng.random((keypoints, 2))
            labelled = rng.integers(0, 3, keypoints) * (rng.random() < 0.8)
            polygons = [outline.ravel().tolist()]
            forms = [polygons, rle_of(polygons), uncompressed(rle_of(polygons))]
            shared_keys = {
                "image_id": image,
                "category_id": int(rng.random() < 0.2),
                "bbox": [*corner.tolist(), *size.tolist()],
            }
            truth = {
                "area": float(size.prod() * rng.choice([1, 0.64])),
                "iscrowd": int(rng.random() < 0.15),
                "segmentation": forms[rng.integers(3)],
                "keypoints": np.column_stack([points, labelled]).ravel().tolist(),
                "num_keypoints": int((labelled > 0).sum()),
            }
            objects.append(shared_keys | truth)
            for _ in range(rng.choice([0, 1, 2, 14])):
                miss = size * rng.choice([0.01, 0.05, 0.1, 0.8])
                near = (points + rng.normal(0, miss, points.shape)).astype(np.float32)
                result = {
                    "score": round(rng.random(), 1),
                    "segmentation": rle_of([(outline + rng.normal(0, miss)).ravel().tolist()]),
                    "keypoints": np.column_stack([near, labelled]).ravel().tolist(),
                }
                results.append(shared_keys | result)
    return dataset_of(objects, range(6)), results


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "keypoints"), [("segm", 1), ("keypoints", 17), ("keypoints", 5)])
def test_the_figures_are_pycocotools_on_awkward_scenes(kind, keypoints, seed, tmp_path):
    dataset, results = awkward_scenes(np.random.default_rng(seed), keypoints)
    annotations = written(tmp_path / "annotations.json", dataset)
    rows = [
        [r["image_id"], r["category_id"], *r["bbox"], r["score"]]
        + ([r["segmentation"]["counts"]] if kind == "segm" else r["keypoints"])
        for r in results
    ]
    (tmp_path / "found.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    found = np.array(run(PROBE, annotations, tmp_path / "found.txt", kind).stdout.split(), float)
    sigmas = [0.2] * 5 if keypoints == 5 else None
    expected = pycocotools_scores(annotations, results, kind, sigmas).stats
    assert 0 < expected[0] < 1
    np.testing.assert_allclose(np.nan_to_num(found, nan=-1), expected, atol=1e-9)


def results_of(model, photos, *flags):
    return json.loads(boxcar("detect", "--model", model, *photos, "--format=coco", *flags).stdout)


@functools.cache
def half_right_dataset(model, *photos):
    """Every other one of the model's own detections, moved a little."""
    rng = np.random.default_rng(0)
    results = results_of(model, photos, "--masks=polygons")
    objects = []
    for result in results[::2]:
        area = result["bbox"][2] * result["bbox"][3]
        one = result | {"id": len(objects) + 1, "area": area, "iscrowd": len(objects) % 9 // 8}
        if "segmentation" in one:
            shift = rng.random()
            one["segmentation"] = [[at + shift for at in piece] for piece in one["segmentation"]]
        else:
            points = np.reshape(one["keypoints"], (-1, 3)) + rng.normal(0, area**0.5 / 20, (17, 3))
            points[:, 2] = 2
            one |= {"keypoints": points.ravel().tolist(), "num_keypoints": 17}
        objects.append(one)
    labels = json.loads(boxcar("inspect", model, "--json").stdout)["labels"]
    size = {"width": 640, "height": 480}
    return {
        "images": [{"id": int(p.stem[-5:]), "file_name": p.name} | size for p in photos],
        "categories": [{"id": i, "name": name} for i, name in enumerate(labels)],
        "annotations": objects,
    }


def assert_figures(figures, expected):
    found = [-1 if value is None else value for key, value in figures.items() if key[:3] in KINDS]
    assert 0.02 < expected[0] < 1
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("task", "key", "kind", "sigmas"),
    [
        ("seg", "masks", "segm", None),
        ("pose", "keypoints", "keypoints", None),
        ("pose", "keypoints", "keypoints", [0.04] * 17),
    ],
)
def test_eval_agrees_with_pycocotools(detail_models, vga_photos, tmp_path, task, key, kind, sigmas):
    model, photos = detail_models[task], vga_photos[:3]
    path = written(tmp_path / "annotations.json", half_right_dataset(model, *photos))
    command = ["eval", model, photos[0].parent, "--annotations", path, "--threshold=0.1"]
    command += ["--keypoint-sigmas", ",".join(map(str, sigmas))] if sigmas else []
    report = json.loads(boxcar(*command, "--json").stdout)
    results = results_of(model, photos, "--threshold=0.1")
    assert_figures(report[key], pycocotools_scores(path, results, kind, sigmas).stats)
    assert_figures(report, pycocotools_scores(path, results).stats)
    assert f"{report[key]['map']:.3f}" in boxcar(*command).stdout.split(f"\n{key}\n")[1]


@pytest.mark.parametrize(
    ("task", "change", "warning"),
    [
        ("seg", {"segmentation": []}, "annotations[0]: it has no 'segmentation'"),
        ("seg", {"segmentation": [1, 2, 3]}, "each polygon must be a list of numbers"),
        ("seg", {"segmentation": {"size": [640, 480], "counts": [307200]}}, "'size' is not"),
        ("seg", {"segmentation": {"size": [480, 640], "counts": [5]}}, "do not add up"),
        ("seg", {"segmentation": {"size": [480, 640], "counts": "~"}}, "not COCO's compressed"),
        ("pose", {"keypoints": []}, "the model has 17, and the annotations 0"),
        ("pose", {"keypoints": [1, 2, 2]}, "the model has 17, and the annotations 1"),
        ("pose", {"keypoints": [1, 2, 2, 4]}, "'keypoints' has 4 numbers"),
    ],
)
def test_annotations_that_fall_short_are_named_and_boxes_are_still_scored(
    detail_models, vga_photos, tmp_path, task, change, warning
):
    dataset = half_right_dataset(detail_models[task], vga_photos[0])
    dataset = dataset | {"annotations": [dataset["annotations"][0] | change]}
    flags = ["--annotations", written(tmp_path / "a.json", dataset), "--threshold=0.2", "--json"]
    result = boxcar("eval", detail_models[task], vga_photos[0].parent, *flags)
    assert warning in result.stderr
    report = json.loads(result.stdout)
    assert report["map"] > 0
    assert not report.keys() & {"masks", "keypoints"}


def test_sigmas_must_be_as_many_as_the_keypoints(detail_models, vga_photos, tmp_path):
    path = written(tmp_path / "a.json", half_right_dataset(detail_models["pose"], vga_photos[0]))
    flags = ["--annotations", path, "--keypoint-sigmas=0.1,0.1"]
    result = boxcar("eval", detail_models["pose"], vga_photos[0].parent, *flags, status=1)
    assert "has 2 numbers, and the model has 17" in result.stderr


@pytest.mark.long
def test_a_trained_model_on_coco_gets_the_figures_of_pycocotools(coco_photos):
    model, annotations = yolo.restored("yolov8n-seg"), shared("data/coco/instances.json")
    flags = ["--annotations", annotations, "--json"]
    report = json.loads(boxcar("eval", model, coco_photos[0].parent, *flags).stdout)
    results = results_of(model, coco_photos, "--threshold", report["threshold"])
    assert_figures(report["masks"], pycocotools_scores(annotations, results, "segm").stats)
