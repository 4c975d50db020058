"""Exports of transformers' DETR and RT-DETR, against its processors around ONNX Runtime."""

import json
from types import SimpleNamespace

import pytest
import torch
import transformers
from support import heads
from support.command import boxcar, detect, operators_run
from support.gpu import detect_on_gpu
from support.onnx_files import export, session
from support.oracles import upright
from support.parity import assert_parity, records
from support.seeded import seed_weights
from torch import nn

HUB_MODEL = "facebook/detr-resnet-50"
SMALL = {"shortest_edge": 300, "longest_edge": 450}
LABELS = dict(enumerate(["zero", "猫", "two", "three"]))
SMALL_DECODER = {
    "d_model": 64,
    "decoder_ffn_dim": 64,
    "decoder_layers": 2,
    "num_queries": 30,
    "id2label": LABELS,
}
# Each layer samples where the last put its boxes, so large moves would amplify rounding.
SMALL_MOVES = {"sampling_offsets": 0.3, "layers.2": 0.1}


class Outputs(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values, pixel_mask=None):
        outputs = self.model(pixel_values=pixel_values, pixel_mask=pixel_mask)
        return outputs.logits, outputs.pred_boxes


def exported(model, processor, photo, folder, free, masked=False, **options):
    """A folder as Optimum leaves one, with the graph beside the two configs."""
    inputs = processor(images=[upright(photo)] * 2, return_tensors="pt")
    example = {name: inputs[name] for name in ["pixel_values", "pixel_mask"][: 1 + masked]}
    axes = {"pixel_values": free} | ({"pixel_mask": [0, 1, 2]} if masked else {})
    names = ["logits", "pred_boxes"]
    export(Outputs(model), example, folder / "model.onnx", axes, output_names=names, **options)
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def onnx_runtime_detections(folder, processor, photos, threshold):
    runtime, found = session(folder / "model.onnx"), []
    for image in map(upright, photos):
        inputs = processor(images=image, return_tensors="pt")
        arrays = runtime.run(None, {i.name: inputs[i.name].numpy() for i in runtime.get_inputs()})
        logits, boxes = map(torch.from_numpy, arrays)
        (result,) = processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), threshold, [image.size[::-1]]
        )
        found.append(records(result))
    return found


@pytest.mark.long
def test_the_hubs_detr(sample_photos, long_run, tmp_path):
    model = transformers.DetrForObjectDetection.from_pretrained(HUB_MODEL)
    processor = transformers.DetrImageProcessor(**{} if long_run else {"size": SMALL})
    photos = sample_photos[:8]
    folder = exported(model, processor, photos[0], tmp_path, [0, 2, 3], opset_version=17)
    found = detect(folder, photos, "--strict")
    assert_parity(found, onnx_runtime_detections(folder, processor, photos, 0.5), 0.5)
    assert all(d["label"] == model.config.id2label[d["label_id"]] for f in found for d in f)


def form_without_configs(folder):
    for config in folder.glob("*.json"):
        config.unlink()
    return json.loads(boxcar("inspect", folder, "--json").stdout)["architecture"]


def assert_fused(folder, photo, layers):
    operators = operators_run(folder, photo)
    assert (operators["DeformableAttention"], operators["GridSample"]) == (layers, 0)


def seeded(model, processor, photo, **options):
    inputs = processor(images=upright(photo), return_tensors="pt")
    return seed_weights(model, lambda model: model(**inputs), **options)


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_detr_with_its_mask(dynamo, mixed_photos, tmp_path):
    backbone = transformers.ResNetConfig(
        embedding_size=32, hidden_sizes=[32, 64, 96, 128], depths=[1] * 4, out_features=["stage4"]
    )
    small = {"d_model": 96, "encoder_ffn_dim": 200, "decoder_ffn_dim": 120, "num_queries": 37}
    config = transformers.DetrConfig(
        backbone_config=backbone, id2label=LABELS, encoder_layers=2, decoder_layers=2, **small
    )
    processor = transformers.DetrImageProcessor(size=SMALL, pad_size={"height": 460, "width": 480})
    model = seeded(transformers.DetrForObjectDetection(config), processor, mixed_photos[0])
    folder = exported(model, processor, mixed_photos[0], tmp_path, [0, 2, 3], True, dynamo=dynamo)
    found = detect(folder, mixed_photos, "--threshold", 0.1, "--strict")
    expected = onnx_runtime_detections(folder, processor, mixed_photos, 0.1)
    assert_parity(found, expected, 0.1)
    assert_parity(detect_on_gpu(folder, mixed_photos, "--threshold", 0.1), expected, 0.1)
    assert form_without_configs(folder) == "onnx:detr"


