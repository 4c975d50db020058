"""`eval` and `quantize` on Pascal VOC, YOLO labels and a data.yaml, as tools save them."""

import copy
import json

import numpy as np
import pytest
from PIL import Image
from support.coco import bccd_dataset, made_up_dataset, pycocotools_scores
from support.command import boxcar
from support.label_files import (
    copy_photos,
    figures_of,
    put,
    report_of,
    save_voc,
    save_yolo,
)
from support.paths import shared
from support.quantize import ANY_DROP, quantize

# Not the model's order, so that only their names can match them.
IDS = {"Platelets": 1, "RBC": 2, "WBC": 3}
LINES = "Platelets\nRBC\nWBC\n"
NAMES = "names: [Platelets, RBC, WBC]\n"


def oracle(model, photos, dataset, folder, *flags, kind="bbox"):
    results = json.loads(
        boxcar("detect", "--model", model, *photos, "--format=coco", *flags).stdout
    )
    labels = json.loads(boxcar("inspect", model, "--json").stdout)["labels"]
    ids = {category["name"]: category["id"] for category in dataset["categories"]}
    results = [r | {"category_id": ids[labels[r["category_id"]]]} for r in results]
    stats = pycocotools_scores(put(folder / "true.json", json.dumps(dataset)), results, kind).stats
    assert 0.002 < stats[0] < 1
    return stats


@pytest.fixture(scope="module")
def photos(vga_photos):
    return vga_photos[:3]


@pytest.fixture(scope="module")
def dataset(small_model, photos):
    """Its last photo has no objects, so what is found there is wrong."""
    made = made_up_dataset(small_model, photos, IDS)
    made["annotations"] = [
        a for a in made["annotations"] if a["image_id"] != made["images"][2]["id"]
    ]
    return made


@pytest.fixture(scope="module")
def expected(small_model, photos, dataset, tmp_path_factory):
    return oracle(small_model, photos, dataset, tmp_path_factory.mktemp("coco"))


# Each of these saves the data set in the current folder, `root`, and gives the command's arguments.


def ultralytics(root, photos, dataset):
    copy_photos(photos, root / "set/images/val")
    save_yolo(dataset, root / "set/labels/val", empty_files=False)
    names = "names:\n  2: WBC\n  0: Platelets\n  1: RBC\ndownload: touch downloaded\n"
    return [put(root / "config/cells.yaml", f"path: ../set\ntrain: gone\nval: images/val\n{names}")]


def moved_from_another_machine(root, photos, dataset):
    copy_photos(photos[:1], root / "images/a")
    copy_photos(photos[1:], root / "images/b")
    save_yolo(dataset, root / "labels/a")
    save_yolo(dataset, root / "labels/b")
    text = f"\ufeffpath: C:\\Users\\me\\cells\ntest: [images\\a, images/b/]\n{NAMES}"
    return [put(root / "data.yml", text.replace("\n", "\r\n")), "--split=test"]


def roboflow(root, photos, dataset):
    copy_photos(photos, root / "cells/valid/images")
    save_yolo(dataset, root / "cells/valid/labels")
    return [put(root / "cells/data.yaml", f"val: ../valid/images\nnc: '3'\n{NAMES}")]


def roboflow_by_folders(root, photos, dataset):
    roboflow(root, photos, dataset)
    return ["cells/valid/images", "--annotations", "cells/valid/labels/"]


def cvat_ultralytics(root, photos, dataset):
    copy_photos(photos, root / "task/images/Validation")
    save_yolo(dataset, root / "task/labels/Validation")
    starts = ["data/", "./", "task/"]
    lines = [f"{s}images/Validation/{p.name}\r\n" for s, p in zip(starts, photos, strict=True)]
    put(root / "task/Validation.txt", "".join(lines))
    yaml = put(root / "task/data.yaml", f"path: .\nValidation: Validation.txt\n{NAMES}")
    return [yaml, "--split=Validation"]


def cvat_darknet(root, photos, dataset):
    copy_photos(photos, save_yolo(dataset, root / "obj_train_data"))
    put(root / "obj.names", LINES)
    put(root / "train.txt", "".join(f"data/obj_train_data/{p.name}\n" for p in photos))
    return ["obj_train_data", "--annotations", "."]


