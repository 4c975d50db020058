"""RT-DETR, RT-DETRv2 and D-FINE, against transformers, and Ultralytics' RT-DETR against its own."""

import copy
import functools
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from PIL import Image
from support.command import assert_bad_settings_are_refused, boxcar, detect
from support.gpu import detect_on_gpu
from support.oracles import transformers_detections, upright
from support.parity import assert_parity
from support.quantize import ANY_DROP, quantize, share_in_int8
from support.rt_detr import (
    authors_state_dict,
    hgnet,
    resnet,
    seed_detector,
    seeded_model,
    small_config,
    stock_config,
)
from support.server import as_dicts, serve
from support.yolo import import_ultralytics, save_checkpoint, ultralytics_detections
from torchvision.transforms.v2 import functional
from transformers import RTDetrImageProcessor

LONG = pytest.mark.long
SIZE = {"height": 192, "width": 256}


@pytest.fixture(scope="module")
def photos(sample_photos):
    return sample_photos[:3]


def saved(config, photos, folder, **processing):
    """The seeded model, and what transformers finds with it."""
    processor = RTDetrImageProcessor(**{"size": SIZE} | processing)
    model = seeded_model(config, processor, photos)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, transformers_detections(model, processor, photos)


def inspected(model, *flags):
    return json.loads(boxcar("inspect", model, "--json", *flags).stdout)


@pytest.fixture(scope="module", params=["RTDetrV2", "DFine"])
def small(request, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    config = small_config(request.param, hgnet() if request.param == "DFine" else resnet())
    return folder, *saved(config, photos, folder)


@pytest.mark.quick
def test_a_save_pretrained_folder(small, photos):
    folder, model, expected = small
    found = detect(folder, photos, "--strict")
    assert_parity(found, expected, 0.5)
    assert all(d["label"] == model.config.id2label[d["label_id"]] for f in found for d in f)


def test_on_the_emulated_gpu(small, photos):
    folder, _, expected = small
    assert_parity(detect_on_gpu(folder, photos), expected, 0.5)


def test_neighbours_in_a_batch_change_nothing(small, photos):
    folder, _, expected = small
    with serve(folder) as server, ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda photo: as_dicts(server.detect(photo)), photos * 4))
    assert_parity(found, expected * 4, 0.5)
    assert found == found[:3] * 4


def test_a_bare_state_dict_shows_its_version(small, photos, tmp_path):
    _, model, expected = small
    torch.save(model.state_dict(), path := tmp_path / "weights.pth")
    given = ["--set", "fixed_size=[256, 192]", "--set", "num_queries=40"]
    assert_parity(detect(path, photos, *given), expected, 0.5)
    names = {"rt_detr_v2": "rt_detr_v2_resnet12vd", "d_fine": "d_fine_hgnet_v2"}
    assert inspected(path)["architecture"] == names[model.config.model_type]
    assert "decoder_method" in boxcar("inspect", path, "--strict", status=1).stderr


def test_it_is_quantized(small, photos, sample_photos, tmp_path):
    folder, _, _ = small
    quantize(folder, sample_photos[:12], tmp_path / "int8", *ANY_DROP)
    assert share_in_int8(tmp_path / "int8", photos[0]) > 0.5
    assert [len(found) for found in detect(tmp_path / "int8", photos)] == [40] * 3


UNUSUAL = {
    "encoder_layers": 2,
    "encode_proj_layers": [1, 2],
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "normalize_before": True,
    "positional_encoding_temperature": 50,
    "activation_function": "gelu",
    "encoder_activation_function": "relu",
    "decoder_activation_function": "silu",
    "layer_norm_eps": 0.05,
    "batch_norm_eps": 0.1,
    "hidden_expansion": 0.5,
}