@pytest.mark.parametrize(
    ("family", "dynamo"),
    [
        ("RTDetr", False),
        pytest.param("RTDetr", True, marks=pytest.mark.long),
        pytest.param("RTDetrV2", False, marks=pytest.mark.long),
    ],
)
def test_an_rt_detr(family, dynamo, mixed_photos, tmp_path):
    widths = [32, 64, 96, 128]
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=32,
        hidden_sizes=widths,
        depths=[1] * 4,
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone,
        encoder_in_channels=widths[1:],
        encoder_hidden_dim=64,
        encoder_ffn_dim=128,
        d_model=64,
        decoder_in_channels=[64] * 3,
        decoder_ffn_dim=128,
        decoder_layers=2,
        num_queries=40,
        id2label=LABELS,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    processor = transformers.RTDetrImageProcessor(size={"height": 256, "width": 320})
    seeded(model, processor, mixed_photos[0], spreads=SMALL_MOVES, spare_layers=True)
    free = [0] if dynamo else [0, 2, 3]
    folder = exported(model, processor, mixed_photos[0], tmp_path, free, dynamo=dynamo)
    found = detect(folder, mixed_photos, "--strict")
    expected = onnx_runtime_detections(folder, processor, mixed_photos, 0.5)
    assert_parity(found, expected, 0.5)
    assert_parity(detect_on_gpu(folder, mixed_photos), expected, 0.5)
    assert {(d["label_id"], d["label"]) for f in found for d in f} <= set(LABELS.items())
    assert_fused(folder, mixed_photos[0], layers=2)
    assert form_without_configs(folder) == "onnx:rt_detr"


def small_d_fine():
    stages = {"stage_in_channels": [8, 16, 32, 48], "stage_out_channels": [16, 32, 48, 64]}
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 8, 8],
        hidden_sizes=stages["stage_out_channels"],
        stage_mid_channels=[8] * 4,
        stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4,
        out_indices=[2, 3, 4],
        **stages,
    )
    config = transformers.DFineConfig(
        backbone_config=backbone,
        encoder_in_channels=[32, 48, 64],
        encoder_hidden_dim=64,
        decoder_in_channels=[64] * 3,
        decoder_n_points=[3, 6, 3],
        encoder_ffn_dim=64,
        depth_mult=0.34,
        **SMALL_DECODER,
    )
    return transformers.DFineForObjectDetection(config), "RTDetr", 2


def small_deformable_detr():
    backbone = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 32, 64, 64], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone, encoder_layers=1, encoder_ffn_dim=64, **SMALL_DECODER
    )
    return transformers.DeformableDetrForObjectDetection(config), "DeformableDetr", 3


def small_rf_detr():
    backbone = transformers.RfDetrDinov2Config(
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=192,
        patch_size=16,
        num_windows=2,
        out_indices=[1, 2],
    )
    config = transformers.RfDetrConfig(backbone_config=backbone, group_detr=1, **SMALL_DECODER)
    return transformers.RfDetrForObjectDetection(config), "RfDetr", 2


