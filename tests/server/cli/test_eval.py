import json
import random
import subprocess

import numpy as np
import pytest
from PIL import Image
from support.coco import made_up_dataset, pycocotools_scores
from support.command import boxcar
from support.oracles import transformers_detections
from support.paths import BUILD, shared

FIGURES = ["map", "map_50", "map_75", "map_small", "map_medium", "map_large"]
FIGURES += ["mar_1", "mar_10", "mar_100", "mar_small", "mar_medium", "mar_large"]


def awkward_scene(rng):
    """Crowds, areas and overlaps that fall on the limits, tied scores, and too many detections."""

    def box():
        sides = [rng.choice([0, 8, 16, 32, 40, 64, 96, 128]) for _ in range(2)]
        return [rng.randrange(0, 64, 8), rng.randrange(0, 64, 8), *sides]

    image_ids = rng.sample(range(100), 8)
    objects, results = [], []
    for image_id in image_ids:
        for _ in range(rng.choice([0, 3, 25])):
            x, y, width, height = bbox = box()
            where = {"image_id": image_id, "category_id": rng.choice([2, 5, 9])}
            area = width * height * rng.choice([1, 1, 0.5])
            extra = {"id": len(objects) + 1, "area": area, "iscrowd": int(rng.random() < 0.15)}
            objects.append(where | extra | {"bbox": bbox})
            for _ in range(rng.randrange(3)):
                near = [x, y + rng.choice([0, 2]), width * rng.randrange(9, 21) / 20, height]
                results.append(where | {"bbox": near, "score": round(rng.random(), 1)})
        where = {"image_id": image_id, "category_id": rng.choice([2, 11])}
        for _ in range(rng.choice([0, 5, 130])):
            results.append(where | {"bbox": box(), "score": round(rng.random() * 0.7, 2)})
    dataset = {
        "info": {},
        "images": [{"id": i, "file_name": "", "width": 200, "height": 200} for i in image_ids],
        "categories": [{"id": i, "name": str(i)} for i in (9, 2, 11, 5)],
        "annotations": objects,
    }
    return dataset, results


@pytest.mark.parametrize("seed", range(12))
def test_the_twelve_figures_are_pycocotools_on_awkward_scenes(seed, tmp_path):
    dataset, results = awkward_scene(random.Random(seed))
    annotations, detections = tmp_path / "annotations.json", tmp_path / "detections.txt"
    annotations.write_text(json.dumps(dataset))
    photos, categories = (sorted(x["id"] for x in dataset[key]) for key in ("images", "categories"))
    rows = [
        (photos.index(r["image_id"]), categories.index(r["category_id"]), *r["bbox"], r["score"])
        for r in results
    ]
    detections.write_text("\n".join(" ".join(map(str, row)) for row in rows))
    probe = [BUILD / "tests/engine/evaluation/coco_metrics_probe", annotations, detections, "bbox"]
    found = np.array(subprocess.check_output(probe, text=True).split(), dtype=float)
    expected = pycocotools_scores(annotations, results).stats
    assert 0 < expected[0] < 1
    np.testing.assert_allclose(np.nan_to_num(found, nan=-1), expected, atol=1e-9)


def evaluate(model, folder, dataset, tmp_path, *flags, **options):
    for crowd in dataset["annotations"][::17]:
        crowd["iscrowd"] = 1
    path = tmp_path / "annotations.json"
    path.write_text(json.dumps(dataset))
    return boxcar("eval", model, folder, "--annotations", path, *flags, **options)


def test_eval_agrees_with_pycocotools_by_name_and_by_id(small_model, vga_photos, tmp_path):
    photos = vga_photos[:10]
    folder = photos[0].parent
    dataset = made_up_dataset(small_model, photos)
    by_id = evaluate(small_model, folder, dataset, tmp_path, "--json", "--set=labels=[0, 1, 2, 3]")
    assert "taken as category ids" in by_id.stderr
    command = ["detect", "--model", small_model, "--format=coco"]
    results = json.loads(boxcar(*command, *photos).stdout)
    scorer = pycocotools_scores(tmp_path / "annotations.json", results)
    assert scorer.stats[0] > 0.05

    renumbered = made_up_dataset(small_model, photos, {"RBC": 0, "WBC": 1, "Platelets": 70})
    by_name = evaluate(small_model, folder, renumbered, tmp_path, "--json")
    for report in (json.loads(by_id.stdout), json.loads(by_name.stdout)):
        assert report["images"] == 10
        found = [-1 if report[key] is None else report[key] for key in FIGURES]
        np.testing.assert_allclose(found, scorer.stats, atol=0.001)
        each = scorer.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
        np.testing.assert_allclose([c["map"] for c in report["categories"]], each, atol=0.001)