@pytest.mark.parametrize(
    ("family", "backbone", "options", "processing"),
    [
        pytest.param(
            "RTDetr",
            resnet(layer_type="bottleneck", widths=(32, 48, 64, 96), downsample_in_bottleneck=True),
            UNUSUAL | {"num_feature_levels": 5, "decoder_n_points": 2},
            {"do_normalize": True, "resample": 3},
            id="v1-unusual",
        ),
        pytest.param(
            "RTDetrV2",
            hgnet(use_learnable_affine_block=False),
            {"decoder_method": "discrete", "decoder_offset_scale": 0.8, "eval_size": 640},
            {"size": {"max_height": 256, "max_width": 256}, "do_pad": True}
            | {"pad_size": {"height": 256, "width": 256}},
            id="v2-discrete-padded",
        ),
        pytest.param(
            "DFine",
            hgnet(out_indices=[3, 4]),
            UNUSUAL
            | {"encode_proj_layers": [0], "d_model": 48, "decoder_n_points": [2, 5]}
            | {"decoder_layers": 3, "max_num_bins": 12, "top_prob_values": 3}
            | {"reg_scale": 6.0, "up": 0.7, "lqe_layers": 3},
            {},
            id="d-fine-unusual",
        ),
        pytest.param(
            "RTDetr",
            resnet(downsample_in_first_stage=True),
            {"encoder_layers": 0, "num_queries": 1000},
            {"size": {"height": 448, "width": 896}},
            id="v1-with-cells-outside",
        ),
    ],
)
def test_the_config_and_the_processor_are_obeyed(
    family, backbone, options, processing, photos, tmp_path
):
    _, expected = saved(small_config(family, backbone, **options), photos, tmp_path, **processing)
    assert_parity(detect(tmp_path, photos, "--strict"), expected, 0.5)


@LONG
@pytest.mark.parametrize(
    ("family", "size"),
    [
        *[("RTDetr", "r34"), ("RTDetr", "r50"), ("RTDetrV2", "r18"), ("RTDetrV2", "r101")],
        *(("DFine", size) for size in "nsmlx"),
    ],
)
def test_stock_sizes(family, size, photos, tmp_path):
    side = 640 if size in ("r18", "n", "s") else 320
    config = stock_config(family, size)
    _, expected = saved(config, photos[:2], tmp_path, size={"height": side, "width": side})
    assert_parity(detect(tmp_path, photos[:2], "--strict"), expected, 0.5)


@pytest.mark.parametrize("small", ["RTDetrV2"], indirect=True)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "rt_detr"}, ["rt_detr_v2_resnet12vd", "architecture"]),
        ({"model_type": "d_fine"}, ["rt_detr_v2_resnet12vd", "architecture"]),
        ({"decoder_layers": 6}, ["decoder_layers", "the weights have 2", "use the config"]),
        ({"decoder_n_points": 3}, ["decoder_n_points", "use the config"]),
        ({"decoder_attention_heads": 4}, ["4 heads", "use the config"]),
        ({"use_focal_loss": False}, ["use_focal_loss", "ONNX"]),
        ({"backbone_config": {"model_type": "swin"}}, ["swin", "ResNet-vd or HGNetV2"]),
        ({"backbone_config": {"out_indices": [1, 2, 3]}}, ["out_indices", "last stages"]),
        ({"backbone_config": {"hidden_act": "gelu"}}, ["hidden_act", "export"]),
    ],
)
def test_a_config_that_cannot_be_served_says_why(small, change, words, tmp_path):
    folder = shutil.copytree(small[0], tmp_path / "changed")
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    error = boxcar("inspect", folder, status=1).stderr
    assert all(word in error for word in words), error


def authors_detections(model, photos, height, width, threshold):
    """With Pillow's resize, and positions that count the cells as if the sides were exchanged."""

    class AuthorsProcessor(RTDetrImageProcessor):
        def __call__(self, images, **_):
            resized = images.resize((width, height), Image.Resampling.BILINEAR)
            return {"pixel_values": functional.pil_to_tensor(resized)[None] / 255}

    def exchange(module, arguments, named):
        return arguments, named | {"width": named["height"], "height": named["width"]}

    positions = model.model.encoder.aifi[0].position_embedding
    with positions.register_forward_pre_hook(exchange, with_kwargs=True):
        return transformers_detections(model, AuthorsProcessor(), photos, threshold)