def label_studio(root, photos, dataset):
    copy_photos(photos, root / "images")
    save_yolo(dataset, root / "labels")
    put(root / "classes.txt", LINES)
    put(root / "notes.json", "{}")
    return ["images", "--annotations", "labels"]


def labelimg_on_windows(root, photos, dataset):
    """It saves the labels of sub-folders in one folder, and none for a photo with no objects."""
    copy_photos(photos[:1], root / "in")
    copy_photos(photos[1:], root / "in/tuesday")
    save_yolo(dataset, root / "out", start="\ufeff", end=" \r\n\r\n", empty_files=False)
    put(root / "out/classes.txt", "\ufeff" + LINES.replace("\n", "\r\n"))
    return ["in", "--annotations", "out"]


def predictions_with_scores(root, photos, dataset):
    arguments = label_studio(root, photos, dataset)
    save_yolo(dataset, root / "labels", end="\t0.87\n")
    return arguments


def another_split_with_the_same_names(root, photos, dataset):
    copy_photos(photos, root / "images/val")
    save_yolo(dataset, root / "labels/val", empty_files=False)
    for photo in photos:
        put(root / f"labels/train/{photo.stem}.txt", "0 0.5 0.5 0.5 0.5\n")
    put(root / "classes.txt", LINES)
    return ["images/val", "--annotations", "labels"]


def voc_devkit(root, photos, dataset):
    """A part of an object is no object."""
    box = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    copy_photos(photos, root / "JPEGImages")
    save_voc(
        dataset, root / "Annotations", extra=f"<part><name>a</name><bndbox>{box}</bndbox></part>"
    )
    put(root / "ImageSets/Main/val.txt", "".join(f"{photo.stem}\n" for photo in photos))
    return ["JPEGImages", "--annotations", "."]


def voc_with_stale_names_and_no_size(root, photos, dataset):
    copy_photos(photos, root)
    save_voc(dataset, root, filename=photos[0].name, size=(0, 0), encoding="utf-8-sig")
    return [".", "--annotations", "."]


def voc_known_only_by_filename(root, photos, dataset):
    copy_photos(photos, root / "in")
    options = {"filename": "C:\\in\\{}.jpg", "stem": "task-{}", "size": None, "encoding": "utf-16"}
    return ["in", "--annotations", save_voc(dataset, root / "out", **options)]


def both_formats(root, photos, dataset):
    copy_photos(photos, save_voc(dataset, root))
    put(root / f"{photos[0].stem}.txt", "0 0.5 0.5 0.5 0.5\n")
    return [".", "--annotations", ".", "--annotations-format=voc"]


@pytest.mark.parametrize(
    "save",
    [
        ultralytics,
        moved_from_another_machine,
        roboflow,
        roboflow_by_folders,
        cvat_ultralytics,
        cvat_darknet,
        label_studio,
        labelimg_on_windows,
        predictions_with_scores,
        another_split_with_the_same_names,
        voc_devkit,
        voc_with_stale_names_and_no_size,
        voc_known_only_by_filename,
        both_formats,
    ],
)
def test_each_tools_files_score_as_the_coco_form(
    save, small_model, photos, dataset, expected, tmp_path
):
    report = report_of(small_model, *save(tmp_path, photos, dataset), cwd=tmp_path)
    assert report["images"] == 3
    np.testing.assert_allclose(figures_of(report), expected, atol=1e-4)
    assert not list(tmp_path.rglob("downloaded"))


def test_bccds_own_files_score_as_the_coco_form(checkpoint, bccd_photos, tmp_path):
    folder = shared("data/bccd")
    photos = copy_photos([*bccd_photos[:3], folder / "JPEGImages/BloodImage_00338.jpg"], tmp_path)
    settings = "format: 1\nlabels: [background, RBC, WBC, Platelets]\n"
    model = put(tmp_path / "cells/model.yaml", settings).parent
    (model / "weights.pth").symlink_to(checkpoint("mobilenet"))
    result = boxcar("eval", model, tmp_path, "--annotations", folder / "Annotations", "--json")
    expected = oracle(model, photos, bccd_dataset(photos), tmp_path)
    np.testing.assert_allclose(figures_of(json.loads(result.stdout)), expected, atol=1e-4)
    assert any("no area" in line and "00338" in line for line in result.stderr.splitlines())