@pytest.mark.parametrize("spell", [str, float, "id-{}".format])
def test_ids_as_text_or_floats_and_windows_paths(spell, small_model, vga_photos, tmp_path):
    photos = vga_photos[:2]
    command = ["detect", "--model", small_model, "--format=coco"]
    results = json.loads(boxcar(*command, *photos).stdout)
    dataset = made_up_dataset(small_model, photos)
    for record in dataset["images"] + dataset["categories"]:
        record["id"] = spell(record["id"])
    for record in dataset["annotations"] + results:
        record |= {key: spell(record[key]) for key in ["image_id", "category_id"]}
    for image in dataset["images"]:
        image["file_name"] = f"{photos[0].parent.name}\\{image['file_name']}"
    result = evaluate(small_model, photos[0].parents[1], dataset, tmp_path, "--json")
    expected = pycocotools_scores(tmp_path / "annotations.json", results).stats[0]
    assert expected > 0.05
    assert json.loads(result.stdout)["map"] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("labels", "ids"),
    [
        ("[0, 1, 2, 3]", {"parent": 1, "RBC": 7, "WBC": 8, "Platelets": 9}),
        ("[0, 1, 2, 3]", {"RBC": 0, "WBC": 1, "Platelets": 2}),
        ("[0, 1, 2, 3]", {"RBC": 4, "WBC": 2, "Platelets": 3}),
        ("[background, cat, dog, cow]", {"background": 0, "RBC": 1, "WBC": 2, "Platelets": 3}),
        ("[background, cat, dog, cow]", {"cat": 9, "RBC": 1, "WBC": 2, "Platelets": 3}),
    ],
)
def test_categories_that_are_not_the_models_are_refused(
    labels, ids, small_model, vga_photos, tmp_path
):
    dataset = made_up_dataset(small_model, vga_photos[:1], ids)
    folder = vga_photos[0].parent
    result = evaluate(small_model, folder, dataset, tmp_path, f"--set=labels={labels}", status=1)
    assert "'RBC'" in result.stderr
    assert "--set 'labels=[...]'" in result.stderr
    assert result.stdout == ""


def test_detr_gets_the_figure_of_transformers_evaluation(coco_photos, tmp_path):
    from transformers import DetrForObjectDetection, DetrImageProcessor

    name, photos = "facebook/detr-resnet-50", coco_photos[:4]
    dataset = json.loads(shared("data/coco/instances.json").read_text()) | {"info": {}}
    dataset["images"] = [i for i in dataset["images"] if i["file_name"] in [p.name for p in photos]]
    ids = {image["file_name"]: image["id"] for image in dataset["images"]}
    dataset["annotations"] = [a for a in dataset["annotations"] if a["image_id"] in ids.values()]
    annotations = tmp_path / "annotations.json"
    annotations.write_text(json.dumps(dataset))

    model = DetrForObjectDetection.from_pretrained(name).eval()
    processor = DetrImageProcessor(size={"shortest_edge": 256, "longest_edge": 384})
    results = [
        {
            "image_id": ids[photo.name],
            "category_id": d["label_id"],
            "bbox": [*d["box"][:2], d["box"][2] - d["box"][0], d["box"][3] - d["box"][1]],
            "score": d["score"],
        }
        for photo, found in zip(
            photos, transformers_detections(model, processor, photos, 0), strict=True
        )
        for d in found
    ]
    expected = pycocotools_scores(annotations, results).stats
    cut = pycocotools_scores(annotations, [r for r in results if r["score"] > 0.5]).stats
    assert np.abs(expected - cut).max() > 0.005

    flags = ["--annotations", annotations, "--set=min_size=256", "--set=max_size=384", "--json"]
    report = json.loads(boxcar("eval", f"hf:{name}", photos[0].parent, *flags).stdout)
    found = [-1 if report[key] is None else report[key] for key in FIGURES]
    np.testing.assert_allclose(found, expected, atol=0.001)


def test_a_photo_annotated_in_its_stored_frame_is_refused_with_the_cure(
    small_model, vga_photos, tmp_path
):
    photo = vga_photos[0]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(photo).save(tmp_path / photo.name, exif=exif, quality=95)
    dataset = made_up_dataset(small_model, [photo])
    refused = evaluate(small_model, tmp_path, dataset, tmp_path, status=1)
    for part in [photo.name, "is 480x640", "says 640x480", "--set exif_orientation=ignore"]:
        assert part in refused.stderr
    assert refused.stdout == ""

    flags = ["--set", "exif_orientation=ignore", "--json"]
    assert (
        json.loads(evaluate(small_model, tmp_path, dataset, tmp_path, *flags).stdout)["map"] > 0.05
    )


def test_missing_photos_are_named_and_a_damaged_one_stops_the_run(
    small_model, vga_photos, tmp_path
):
    photos = vga_photos[:2]
    dataset = made_up_dataset(small_model, photos)
    assert "holds none" in evaluate(small_model, tmp_path, dataset, tmp_path, status=1).stderr

    (tmp_path / photos[0].name).write_bytes(photos[0].read_bytes())
    partial = evaluate(small_model, tmp_path, dataset, tmp_path)
    assert photos[1].name in partial.stderr
    assert "images 1," in partial.stdout

    (tmp_path / photos[1].name).write_bytes(photos[1].read_bytes()[:9000])
    damaged = evaluate(small_model, tmp_path, dataset, tmp_path, status=1)
    assert photos[1].name in damaged.stderr.splitlines()[-1]
    assert damaged.stdout == ""