@pytest.mark.parametrize(
    ("family", "backbone", "threshold"),
    [
        pytest.param("RTDetr", resnet(), 0.6, id="v1"),
        pytest.param("RTDetrV2", hgnet(), 0.6, id="v2"),
        pytest.param("DFine", hgnet(), 0.4, id="d-fine"),
    ],
)
def test_the_authors_checkpoint_serves_its_moving_average(
    family, backbone, threshold, photos, tmp_path
):
    points = {"decoder_n_points": [3, 6, 3]} if family == "DFine" else {}
    config = small_config(family, backbone, num_queries=300, **points)
    model = seeded_model(config, RTDetrImageProcessor(size=SIZE), photos)
    average = authors_state_dict(model, **SIZE)
    plain = average | {"decoder.dec_score_head.1.bias": torch.full([5], -100.0)}
    path = tmp_path / "checkpoint0011.pth"
    torch.save({"model": plain, "ema": {"module": average, "updates": 9}, "last_epoch": 11}, path)

    # The first version keeps no anchors, from which the size follows.
    size = ["--set", "fixed_size=[256, 192]"] if family == "RTDetr" else []
    expected = authors_detections(model, photos, **SIZE, threshold=threshold)
    assert_parity(detect(path, photos, *size), expected, threshold)
    assert detect(path, photos, *size, "--set", "weights_key=model") == [[]] * 3


def as_deim(model):
    """With SiLU in the heads, and for RT-DETRv2 a third layer in that for positions."""

    def through(layers, x):
        for layer in layers[:-1]:
            x = torch.nn.functional.silu(layer(x))
        return layers[-1](x)

    if model.config.model_type == "rt_detr_v2":
        model.model.decoder.query_pos_head.layers.append(torch.nn.Linear(32, 32))
    for name, module in model.named_modules():
        if re.search(r"(bbox_head|query_pos_head|bbox_embed\.\d|reg_conf)$", name):
            module.forward = functools.partial(through, module.layers)
    return model


@pytest.mark.parametrize("family", ["RTDetrV2", "DFine"])
def test_deim_is_told_from_its_twin(family, photos, tmp_path):
    config = small_config(family, hgnet(), num_queries=300, decoder_activation_function="silu")
    model = as_deim(seeded_model(config, RTDetrImageProcessor(size=SIZE), photos))
    checkpoint = {"model": authors_state_dict(model, **SIZE), "optimizer": {"param_groups": []}}
    torch.save(checkpoint, path := tmp_path / "best_stg2.pth")
    named = ["--set", "architecture=deim"] if family == "DFine" else []
    expected = authors_detections(model, photos, **SIZE, threshold=0.4)
    assert_parity(detect(path, photos, *named), expected, 0.4)
    if not named:
        return
    assert "architecture=deim" in boxcar("inspect", path, status=1).stderr
    for state, warns in [({"optimizer": None}, True), ({"lr_scheduler": {"gamma": 0.1}}, False)]:
        torch.save(checkpoint | state, path)
        result = boxcar("inspect", path)
        assert ("architecture=deim" in result.stdout + result.stderr) == warns


def test_the_authors_r50_m_predicts_with_its_third_layer(photos, tmp_path):
    backbone = resnet((3, 4, 6, 3), "bottleneck", (32, 48, 64, 96))
    config = small_config("RTDetrV2", backbone, decoder_layers=6, hidden_expansion=0.5)
    model = seeded_model(config, RTDetrImageProcessor(size=SIZE), photos)
    torch.save({"model": authors_state_dict(model, **SIZE)}, path := tmp_path / "m.pth")
    shorter = copy.deepcopy(model)
    del shorter.model.decoder.layers[3:]
    for oracle, flags in [(shorter, []), (model, ["--set", "eval_idx=-1"])]:
        expected = authors_detections(oracle, photos, **SIZE, threshold=0.6)
        assert_parity(detect(path, photos, "--set", "num_queries=40", *flags), expected, 0.6)
    error = boxcar("inspect", path, "--set", "decoder_method=discrete", status=1).stderr
    assert "square" in error