def test_a_difficult_object_is_ignored_as_a_crowd_is(
    small_model, photos, dataset, expected, tmp_path
):
    marked = copy.deepcopy(dataset)
    for one in marked["annotations"][::3]:
        one["iscrowd"] = 1
    folder = copy_photos(photos, save_voc(marked, tmp_path))[0].parent
    ignoring = oracle(small_model, photos, marked, tmp_path)
    assert abs(ignoring[0] - expected[0]) > 0.001
    report = report_of(small_model, folder, "--annotations", folder)
    np.testing.assert_allclose(figures_of(report), ignoring, atol=1e-4)


@pytest.mark.parametrize(
    ("task", "key", "kind"),
    [("seg", "masks", "segm"), ("pose", "keypoints", "keypoints"), ("obb", None, "bbox")],
)
def test_polygons_keypoints_and_corners_score_as_the_coco_form(
    task, key, kind, detail_models, photos, tmp_path
):
    from ultralytics.utils.ops import xywhr2xyxyxyxy

    model, rng = detail_models[task], np.random.default_rng(0)
    command = ["detect", "--model", model, *photos, "--format=coco", "--masks=polygons"]
    objects = []
    for one in json.loads(boxcar(*command).stdout)[::2]:
        if task == "pose":
            points = np.reshape(one["keypoints"], (-1, 3)) + rng.normal(0, 2, (17, 3))
            points[:, 2] = rng.integers(0, 3, 17)
            one["keypoints"] = points.ravel().tolist()
            one |= {
                "num_keypoints": int((points[:, 2] > 0).sum()),
                "area": np.prod(one["bbox"][2:]),
            }
        else:
            if task == "obb":
                points = xywhr2xyxyxyxy(np.array([one["rotated_box"]]))[0]
            else:
                points = np.reshape(max(one["segmentation"], key=len), (-1, 2))
            points = points + rng.random(2)
            (x, y), corner = points.T, points.min(axis=0)
            one["bbox"] = [*corner, *(points.max(axis=0) - corner)]
            one["area"] = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            one["segmentation"] = [points.ravel().tolist()]
        objects.append(one | {"id": len(objects) + 1, "iscrowd": 0})
    labels = json.loads(boxcar("inspect", model, "--json").stdout)["labels"]
    size = {"width": 640, "height": 480}
    dataset = {
        "images": [{"id": int(p.stem[-5:]), "file_name": p.name} | size for p in photos],
        "categories": [{"id": i, "name": name} for i, name in enumerate(labels)],
        "annotations": json.loads(json.dumps(objects)),
    }
    copy_photos(photos, tmp_path / "images")
    save_yolo(dataset, tmp_path / "labels")
    # With no list of classes and no kpt_shape, both are the model's.
    flags = ["--annotations", tmp_path / "labels", "--threshold=0.1"]
    report = report_of(model, tmp_path / "images", *flags)
    for figures, of in [(report, "bbox"), (report.get(key, report), kind)]:
        expected = oracle(model, photos, dataset, tmp_path, "--threshold=0.1", kind=of)
        np.testing.assert_allclose(figures_of(figures), expected, atol=1e-4)


