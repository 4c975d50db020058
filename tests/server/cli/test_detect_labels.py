"""`detect --format yolo|voc`: what the files hold, who reads them, and what they never replace."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy.ndimage import binary_dilation
from skimage.measure import points_in_poly
from support.command import boxcar, detect
from support.detr_relatives import saved
from support.label_files import copy_photos, put, report_of
from support.server import serve
from support.yolo import export_yolo, import_ultralytics

SIDES = np.array([640, 480])


def label(model, *arguments, to, form="yolo", **options):
    command = ["detect", "--model", model, *arguments, "--format", form, "--output", to]
    result = boxcar(*command, **options)
    assert result.stdout == ""
    return result.stderr


def files_in(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def read_by_ultralytics(yaml, task, monkeypatch):
    """Its classes, and each photo's labels."""
    import_ultralytics()
    from ultralytics.data import YOLODataset, utils

    monkeypatch.setattr(utils, "check_font", lambda *_: None)
    data = utils.check_det_dataset(yaml, autodownload=False)
    dataset = YOLODataset(img_path=data["val"], data=data, task=task, augment=False)
    return data["names"], dataset.labels


def corners_of(shares):
    middles, sides = shares[:, :2] * SIDES, shares[:, 2:] * SIDES
    return np.hstack([middles - sides / 2, middles + sides / 2])


def test_yolo_boxes_are_read_back_by_ultralytics_and_eval(
    small_model, vga_photos, tmp_path, monkeypatch
):
    photos = copy_photos(vga_photos[:2], tmp_path / "images")
    label(small_model, tmp_path / "images", to=tmp_path / "labels")
    names, read = read_by_ultralytics(tmp_path / "labels/data.yaml", "detect", monkeypatch)
    assert names == {0: "RBC", 1: "WBC", 2: "Platelets"}
    for theirs, ours in zip(read, detect(small_model, photos), strict=True):
        assert [names[int(i)] for i in theirs["cls"][:, 0]] == [one["label"] for one in ours]
        np.testing.assert_allclose(
            corners_of(theirs["bboxes"]), [d["box"] for d in ours], atol=0.01
        )
    assert report_of(small_model, tmp_path / "labels/data.yaml")["map"] == 1


@pytest.mark.parametrize(("kind", "task"), [("seg", "segment"), ("pose", "pose"), ("obb", "obb")])
def test_details_are_in_ultralytics_forms(
    kind, task, detail_models, vga_photos, tmp_path, monkeypatch
):
    model, photos = detail_models[kind], copy_photos(vga_photos[:2], tmp_path / "images")
    label(model, tmp_path / "images", to=tmp_path / "labels")
    _, read = read_by_ultralytics(tmp_path / "labels/data.yaml", task, monkeypatch)
    from ultralytics.utils.ops import xywhr2xyxyxyxy

    found = [one for photo in detect(model, photos) for one in photo]
    key = "keypoints" if kind == "pose" else "segments"
    rows = [row for photo in read for row in photo[key]]
    assert len(found) >= 20
    for ours, theirs in zip(found, rows, strict=True):
        points = theirs[:, :2] * SIDES
        if kind == "seg":
            mask = coco_mask.decode(ours["mask"]).astype(bool)
            near = np.argwhere(binary_dilation(mask, iterations=2))
            near = np.random.default_rng(0).permutation(near)[:1000]
            # Not quite the centres, since a cut between two pieces can go through one.
            inside = points_in_poly(near[:, ::-1] + [0.503, 0.507], points)
            assert inside.tolist() == mask[tuple(near.T)].tolist()
        elif kind == "obb":
            corners = xywhr2xyxyxyxy(np.array([ours["rotated_box"]]))[0]
            np.testing.assert_allclose(points, corners.clip(0, SIDES), atol=0.01)
        else:
            own = np.array(ours["keypoints"])
            seen = (own[:, 2] >= 0.25) & (own[:, :2] == own[:, :2].clip(0, SIDES)).all(axis=1)
            np.testing.assert_allclose(points, own[:, :2] * seen[:, None], atol=0.01)
            assert theirs[:, 2].tolist() == (2 * seen).tolist()
    report = report_of(model, tmp_path / "labels/data.yaml")
    assert sum(category["objects"] for category in report["categories"]) == len(found)
    if kind != "obb":  # A rotated box was cut at the photo's edge, where the model's is not.
        assert report["masks" if kind == "seg" else "keypoints"]["map_50"] > 0.9