@pytest.mark.parametrize("small", ["DFine"], indirect=True)
@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("decoder.anchors", torch.zeros(1, 77, 4), ["anchors", "fixed_size"]),
        ("decoder.decoder.layers.0.cross_attn.num_points_scale", torch.zeros(12), ["damaged"]),
        ("encoder.fpn_blocks.0.cv1.conv.weight", torch.zeros(64, 9, 1, 1), ["1x1", "64"]),
        ("decoder.dec_bbox_head.1.layers.0.bias", torch.full([32], torch.nan), ["NaN"]),
    ],
)
def test_damaged_weights_are_named(small, name, tensor, words, tmp_path):
    torch.save(authors_state_dict(small[1], **SIZE) | {name: tensor}, path := tmp_path / "a.pth")
    error = boxcar("inspect", path, status=1).stderr
    assert all(word in error for word in words), error


def ultralytics_network(config, photos, side, head=None):
    """`head` has RTDETRDecoder's arguments after its channels."""
    ultralytics = import_ultralytics()
    from ultralytics.nn import modules, tasks

    (path,) = Path(ultralytics.__file__).parent.glob(f"cfg/models/*/{config}.yaml")
    network = tasks.RTDETRDetectionModel(str(path), nc=7, verbose=False)
    if head:
        old = network.model[-1]
        new = modules.RTDETRDecoder(7, [level[0].in_channels for level in old.input_proj], **head)
        new.f, new.i, new.type = old.f, old.i, old.type
        network.model[-1] = new
    images = (functional.pil_to_tensor(upright(photo).resize((side, side))) for photo in photos)
    batch = torch.stack(list(images)) / 255
    seed_detector(network, lambda network: network(batch))
    network.args = {"task": "detect"}  # As training sets it.
    network.names = {i: f"thing {i}" for i in range(7)}
    return network


NARROW_HEAD = {"hd": 48, "nq": 60, "ndp": 3, "nh": 4, "ndl": 3, "d_ffn": 64}


@pytest.mark.parametrize(
    ("config", "side", "head"),
    [
        ("yolov8-rtdetr", 160, NARROW_HEAD | {"eval_idx": 1, "act": torch.nn.GELU()}),
        ("yolov8-rtdetr", 96, NARROW_HEAD | {"nq": 300, "learnt_init_query": True}),
        pytest.param("rtdetr-l", 320, None, marks=LONG),
        pytest.param("rtdetr-x", 192, None, marks=LONG),
        pytest.param("rtdetr-resnet50", 192, None, marks=LONG),
    ],
)
def test_ultralytics_checkpoints(config, side, head, photos, tmp_path):
    network = ultralytics_network(config, photos, side, head)
    path = save_checkpoint(network, tmp_path / "best.pt", side)
    found = detect(path, photos, "--strict")
    assert_parity(found, ultralytics_detections(path, photos, loader="RTDETR"), 0.25)
    assert all(d["label"] == f"thing {d['label_id']}" for image in found for d in image)
    assert inspected(path)["architecture"] == "yolo_rt_detr"

    network.model[-1].query_pos_head.act = torch.nn.Tanh()
    error = boxcar("inspect", save_checkpoint(network, path, side), status=1).stderr
    assert "query_pos_head.act" in error


@pytest.mark.parametrize("trained_at", [160, 192])
def test_anchors_that_a_checkpoint_keeps_count_only_at_their_size(trained_at, photos, tmp_path):
    network = ultralytics_network("yolov8-rtdetr", photos, 160, NARROW_HEAD)
    network.model[-1].anchors += 0.05  # Much more than half precision moves them.
    path = save_checkpoint(network, tmp_path / "best.pt", trained_at)
    assert_parity(detect(path, photos), ultralytics_detections(path, photos, loader="RTDETR"), 0.25)


def test_bad_settings_are_refused(small):
    assert_bad_settings_are_refused(small[0])
