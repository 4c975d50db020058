"""Each kind of model, quantized, against its framework in float32."""

import boxcar as package
import torch
from support.command import boxcar, detect
from support.detectron2_models import (
    CASES,
    recorded,
    seeded_weights,
    write_model,
    write_pictures,
)
from support.onnx_files import export
from support.oracles import as_floats, torchvision_detections, transformers_detections, upright
from support.quantize import ANY_DROP, assert_near, quantize, share_in_int8
from support.yolo import export_yolo
from transformers import DetrForObjectDetection, DetrImageProcessor

SMALL = {"min_size": 256, "max_size": 384, "rpn_post_nms_top_n_test": 60}


def size_of(path):
    return sum(file.stat().st_size for file in [path, *path.glob("*")] if file.is_file())


def test_the_hubs_detr(sample_photos, tmp_path):
    name, photos = "facebook/detr-resnet-50", sample_photos[20:26]
    sizes = ["--set=min_size=300", "--set=max_size=450"]
    report = quantize(f"hf:{name}", sample_photos[:12], tmp_path, *ANY_DROP, *sizes)
    assert report["bytes"]["int8"] < report["bytes"]["f32"] / 3
    model = DetrForObjectDetection.from_pretrained(name).eval()
    processor = DetrImageProcessor(size={"shortest_edge": 300, "longest_edge": 450})
    found = detect(tmp_path, photos, "--strict", "--threshold=0.3")
    assert_near(found, transformers_detections(model, processor, photos), 0.75)
    assert all(d["label"] == model.config.id2label[d["label_id"]] for f in found for d in f)
    assert share_in_int8(tmp_path, photos[0]) > 0.5


def test_detectron2(tmp_path):
    source = write_model(tmp_path / "source", seeded_weights(CASES["resnet"]), CASES["resnet"])
    pictures = write_pictures(tmp_path)
    turned = [tmp_path / f"{number}.png" for number in range(12)]
    for number, path in enumerate(turned):
        upright(pictures[number % 3]).transpose(number // 3).save(path)
    quantize(source, turned, tmp_path / "small", *ANY_DROP)
    assert_near(detect(tmp_path / "small", pictures, "--strict"), recorded("resnet"), 0.7)
    assert share_in_int8(tmp_path / "small", pictures[0]) > 0.2


def test_an_exported_backbone(trained, bccd_photos, tmp_path):
    model = trained("mobilenet", **SMALL)
    model.backbone = torch.nn.Sequential(model.backbone)
    model.backbone.out_channels = 256
    package.save(model, tmp_path / "source")
    assert list(tmp_path.glob("source/*.onnx"))
    quantize(tmp_path / "source", bccd_photos[:12], tmp_path / "small", *ANY_DROP)
    assert size_of(tmp_path / "small") < size_of(tmp_path / "source") / 3
    photos = bccd_photos[12:18]
    assert_near(detect(tmp_path / "small", photos), torchvision_detections(model, photos), 0.85)
    assert share_in_int8(tmp_path / "small", photos[0]) > 0.7


def test_an_exported_faster_rcnn(trained, bccd_photos, tmp_path):
    model = trained("mobilenet", **SMALL)

    class OneImage(torch.nn.Sequential):
        def forward(self, image):
            return tuple(self[0]([image])[0].values())

    example, names = {"image": as_floats(bccd_photos[0])}, ["boxes", "labels", "scores"]
    path = export(OneImage(model), example, tmp_path / "a.onnx", output_names=names)
    quantize(path, bccd_photos[:12], tmp_path / "small", *ANY_DROP)
    assert size_of(tmp_path / "small") < size_of(path) / 3
    photos = bccd_photos[12:18]
    assert_near(detect(tmp_path / "small", photos), torchvision_detections(model, photos), 0.85)
    assert share_in_int8(tmp_path / "small", photos[0]) > 0.7


def test_a_yolo_keeps_its_metadata(sample_photos, tmp_path):
    path = export_yolo("yolov8n", sample_photos[:4], tmp_path / "yolo.onnx", imgsz=320)
    quantize(path, sample_photos[:18], tmp_path / "small", *ANY_DROP)
    assert size_of(tmp_path / "small") < size_of(path) / 3
    photos = sample_photos[:4]
    found = detect(tmp_path / "small", photos, "--strict", "--threshold=0.15")
    assert_near(found, detect(path, photos), 0.7)
    assert all(d["label"] == f"thing {d['label_id']}" for f in found for d in f)


def test_bf16_is_near_float32_or_is_refused_with_the_reason(
    seeded_rcnn, seeded_checkpoint, vga_photos
):
    command = ["inspect", seeded_checkpoint, "--precision=bf16"]
    capped = boxcar(*command, env={"BOXCAR_INSTRUCTION_SET": "avx2"}, status=1)
    assert "AVX-512 BF16" in capped.stderr
    with open("/proc/cpuinfo") as cpu:
        has_bf16 = "avx512_bf16" in cpu.read()
    result = boxcar(*command, status=0 if has_bf16 else 1)
    if has_bf16:
        assert "gemm_bf16" in result.stdout
        found = detect(seeded_checkpoint, vga_photos[:3], "--precision=bf16")
        assert_near(found, torchvision_detections(seeded_rcnn(), vga_photos[:3]), 0.9)