def test_voc_files_are_read_back_by_torchvision_and_eval(small_model, vga_photos, tmp_path):
    from torchvision.datasets import VOCDetection

    names = "--set=labels=" + json.dumps(
        ["background", "R&D <1>", "白血球", "'x'"], ensure_ascii=False
    )
    photo = put(tmp_path / "in/a&b.jpg", vga_photos[0].read_bytes())
    label(small_model, photo, names, to=tmp_path / "out", form="voc")
    assert list(files_in(tmp_path / "out")) == ["a&b.xml"]
    read = VOCDetection.parse_voc_xml(ElementTree.parse(tmp_path / "out/a&b.xml").getroot())
    assert read["annotation"]["filename"] == "a&b.jpg"
    assert read["annotation"]["size"] == {"width": "640", "height": "480", "depth": "3"}
    found = detect(small_model, [photo], names)[0]
    for theirs, ours in zip(read["annotation"]["object"], found, strict=True):
        box = [int(theirs["bndbox"][key]) for key in ["xmin", "ymin", "xmax", "ymax"]]
        assert theirs["name"] == ours["label"]
        assert box == pytest.approx(ours["box"], abs=1)
    report = report_of(small_model, photo.parent, "--annotations", tmp_path / "out", names)
    assert report["map_50"] > 0.95


def test_sub_folders_are_mirrored_and_one_name_is_never_shared(small_model, vga_photos, tmp_path):
    for name in ["a/x.jpg", "b/x.jpg", "b/y.1.jpg", "b/z.jpg", "b/z.jpeg", "classes.jpg"]:
        put(tmp_path / "in" / name, vga_photos[0].read_bytes())
    put(tmp_path / "in/damaged.jpg", "no photo")
    log = label(small_model, tmp_path / "in", "--threshold=1", to=tmp_path / "out", status=1)
    lists = dict.fromkeys(
        ["classes.txt", "a/classes.txt", "b/classes.txt"], "RBC\nWBC\nPlatelets\n"
    )
    assert files_in(tmp_path / "out") == {"a/x.txt": "", "b/x.txt": "", "b/y.1.txt": ""} | lists
    for words in ["z.jpg", "z.jpeg", "classes.jpg", "damaged.jpg", "4 of 7 images failed"]:
        assert words in log

    named = [tmp_path / "in/a/x.jpg", tmp_path / "in/b/x.jpg"]
    label(small_model, *named, *named, to=tmp_path / "voc", form="voc")
    assert sorted(files_in(tmp_path / "voc")) == ["a/x.xml", "b/x.xml"]


@pytest.mark.parametrize(("form", "extension"), [("yolo", "txt"), ("voc", "xml")])
def test_a_persons_labels_are_never_replaced(form, extension, small_model, vga_photos, tmp_path):
    photos = copy_photos(vga_photos[:5], tmp_path / "in")
    out = tmp_path / "out"
    untouched, corrected, emptied, made, linked = (out / f"{p.stem}.{extension}" for p in photos)
    label(small_model, *photos[:3], "--threshold=1", to=out, form=form)
    nothing = emptied.read_text()
    label(small_model, *photos[:3], "--relabel", to=out, form=form)
    corrected.write_text(corrected.read_text().replace("1", "2", 1))
    emptied.write_text(nothing)  # Just what the first run wrote.
    made.write_text("")
    linked.symlink_to(tmp_path / "elsewhere")

    before = files_in(out)
    assert "kept 5" in label(small_model, *photos, "--threshold=1", to=out, form=form)
    assert files_in(out) == before
    assert "kept 4" in label(small_model, *photos, "--labels=WBC", "--relabel", to=out, form=form)
    assert [name for name, text in files_in(out).items() if before[name] != text] == [
        untouched.name
    ]
    assert linked.is_symlink()
    assert not linked.exists()


def test_a_data_sets_own_class_ids_are_used(small_model, vga_photos, tmp_path):
    photos = copy_photos(vga_photos[:2], tmp_path / "images")
    out = put(tmp_path / "labels/old.txt", "1 0.5 0.5 0.1 0.1\n").parent
    assert "what their ids stand for" in label(small_model, *photos, to=out, status=1)
    put(tmp_path / "classes.txt", "dust\nwbc\nRBC\n")
    assert "lacks the model's 'Platelets'" in label(small_model, *photos, to=out, status=1)
    assert list(files_in(out)) == ["old.txt"]

    label(small_model, *photos, "--labels=RBC,WBC", to=out)
    found = detect(small_model, photos[:1], "--labels=RBC,WBC")[0]
    ids = [int(row[0]) for row in np.loadtxt(out / f"{photos[0].stem}.txt")]
    assert ids == [{"WBC": 1, "RBC": 2}[one["label"]] for one in found]


def test_a_server_gives_the_same_files(small_model, vga_photos, tmp_path):
    label(small_model, vga_photos[0], to=tmp_path / "here")
    with serve(small_model) as server:
        flags = ["--format=yolo", "--output", tmp_path / "there"]
        boxcar("detect", "--server", server.address, vga_photos[0], *flags)
    assert files_in(tmp_path / "there") == files_in(tmp_path / "here")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("detect --model m a.jpg --format yolo", "--output DIR"),
        ("detect --model m a.jpg --output out", "needs --format yolo or voc"),
        ("detect --model m a.mp4 --format voc --output out", "is for images"),
        ("eval m photos --annotations data.yaml", "in their place"),
        ("eval m data.yaml --annotations labels", "no --annotations"),
        ("eval m photos --annotations labels --split test", "needs a data.yaml"),
    ],
)
def test_flags_that_do_not_go_together_are_named(arguments, words):
    assert words in boxcar(*arguments.split(), status=2).stderr