@pytest.mark.long
@pytest.mark.parametrize("make", [small_d_fine, small_deformable_detr, small_rf_detr])
def test_other_detectors_with_deformable_attention(make, mixed_photos, tmp_path):
    model, family, layers = make()
    processor = getattr(transformers, f"{family}ImageProcessor")(size={"height": 192, "width": 192})
    photos = mixed_photos[:4]
    seeded(model, processor, photos[0], spreads=SMALL_MOVES, spare_layers=True)
    # The older exporter cannot resize a ViT's positions.
    folder = exported(model, processor, photos[0], tmp_path, [0], dynamo=family == "RfDetr")
    expected = onnx_runtime_detections(folder, processor, photos, 0.5)
    assert_parity(detect(folder, photos), expected, 0.5)
    assert_fused(folder, photos[0], layers)


def stand_in(config, processor, folder, free):
    """Those configs, beside a small network whose every query depends on the input's exact size."""

    def ending(net, pixel_values):
        table = heads.rows(net.cells(pixel_values))
        return table[..., 4:] * 2 - 2, table[..., :4].sigmoid()

    torch.manual_seed(0)
    network = heads.Network(ending, cells=heads.layer(9, 8, gain=0.3))
    example = {"pixel_values": torch.rand(1, 3, 96, 96)}
    axes = {"pixel_values": [2, 3]} if free else None
    export(network, example, folder / "model.onnx", axes, output_names=["logits", "pred_boxes"])
    (folder / "config.json").write_text(json.dumps(config))
    processor.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("model_type", "family"),
    [
        ("table-transformer", "Detr"),
        ("deformable_detr", "DeformableDetr"),
        ("conditional_detr", "ConditionalDetr"),
        ("yolos", "Yolos"),
    ],
)
def test_each_detectors_own_processor(model_type, family, sample_photos, tmp_path):
    size = {"shortest_edge": 72, "longest_edge": 100}
    processor = getattr(transformers, f"{family}ImageProcessor")(size=size, image_mean=[0.3] * 3)
    folder = stand_in({"model_type": model_type}, processor, tmp_path, free=True)
    photos = sample_photos[:4]
    expected = onnx_runtime_detections(folder, processor, photos, 0.1)
    flags = ["--set=box_detections_per_img=200"] * (family in ("Detr", "Yolos"))
    assert_parity(detect(folder, photos, "--threshold", 0.1, "--strict", *flags), expected, 0.1)


def test_a_processor_is_obeyed_without_the_models_config(sample_photos, tmp_path):
    size = {"shortest_edge": 72, "longest_edge": 100}
    processor = transformers.DetrImageProcessor(size=size, image_mean=[0.3] * 3)
    folder = stand_in({"model_type": "detr"}, processor, tmp_path, free=True)
    expected = onnx_runtime_detections(folder, processor, sample_photos[:4], 0.5)
    (folder / "config.json").write_text('{"model_type": "de')
    assert "config.json" in boxcar("inspect", folder, "--set=output_form=detr", status=1).stderr
    (folder / "config.json").unlink()
    assert_parity(detect(folder, sample_photos[:4], "--set=output_form=detr"), expected, 0.5)

    (folder / "preprocessor_config.json").unlink()
    in_bytes = ("--set=output_form=detr", "--set=image_mean=[123.7, 116.3, 103.5]")
    assert "`rescale_factor: 1`" in boxcar("inspect", folder, *in_bytes, status=1).stderr


def test_a_graph_of_one_size_is_fitted_and_padded_as_its_processor_says(sample_photos, tmp_path):
    size = {"max_height": 96, "max_width": 96}
    processor = transformers.DetrImageProcessor(size=size, pad_size={"height": 96, "width": 96})
    folder = stand_in({"model_type": "detr"}, processor, tmp_path, free=False)
    expected = onnx_runtime_detections(folder, processor, sample_photos[:4], 0.5)
    assert_parity(detect(folder, sample_photos[:4], "--strict"), expected, 0.5)

    transformers.DetrImageProcessor(size=size).save_pretrained(folder)
    assert "or set `resize: stretch`" in boxcar("inspect", folder, status=1).stderr
    boxcar("inspect", folder, "--set=resize=stretch", "--strict")