def test_labels_are_of_the_upright_photo(small_model, photos, dataset, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    arguments = label_studio(tmp_path, photos, dataset)
    for photo in photos:
        (tmp_path / "images" / photo.name).unlink()
        stored = Image.open(photo).transpose(Image.Transpose.ROTATE_90)
        stored.save(tmp_path / "images" / f"{photo.stem}.png", exif=exif, compress_level=0)
    result = boxcar("eval", small_model, *arguments, "--json", cwd=tmp_path)
    expected = oracle(small_model, photos, dataset, tmp_path)
    np.testing.assert_allclose(figures_of(json.loads(result.stdout)), expected, atol=1e-4)
    assert "turns 3 of the photos" in result.stderr

    save_voc(dataset, tmp_path / "voc", size=(480, 640))
    refused = boxcar("eval", small_model, "images", "--annotations=voc", cwd=tmp_path, status=1)
    assert "--set exif_orientation=ignore" in refused.stderr


FIRST = "labels/photo_00100"
EMPTY_VOC = "<annotation><size><width>{}</width><height>{}</height></size>{}</annotation>"
CELL = "<object><name>RBC</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
CELL += "</bndbox></object>"


@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        ({f"{FIRST}.txt": "\n1 320 240 50 50"}, [], ["00100.txt': line 2", "divide pixels"]),
        ({f"{FIRST}.txt": "3 .5 .5 .1 .1"}, [], ["class is 3", "classes.txt", "0 to 2"]),
        ({"classes.txt": None}, [], ["background", "classes.txt"]),
        ({"data.yaml": "names: [RBC, WBC]"}, [], ["class 0 is 'Platelets'", "but 'RBC'"]),
        ({f"{FIRST}.xml": "<annotation/>"}, [], ["both", "--annotations-format"]),
        ({"images/photo_00100.png": "x"}, [], ["00100.jpg", "00100.png", "rename"]),
        (
            {f"{FIRST}.xml": EMPTY_VOC.format(320, 240, CELL)},
            ["--annotations-format=voc"],
            ["is 640x480", "says 320x240"],
        ),
        ({"cvat/annotations.xml": "<annotations/>"}, ["--annotations=cvat"], ["export the labels"]),
        ({"coco/result.json": "{}"}, ["--annotations=coco"], ["give the file", "result.json"]),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(
    changes, flags, words, small_model, photos, dataset, tmp_path
):
    arguments = label_studio(tmp_path, photos, dataset)
    for name, text in changes.items():
        put(tmp_path / name, text) if text else (tmp_path / name).unlink()
    if any(flag.startswith("--annotations=") for flag in flags):
        arguments = arguments[:1]
    result = boxcar("eval", small_model, *arguments, *flags, cwd=tmp_path, status=1)
    assert [word for word in words if word not in result.stderr.splitlines()[-1]] == []
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"train: images\n{NAMES}", "--split train"),
        (f"val: pictures\n{NAMES}", "there is no"),
        (f"val: images\nnc: 2\n{NAMES}", "'nc': it is 2, but 'names' has 3"),
        ("val: images\nnames: {1: a, 2: b}", "lacks the id 0"),
        ("val: images", "no 'names'"),
        (f"path: .\nval: images\n{NAMES}", "make 'path' absolute"),
        ("- images", "expected a data set's keys"),
    ],
)
def test_a_faulty_data_yaml_is_refused_before_the_model_loads(
    text, words, photos, dataset, tmp_path
):
    for root in [tmp_path, tmp_path / "set"]:
        label_studio(root, photos, dataset)
    yaml = put(tmp_path / "set/data.yaml", text)
    assert words in boxcar("eval", "no-model", yaml, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    "annotations", [None, "labels/val", pytest.param("voc", marks=pytest.mark.long)]
)
def test_quantize_reports_the_map_of_the_coco_form(annotations, small_model, vga_photos, tmp_path):
    val = copy_photos(vga_photos[:4], tmp_path / "images/val")
    copy_photos(vga_photos[4:12], tmp_path / "images/train")
    dataset = made_up_dataset(small_model, val, IDS)
    save_yolo(dataset, tmp_path / "labels/val")
    save_voc(dataset, tmp_path / "voc")
    put(tmp_path / "data.yaml", f"train: images/train\nval: images/val\n{NAMES}")
    folders = ["images/train", "images/val", "--annotations", annotations]
    arguments = folders if annotations else ["data.yaml"]
    report = quantize(small_model, arguments, "small", *ANY_DROP, cwd=tmp_path)
    assert report["photos"] == {"calibration": 8, "held_out": 4, "annotated": 4}
    expected = oracle(small_model, val, dataset, tmp_path)[0]
    assert report["map"]["f32"] == pytest.approx(expected, abs=1e-4)