@pytest.mark.parametrize(
    ("class_list", "text"),
    [
        ("data.yaml", "names: [Platelets, other, WBC, RBC]"),
        ("set/labels/train/classes.txt", "Platelets\nother\nWBC\nRBC"),
        ("kitchen.yaml", None),
    ],
)
def test_a_new_split_gets_the_ids_of_the_others(
    class_list, text, small_model, vga_photos, tmp_path
):
    (photo,) = copy_photos(vga_photos[:1], tmp_path / "set/images/new")
    put(tmp_path / "set/labels/train/a.txt", "1 0.5 0.5 0.1 0.1\n")
    put(tmp_path / class_list, text or "names: [a, b]")
    output = tmp_path / "set/labels/new"
    said = label(small_model, photo.parent, to=output, status=0 if text else 1)
    if not text:
        assert "no file says what their ids stand for" in said
        return
    rows = (output / f"{photo.stem}.txt").read_text().splitlines()
    ids = {"Platelets": "0", "WBC": "2", "RBC": "3"}
    assert [row.split()[0] for row in rows] == [
        ids[one["label"]] for one in detect(small_model, [photo])[0]
    ]


def test_labels_that_eval_finds_elsewhere_are_not_hidden(small_model, vga_photos, tmp_path):
    old, new = copy_photos(vga_photos[:2], tmp_path / "photos/inner")
    put(tmp_path / f"flat/{old.stem}.txt", "0 0.5 0.5 0.1 0.1\n")
    put(tmp_path / "flat/classes.txt", "RBC\nWBC\nPlatelets\n")
    label(small_model, tmp_path / "photos", to=tmp_path / "flat")
    written = {name for name in files_in(tmp_path / "flat") if "classes" not in name}
    assert written == {f"{old.stem}.txt", f"inner/{new.stem}.txt"}


def test_a_real_class_may_be_named_background(small_model, vga_photos, tmp_path):
    names = "--set=labels=[__background__, RBC, background, Platelets]"
    label(small_model, vga_photos[0], names, to=tmp_path)
    assert (tmp_path / "classes.txt").read_text() == "RBC\nbackground\nPlatelets\n"


@pytest.mark.parametrize("form", ["pt", "onnx"])
def test_a_yolos_first_class_may_be_named_background(form, vga_photos, tmp_path):
    photos, model = vga_photos[:1], tmp_path / f"best.{form}"
    export_yolo("yolo11n", photos, tmp_path / "best.onnx", tmp_path / "best.pt", imgsz=320)
    names = ["background", *(f"thing {i}" for i in range(1, 80))]
    flags = [f"--set=labels={json.dumps(names)}"]
    only_it = ["--labels=background", "--threshold=0"]
    (found,) = detect(model, photos, *flags, *only_it)
    assert found

    label(model, *photos, *flags, *only_it, to=tmp_path / "here")
    written = files_in(tmp_path / "here")
    assert written["classes.txt"].splitlines() == names
    rows = written[f"{photos[0].stem}.txt"].splitlines()
    assert rows and {row.split()[0] for row in rows} == {"0"}
    with serve(model, *flags) as server:
        output = ["--format=yolo", "--output", tmp_path / "there"]
        boxcar("detect", "--server", server.address, *photos, *only_it, *output)
    assert files_in(tmp_path / "there") == written


def test_a_detrs_first_label_of_that_name_is_no_class(vga_photos, tmp_path):
    detr, _ = saved("ConditionalDetr", tmp_path / "detr", vga_photos[0])
    names = ["background", *(f"thing {i}" for i in range(1, detr.config.num_labels))]
    label(tmp_path / "detr", vga_photos[0], f"--set=labels={names}", to=tmp_path / "labels")
    assert (tmp_path / "labels/classes.txt").read_text().splitlines() == names[1:]


def test_a_list_of_photos_leads_from_the_data_sets_path(small_model, vga_photos, tmp_path):
    (photo,) = copy_photos(vga_photos[:1], tmp_path / "set/images")
    label(small_model, photo.parent, to=tmp_path / "set/labels")
    put(tmp_path / "set/splits/val.txt", f"images/{photo.name}\n")
    keys = f"path: {tmp_path / 'set'}\nval: splits/val.txt\nnames: [RBC, WBC, Platelets]\n"
    put(tmp_path / "configs/a.yaml", keys)
    assert report_of(small_model, tmp_path / "configs/a.yaml")["map"] == 1
