"""`make gpu-kit`: packs all that `make gpu-check` needs but Python, PyTorch and NVIDIA's own."""

import hashlib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from subjects import picture
from support.oracles import upright
from support.paths import BUILD, ROOT, SHARED
from support.yolo import export_yolo, import_ultralytics, ultralytics_detections

MOST_BYTES = 64 << 20
CACHE = BUILD / "gpu-kit-parts"
PROGRAMS = ["boxcar", "gpu_check"]
BACKENDS = ["libboxcar_cuda.so", "libboxcar_cuda_emulated.so"]
# The machine's own must be used: they belong with its loader.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|resolv)\.so")
# Three of one size, so that they can share a batch, and an upright one.
SIZES = [(640, 480)] * 3 + [(333, 500)]


def pack(archive, files, level):
    """`files` maps each name in the archive to its source."""
    with tempfile.TemporaryDirectory() as folder:
        for name, source in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, Path(folder, name))
            if Path(source).parent == BUILD:
                subprocess.run(["strip", Path(folder, name)], check=True)
        compress = f"--use-compress-program=xz -T0 -{level}"
        subprocess.run(["tar", compress, "-cf", f"{archive}.part", "-C", folder, "."], check=True)
    Path(f"{archive}.part").rename(archive)


def libraries():
    listing = subprocess.run(["ldd", BUILD / "boxcar"], capture_output=True, text=True, check=True)
    found = dict(re.findall(r"(\S+) => (/\S+)", listing.stdout))
    return {f"lib/{name}": path for name, path in found.items() if not C_LIBRARY.match(name)}


def write_photos(folder):
    """The busiest shared ones, or made-up pictures."""
    sources = []
    if (annotations := SHARED / "data/coco/instances.json").exists():
        coco = json.loads(annotations.read_text())
        ids = [annotation["image_id"] for annotation in coco["annotations"]]
        busiest = sorted(coco["images"], key=lambda image: -ids.count(image["id"]))
        sources = [upright(annotations.with_name("images") / i["file_name"]) for i in busiest[:4]]
    for number, size in enumerate(SIZES):
        image = sources[number].resize(size) if sources else Image.fromarray(picture(size, number))
        image.save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.glob("*.jpg"))


def write_yolo(name, photos, folder):
    """Its export, and what Ultralytics finds with that. It is trained if the shared one is here."""
    onnx, checkpoint = folder / f"{name}.onnx", folder / f"{name}.pt"
    ultralytics = import_ultralytics()
    if (SHARED / "models/yolo").exists():
        sys.path.insert(0, str(SHARED / "models/yolo"))
        from restore import restore

        ultralytics.YOLO(restore(name, folder)).export(format="onnx")
    else:
        export_yolo(name, photos, onnx, checkpoint)
    found = ultralytics_detections(onnx, photos, conf=0.1)
    # A GPU's machine may have no pycocotools, so the check compares masks with ONNX Runtime's.
    for detection in itertools.chain(*found):
        detection.pop("mask", None)
    onnx.with_suffix(".json").write_text(json.dumps(found))


def models(folder):
    folder.mkdir(exist_ok=True)
    photos = write_photos(folder)
    for name in ("yolo11n", "yolov8n-seg"):
        write_yolo(name, photos, folder)
    (folder / "yolov8n-seg.pt").unlink()  # Only YOLO11n is timed in PyTorch.
    return {f"models/{file.name}": file for file in folder.iterdir()}


def programs():
    files = {f"bin/{name}": BUILD / name for name in PROGRAMS}
    files |= {f"bin/{name}": BUILD / name for name in BACKENDS if (BUILD / name).exists()}
    for folder in ("bench", "tests/support", "tests/cuda/check"):
        files |= {str(file.relative_to(ROOT)): file for file in (ROOT / folder).glob("*.py")}
    return files


def cached(name, sources, files):
    """An archive that is slow to make, and so is kept until any of `sources` changes."""
    stamps = [(str(source), Path(source).stat().st_mtime) for source in sources]
    archive = CACHE / f"{name}-{hashlib.sha256(str(stamps).encode()).hexdigest()[:12]}.tar.xz"
    if not archive.exists():
        pack(archive, files(), 6)
    return archive


def main():
    kit = Path(sys.argv[1])
    for folder in (kit, CACHE):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(cached("libraries", libraries().values(), libraries), kit / "libraries.tar.xz")
    made = cached("models", [__file__], lambda: models(CACHE / "models"))
    shutil.copy(made, kit / "models.tar.xz")
    pack(kit / "programs.tar.xz", programs(), 2)
    shutil.copy(ROOT / "scripts/gpu-check", kit)
    size = sum(file.stat().st_size for file in kit.iterdir())
    print(f"The kit is in {kit}, and has {size / 2**20:.1f} MiB")
    if size > MOST_BYTES:
        sys.exit("That is more than 64 MiB; name fewer GPUs, as in CUDA_ARCHITECTURES=90")


if __name__ == "__main__":
    main()
