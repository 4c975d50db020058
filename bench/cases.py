"""What is timed: a model, as Boxcar's MODEL argument, and its photos."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps
from support.paths import SHARED

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/bench"

RESNET = "Faster R-CNN ResNet-50 FPN"
MOBILENET = "Faster R-CNN MobileNetV3 FPN"
DETR = "DETR ResNet-50"
YOLOS = {
    "yolo11n": "YOLO11n",
    "yolo26n": "YOLO26n",
    "yolov8n": "YOLOv8n",
    "yolov8s": "YOLOv8s",
    "yolov8n-seg": "YOLOv8n-seg",
    "yolo11n-pose": "YOLO11n-pose",
}
YOLO_PHOTOS = 6
YOLO_PHOTO_SIZE = (640, 480)
STOCK = {
    **YOLOS,
    "resnet50": RESNET,
    "mobilenet": MOBILENET,
    "detr": DETR,
    "rt-detr": "RT-DETRv2-R18",
    "d-fine": "D-FINE-S",
    "rf-detr": "RF-DETR-Nano",
    "resnet50-onnx": f"{RESNET}, ONNX",
    "detr-onnx": f"{DETR}, ONNX",
    "yolo-onnx": "YOLO11n, ONNX",
}

HUB_NAMES = {
    "rt-detr": "PekingU/rtdetr_v2_r18vd",
    "d-fine": "ustc-community/dfine-small-coco",
    "rf-detr": "Roboflow/rf-detr-nano",
}


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    photos: list[Path]
    # Boxcar then runs the file that the peers do, one image at a time, and without PyTorch.
    as_onnx: bool = False


def _sample_photos() -> list[Path]:
    from skimage import data

    images = {
        "astronaut": data.astronaut(),
        "coffee": data.coffee(),
        "garage": data.stereo_motorcycle()[0],
    }
    for name, pixels in images.items():
        Image.fromarray(pixels).save(WORK / f"{name}.jpg", quality=90)
    return [WORK / f"{name}.jpg" for name in images]


def _busiest(category: int | None = None) -> list[tuple[Path, tuple[int, int]]]:
    """The shared COCO photos with their sizes, from the one that has the most objects."""
    for file in SHARED.glob("data/coco/*.json"):
        coco = json.loads(file.read_text())
        objects = (one for one in coco["annotations"] if category in (None, one["category_id"]))
        counts = Counter(one["image_id"] for one in objects)
        return [
            (SHARED / "data/coco/images" / image["file_name"], (image["width"], image["height"]))
            for image in sorted(coco["images"], key=lambda image: -counts[image["id"]])
        ]
    return []


def _everyday_photos() -> list[Path]:
    """The busiest, so that there are enough boxes to compare."""
    return [photo for photo, _ in _busiest()[:3]] or _sample_photos()


def _fitted(photo: Path) -> Path:
    copy = WORK / f"{photo.stem}-fitted.jpg"
    if not copy.exists():
        ImageOps.fit(Image.open(photo), YOLO_PHOTO_SIZE).save(copy, quality=90)
    return copy


def _yolo_photos(of_people: bool = False) -> list[Path]:
    """Busy ones of one size. Too few of that size have people, so those are cut to it."""
    if of_people:
        photos = [photo for photo, (width, height) in _busiest(category=1) if width > height]
        return list(map(_fitted, photos[:YOLO_PHOTOS] or _sample_photos()))
    photos = [photo for photo, size in _busiest() if size == YOLO_PHOTO_SIZE]
    return photos[:YOLO_PHOTOS] or list(map(_fitted, _sample_photos()))


def _faster_rcnn(family: str) -> tuple[str, list[Path]]:
    script = SHARED / "models/checkpoints.py"
    if not script.exists():
        backbone = "resnet50" if family == "resnet50" else "mobilenet_v3_large"
        return f"torchvision:fasterrcnn_{backbone}_fpn", _everyday_photos()
    checkpoint = WORK / f"bccd_{family}.pth"
    if not checkpoint.exists():
        subprocess.run([sys.executable, script, WORK], check=True, stdout=sys.stderr)
    names = (SHARED / "data/bccd/ImageSets/Main/test.txt").read_text().split()[:3]
    return str(checkpoint), [SHARED / f"data/bccd/JPEGImages/{name}.jpg" for name in names]


def is_trained(yolo: str) -> bool:
    return any((SHARED / f"models/yolo/{yolo}{end}").exists() for end in (".pt", "-int8.onnx"))


def _yolo(name: str, photos: list[Path]) -> Case:
    as_onnx = name == "yolo-onnx"
    yolo = "yolo11n" if as_onnx else name
    usual = _yolo_photos(of_people=yolo.endswith("-pose"))
    trained = is_trained(yolo)
    # Ultralytics would take a stock name for a file that it may download.
    checkpoint = WORK / f"{yolo}-{'trained' if trained else 'seeded'}.pt"
    if not checkpoint.exists():
        command = [sys.executable, "-m", "bench.yolo_models", yolo, str(checkpoint)]
        subprocess.run([*command, *usual], check=True, stdout=sys.stderr)
    title = STOCK[name] if trained else f"{STOCK[name]}, seeded"
    return Case(title, str(checkpoint), photos or usual, as_onnx)


def _hub_has(name: str) -> bool:
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")
    except OSError:
        return False
    return True


def _real_time_detr(name: str, photos: list[Path]) -> Case:
    """Trained if the hub has it. Once a seeded one has been made, the hub is not asked again."""
    folder = WORK / f"{name}-seeded"
    if not folder.exists():
        if _hub_has(HUB_NAMES[name]):
            return Case(STOCK[name], f"hf:{HUB_NAMES[name]}", photos or _everyday_photos())
        print(f"{HUB_NAMES[name]} cannot be downloaded; seeding its weights", file=sys.stderr)
        command = [sys.executable, "-m", "bench.seeded", name, str(folder)]
        subprocess.run([*command, *_everyday_photos()], check=True, stdout=sys.stderr)
    return Case(f"{STOCK[name]}, seeded", str(folder), photos or _everyday_photos())


def find_case(name: str, photos: list[Path]) -> Case:
    """`name` is a key of STOCK, or any MODEL. Without `photos` it gets some that suit it."""
    WORK.mkdir(parents=True, exist_ok=True)
    if name not in STOCK:
        suitable = _yolo_photos if name.endswith(".pt") else _everyday_photos
        return Case(Path(name).name, name, photos or suitable())
    if name.startswith("yolo"):
        return _yolo(name, photos)
    if name in HUB_NAMES:
        return _real_time_detr(name, photos)
    family = name.removesuffix("-onnx")
    if family == "detr":
        model, usual = "hf:facebook/detr-resnet-50", _everyday_photos()
    else:
        model, usual = _faster_rcnn(family)
    return Case(STOCK[name], model, photos or usual, as_onnx=family != name)
