"""boxcar.verify and boxcar.save, for the detectors of queries that need no saving."""

import boxcar
import pytest
import torch
from support import detr_relatives, rt_detr, yolo
from support.oracles import upright
from support.paths import BOXCAR
from torchvision.transforms.v2 import functional
from transformers import RTDetrImageProcessor


def saved(kind, folder, photos):
    if kind in ("TableTransformer", "ConditionalDetr", "DeformableDetr"):
        return detr_relatives.saved(kind, folder, photos[0])
    backbone = rt_detr.hgnet() if kind == "DFine" else rt_detr.resnet()
    processor = RTDetrImageProcessor(size={"height": 160, "width": 192})
    model = rt_detr.seeded_model(rt_detr.small_config(kind, backbone), processor, photos)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize(
    "kind", ["TableTransformer", "ConditionalDetr", "DeformableDetr", "RTDetr", "RTDetrV2", "DFine"]
)
def test_one_of_transformers(kind, sample_photos, tmp_path):
    photos = sample_photos[:3]
    model, processor = saved(kind, tmp_path, photos)
    report = boxcar.verify(model, tmp_path, photos, executable=BOXCAR)
    assert report, report

    for settings, stage in [
        ("interpolation: bicubic", "input"),
        ("batch_norm_eps: 0.1", "features"),
        ("box_detections_per_img: 7", "boxes"),
    ]:
        if stage == "boxes" and kind in ("ConditionalDetr", "DeformableDetr"):
            settings = "activation_function: silu"  # Their processors take that count too.
        (tmp_path / "model.yaml").write_text(f"format: 1\n{settings}")
        assert boxcar.verify(model, tmp_path, photos, processor, executable=BOXCAR).stage == stage

    with pytest.raises(TypeError, match="loads that folder as it is"):
        boxcar.save(model, tmp_path / "other", processor)


def test_ultralytics_rt_detr(sample_photos, tmp_path):
    photos, ultralytics = sample_photos[:3], yolo.import_ultralytics()
    from ultralytics.nn import tasks

    network = tasks.RTDETRDetectionModel("yolov8n-rtdetr.yaml", nc=7, verbose=False)
    images = [functional.pil_to_tensor(upright(photo).resize((160, 160))) for photo in photos]
    rt_detr.seed_detector(network, lambda network: network(torch.stack(images) / 255))
    network.args = {"task": "detect"}  # As training sets it.
    path = yolo.save_checkpoint(network, tmp_path / "best.pt", 160)
    model = ultralytics.RTDETR(path)
    report = boxcar.verify(model, path, photos, executable=BOXCAR)
    assert report, report
    (tmp_path / "model.yaml").write_text("format: 1\nchannel_order: bgr")
    assert boxcar.verify(model, path, photos, executable=BOXCAR).stage == "input"
