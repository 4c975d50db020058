"""The files that the manual's examples assume their reader has."""

import json
import shutil

import pytest
import yaml
from support import videos, yolo
from support.command import boxcar
from support.paths import shared

PHOTO, STREET = 22892, 184324
# `boxcar quantize` takes no fewer than twelve.
PHOTOS = [PHOTO, STREET, 25560, 47112, 56344, 87038, 181666, 286994, 303818, 338304, 349184, 463730]


def coco_photo(number):
    return shared(f"data/coco/images/{number:012}.jpg")


def write_data_set(folder, names):
    """COCO's labels of PHOTOS, in Ultralytics' layout."""
    coco = json.loads(shared("data/coco/instances.json").read_text())
    classes = {category["id"]: names.index(category["name"]) for category in coco["categories"]}
    for split in ("train", "val"):
        labels = folder / "dataset/labels" / split
        labels.mkdir(parents=True)
        shutil.copytree(folder / "photos", folder / "dataset/images" / split)
        for image in (image for image in coco["images"] if image["id"] in PHOTOS):
            rows = []
            for one in coco["annotations"]:
                if one["image_id"] == image["id"] and not one["iscrowd"]:
                    sides = [image["width"], image["height"]] * 2
                    x, y, w, h = (n / side for n, side in zip(one["bbox"], sides, strict=True))
                    rows.append(f"{classes[one['category_id']]} {x + w / 2} {y + h / 2} {w} {h}\n")
            (labels / f"{image['id']:012}.txt").write_text("".join(rows))
    described = {"path": "dataset", "train": "images/train", "val": "images/val", "names": names}
    (folder / "data.yaml").write_text(yaml.safe_dump(described))


@pytest.fixture(scope="session")
def readers_files(seeded_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    shutil.copy(yolo.restored("yolo11n"), folder / "best.pt")
    shutil.copy(seeded_checkpoint, folder / "checkpoint.pth")
    shutil.copy(coco_photo(PHOTO), folder / "photo.jpg")
    shutil.copy(coco_photo(STREET), folder / "street.jpg")
    (folder / "photos").mkdir()
    for number in PHOTOS:
        shutil.copy(coco_photo(number), folder / "photos")
    clip = shared("data/video/one-by-one-person-detection.mp4")
    videos.ffmpeg("-ss", 7, "-i", clip, "-frames:v", 20, *videos.H264, folder / "people.mp4")
    model = json.loads(boxcar("inspect", folder / "best.pt", "--json").stdout)
    write_data_set(folder, model["labels"])
    return folder
