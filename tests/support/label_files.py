"""A COCO data set, saved again as labelling tools save theirs."""

import json
from xml.sax.saxutils import escape

from support.command import boxcar


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def copy_photos(photos, folder):
    return [put(folder / photo.name, photo.read_bytes()) for photo in photos]


def objects_by_stem(dataset):
    """Each object gets its class's `name`, and its `index` in the list of classes."""
    classes = {
        c["id"]: {"name": c["name"], "index": i} for i, c in enumerate(dataset["categories"])
    }
    return {
        image["file_name"].rpartition(".")[0]: [
            one | classes[one["category_id"]]
            for one in dataset["annotations"]
            if one["image_id"] == image["id"]
        ]
        for image in dataset["images"]
    }


def yolo_row(one):
    """For a photo of 640x480."""
    x, y, width, height = one["bbox"]
    numbers = [(x + width / 2) / 640, (y + height / 2) / 480, width / 640, height / 480]
    if "segmentation" in one:
        numbers = [at / (640, 480)[i % 2] for i, at in enumerate(one["segmentation"][0])]
    numbers += [at / (640, 480, 1)[i % 3] for i, at in enumerate(one.get("keypoints", []))]
    return " ".join(map(repr, [one["index"], *numbers]))


def save_yolo(dataset, folder, start="", end="\n", empty_files=True):
    for stem, objects in objects_by_stem(dataset).items():
        if objects or empty_files:
            put(folder / f"{stem}.txt", start + "".join(yolo_row(one) + end for one in objects))
    return folder


def voc_xml(objects, filename, size=(640, 480), extra=""):
    text = f"<annotation><filename>{filename}</filename>\n"
    if size:
        text += f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
    for one in objects:
        x, y, width, height = one["bbox"]
        edges = {"xmin": x, "xmax": x + width, "ymin": y, "ymax": y + height}
        box = "".join(f"<{key}> {value} </{key}>" for key, value in edges.items())
        text += f"<object>{extra}<name>{escape(one['name'])}</name>"
        text += f"<difficult>{one.get('iscrowd', 0)}</difficult><bndbox>{box}</bndbox></object>\n"
    return text + "</annotation>\n"


def save_voc(dataset, folder, filename="{}.jpg", stem="{}", encoding="utf-8", **options):
    for own, objects in objects_by_stem(dataset).items():
        text = voc_xml(objects, filename.format(own), **options)
        put(folder / f"{stem.format(own)}.xml", text.encode(encoding))
    return folder


def report_of(model, *arguments, **options):
    return json.loads(boxcar("eval", model, *arguments, "--json", **options).stdout)


def figures_of(report):
    """As pycocotools' `stats`."""
    return [-1 if v is None else v for key, v in report.items() if key.startswith(("map", "mar"))]
