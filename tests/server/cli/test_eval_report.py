"""Each class's figures, the best threshold, the confusion matrix, and their pictures."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support.coco import made_up_dataset, pycocotools_scores
from support.command import boxcar
from support.label_files import put, report_of
from support.yolo import import_ultralytics

PLOTS = ["confusion_matrix.png", "f1.png", "precision_recall.png"]


@pytest.fixture(scope="module")
def scored(small_model, vga_photos, tmp_path_factory):
    """The command's arguments, its report, the data set and the detections."""
    photos = vga_photos[:4]
    dataset = made_up_dataset(small_model, photos)
    for one in dataset["annotations"][::5]:
        one["category_id"] = one["category_id"] % 3 + 1
    path = put(tmp_path_factory.mktemp("report") / "true.json", json.dumps(dataset))
    results = json.loads(boxcar("detect", "--model", small_model, *photos, "--format=coco").stdout)
    arguments = [small_model, photos[0].parent, "--annotations", path]
    return arguments, report_of(*arguments), dataset, results


def test_each_class_has_pycocotools_figures_and_curve(scored):
    arguments, report, dataset, results = scored
    precision = pycocotools_scores(arguments[-1], results).eval["precision"][..., 0, -1]
    for index, category in enumerate(report["categories"]):
        np.testing.assert_allclose(category["precision_curve"], precision[0, :, index], atol=1e-5)
        assert category["map_50"] == pytest.approx(precision[0, :, index].mean(), abs=1e-5)
        assert category["map_75"] == pytest.approx(precision[5, :, index].mean(), abs=1e-5)
        ids = [one["category_id"] for one in dataset["annotations"]]
        assert category["objects"] == ids.count(category["id"]) > 0


def test_no_threshold_has_a_better_f1(scored):
    arguments, report, _, results = scored
    scorer = pycocotools_scores(arguments[-1], results)
    scenes = [scene for scene in scorer.evalImgs if scene and scene["aRng"] == [0, 1e10]]

    def figures(category, threshold):
        own = [scene for scene in scenes if scene["category_id"] == category["id"]]
        kept = np.concatenate([s["dtMatches"][0][np.array(s["dtScores"]) > threshold] for s in own])
        right, objects = np.count_nonzero(kept), sum(len(scene["gtIds"]) for scene in own)
        return right / max(len(kept), 1), right / objects, 2 * right / (len(kept) + objects)

    def three(point):
        return pytest.approx([point["precision"], point["recall"], point["f1"]], abs=1e-5)

    classes, best = report["categories"], report["best_f1"]
    thresholds = [0, *(result["score"] for result in results)]
    every_f1 = np.array([[figures(one, at)[2] for one in classes] for at in thresholds])
    assert best["f1"] == pytest.approx(every_f1.mean(axis=1).max(), abs=1e-5)
    assert best["f1"] > every_f1[0].mean() + 0.01
    at_best = np.array([figures(one, best["threshold"]) for one in classes])
    assert at_best.all()
    assert at_best.mean(axis=0) == three(best)
    for one, most in zip(classes, every_f1.max(axis=0), strict=True):
        assert figures(one, best["threshold"]) == three(one)
        assert figures(one, one["best_f1"]["threshold"]) == three(one["best_f1"])
        assert one["best_f1"]["f1"] == pytest.approx(most, abs=1e-5)


def test_the_confusion_matrix_is_ultralytics(scored):
    import_ultralytics()
    from ultralytics.utils.metrics import ConfusionMatrix

    _, report, dataset, results = scored

    def tensors(records, image):
        own = [record for record in records if record["image_id"] == image["id"]]
        boxes = torch.tensor([record["bbox"] for record in own]).float()
        boxes[:, 2:] += boxes[:, :2]
        return {
            "bboxes": boxes,
            "cls": torch.tensor([record["category_id"] - 1 for record in own]),
            "conf": torch.tensor([record.get("score", 1) for record in own]),
        }

    names = [category["name"] for category in dataset["categories"]]
    oracle = ConfusionMatrix(dict(enumerate(names)))
    for image in dataset["images"]:
        found, truth = tensors(results, image), tensors(dataset["annotations"], image)
        oracle.process_batch(found, truth, report["best_f1"]["threshold"], iou_thres=0.5)
    assert report["confusion_matrix"] == {"categories": names, "counts": oracle.matrix.T.tolist()}
    assert oracle.matrix[:3, :3].sum() > np.trace(oracle.matrix) > 0


def test_the_text_and_the_pictures_show_those_figures(scored, tmp_path):
    arguments, report, _, _ = scored
    text = boxcar("eval", *arguments, "--plots", tmp_path / "plots").stdout
    rows = [line.split() for line in text.splitlines()]
    assert f"--threshold {report['best_f1']['threshold']}," in text
    counts = np.array(report["confusion_matrix"]["counts"])
    for one, row in zip(report["categories"], counts, strict=False):
        shown = [f"{one[key]:.3f}" for key in ["map", "map_50", "precision", "recall", "f1"]]
        assert [one["name"], *shown[:2], str(one["objects"]), *shown[2:]] in rows
        assert [one["name"], *map(str, row)] in rows

    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == PLOTS
    matrix, by_threshold, curves = (
        np.array(Image.open(tmp_path / "plots" / name).convert("RGB")) for name in PLOTS
    )
    # Each cell is as dark as its share of its row.
    reds, areas = np.unique(matrix[..., 0], return_counts=True)
    for share in (counts / counts.sum(axis=1, keepdims=True)).ravel():
        assert np.abs(reds[areas > 5000] - (255 - 244 * share)).min() <= 1

    def is_inked(picture, x, y):
        column, row = round(80 + 500 * x), round(450 - 400 * y)
        return picture[row - 1 : row + 2, column - 1 : column + 2].max(axis=2).min() < 100

    mean = np.mean([one["precision_curve"] for one in report["categories"]], axis=0)
    assert all(is_inked(curves, step / 100, mean[step]) for step in range(101))
    assert is_inked(by_threshold, report["best_f1"]["threshold"], report["best_f1"]["f1"])
    assert not is_inked(by_threshold, 0.1, 0.99)


def test_a_picture_replaces_only_boxcars_own(scored, tmp_path):
    for _ in range(2):
        boxcar("eval", *scored[0], "--plots", tmp_path, "--threshold=1")
    (tmp_path / "f1.png").write_text("mine")
    assert "will not overwrite" in boxcar("eval", *scored[0], "--plots", tmp_path, status=1).stderr
    assert (tmp_path / "f1.png").read_text() == "mine"
