"""Parity for the checkpoints of facebookresearch/detr, microsoft/table-transformer and detrex."""

import argparse
import functools
import json

import pytest
import torch
import transformers
import yaml
from support import detr_authors as authors
from support.command import assert_bad_settings_are_refused, boxcar, detect
from support.detr_relatives import CALM, QUIET
from support.gpu import detect_on_gpu
from support.oracles import upright
from support.parity import assert_parity
from support.quantize import ANY_DROP, quantize, share_in_int8
from support.seeded import seed_weights

# With these, a wide photo's short side is capped, and rounded before its long side is worked out.
SIZES = ["--set=min_size=250", "--set=max_size=301"]
DETR_PIXELS = functools.partial(authors.detr_pixels, shortest=250, longest=301)
DINO_PIXELS = functools.partial(authors.dino_pixels, shortest=250, longest=301)
LOW = ["--threshold", 0.3]


def seeded_detr(kind, photo, **options):
    small = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "num_queries": 30}
    small |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "backbone": "resnet18"}
    config = getattr(transformers, f"{kind}Config")(**small | options)
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    return seed_weights(model, lambda model: model(DETR_PIXELS(upright(photo))))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Detr", {"dilation": True}),
        ("Detr", {"position_embedding_type": "learned"}),
        ("TableTransformer", {}),
    ],
)
def test_a_checkpoint_with_its_args(kind, options, mixed_photos, tmp_path):
    model = seeded_detr(kind, mixed_photos[0], **options)
    dilation, pre_norm = "dilation" in options, kind != "Detr"
    args = argparse.Namespace(nheads=4, dilation=dilation, pre_norm=pre_norm, lr=1e-4)
    torch.save({"model": authors.original_weights(model), "args": args}, tmp_path / "a.pth")
    found = detect(tmp_path / "a.pth", mixed_photos, *LOW, *SIZES, "--strict")
    assert_parity(found, authors.original_detections(model, mixed_photos, DETR_PIXELS, 0.3), 0.3)


def test_trained_weights_without_args(sample_photos, tmp_path):
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    torch.save({"model": authors.original_weights(model)}, tmp_path / "a.pth")
    photos = sample_photos[:4]
    found = detect(tmp_path / "a.pth", photos, "--threshold=0.1", *SIZES)
    assert_parity(found, authors.original_detections(model, photos, DETR_PIXELS, 0.1), 0.1)
    report = boxcar("inspect", tmp_path / "a.pth")
    assert "--set dilation=true" in report.stdout + report.stderr


@pytest.mark.parametrize(("queries", "side"), [(15, 800), (125, 1000)])
def test_the_table_transformers_own_file(queries, side, mixed_photos, tmp_path):
    model = seeded_detr("TableTransformer", mixed_photos[0], num_queries=queries)
    torch.save(authors.original_weights(model), tmp_path / "a.pth")
    heads = ["--set=encoder_attention_heads=4", "--set=decoder_attention_heads=4"]
    pixels, photos = functools.partial(authors.table_pixels, longest=side), mixed_photos[:2]
    found = detect(tmp_path / "a.pth", photos, "--threshold=0", *heads)
    assert_parity(found, authors.original_detections(model, photos, pixels, 0), 0)
    report = boxcar("inspect", tmp_path / "a.pth", "--json", *heads, "--set=architecture=detr")
    assert json.loads(report.stdout)["settings"]["interpolation"]["value"] == "pillow-bilinear"


def seeded_dino(photo, **options):
    torch.manual_seed(0)
    model, pixels = authors.Dino(**options), DINO_PIXELS(upright(photo))
    return seed_weights(model, lambda model: model(pixels), CALM, spare_layers=True)


def lazy_config(changes):
    """What LazyConfig.save writes of the parts that count."""
    step = {"_target_": "detectron2.data.transforms.ResizeShortestEdge"}
    step |= {"short_edge_length": 250, "max_size": 301}
    model = {
        "_target_": "projects.dino.modeling.DINO",
        "num_queries": 60,
        "position_embedding": {
            "_target_": "detrex.layers.PositionEmbeddingSine",
            "normalize": True,
            "offset": -0.5,
        },
        "transformer": {
            "_target_": "projects.dino.modeling.DINOTransformer",
            "two_stage_num_proposals": "${..num_queries}",
        },
    }
    mapper = {"augmentation": [step], "img_format": "RGB"}
    config = {"model": model, "dataloader": {"test": {"mapper": mapper}}}
    for key, value in changes.items():
        *path, last = key.split(".")
        functools.reduce(lambda part, name: part.setdefault(name, {}), path, config)[last] = value
    tagged = "optimizer:\n  params: {lr_factor_func: !!python/name:None.%3Clambda%3E '', a: 0}\n"
    return yaml.dump(config, default_flow_style=None) + tagged


def write_dino(model, folder, changes=None):
    torch.save({"model": model.detrex_weights(), "iteration": 9}, folder / "model_final.pth")
    (folder / "config.yaml").write_text(lazy_config(changes or {}))
    return folder / "model_final.pth"


@pytest.fixture(scope="module")
def dino(mixed_photos):
    model = seeded_dino(mixed_photos[0])
    return model, authors.dino_detections(model, mixed_photos, DINO_PIXELS, 0.3)


def test_dino_on_both_backends(dino, mixed_photos, tmp_path):
    model, expected = dino
    path = write_dino(model, tmp_path)
    assert_parity(detect(path, mixed_photos, *LOW, "--strict"), expected, 0.3)
    assert_parity(detect_on_gpu(path, mixed_photos[:2], *LOW), expected[:2], 0.3)


def test_dino_of_five_scales_and_other_positions(mixed_photos, tmp_path):
    model = seeded_dino(mixed_photos[0], scales=5, temperature=20, offset=0, learned_queries=False)
    changes = {"model.position_embedding.temperature": 20, "model.position_embedding.offset": 0}
    found = detect(write_dino(model, tmp_path, changes), mixed_photos, *LOW, "--strict")
    assert_parity(found, authors.dino_detections(model, mixed_photos, DINO_PIXELS, 0.3), 0.3)


@pytest.mark.long
def test_dino_at_its_stock_size_without_a_config(mixed_photos, tmp_path):
    stock = {"width": 256, "queries": 900, "layers": 6, "classes": 80}
    torch.manual_seed(0)
    model = authors.Dino(resnet={"depths": [3, 4, 6, 3]}, **stock)

    # Some of 900 cells nearly tie, and swap their queries if the input's last bit changes. So here
    # the queries are all alike, and the small models check their order.
    def run(model):
        queries = model.model.tgt_embed.weight
        queries[1:] = queries[0]
        model(authors.dino_pixels(upright(mixed_photos[0])))

    seed_weights(model, run, CALM | QUIET | {"layers.2": 0.1}, spare_layers=True)
    torch.save({"model": model.detrex_weights()}, tmp_path / "a.pth")
    expected = authors.dino_detections(model, mixed_photos[:2], authors.dino_pixels, 0.5)
    floor = max(0.5, *(found[-1]["score"] for found in expected))
    assert_parity(detect(tmp_path / "a.pth", mixed_photos[:2]), expected, floor - 0.009)


def test_dinos_moving_average_is_served_when_asked_for(dino, mixed_photos, tmp_path):
    model, expected = dino
    weights = model.detrex_weights()
    # detrex's average has each head once, under the decoder.
    average = {k: v for k, v in weights.items() if not k.startswith(("class_embed", "bbox_embed"))}
    plain = {name: tensor * 0.5 for name, tensor in weights.items()}
    torch.save({"model": plain, "ema_state": average}, tmp_path / "a.pth")
    asked = {"enabled": True, "use_ema_weights_for_eval_only": True}
    (tmp_path / "config.yaml").write_text(lazy_config({"train.model_ema": asked}))
    assert "weights_key=ema_state" in boxcar("inspect", tmp_path / "a.pth", status=1).stderr
    found = detect(tmp_path / "a.pth", mixed_photos, *LOW, "--set=weights_key=ema_state")
    assert_parity(found, expected, 0.3)


def test_dino_can_be_quantized(dino, mixed_photos, sample_photos, tmp_path):
    model, expected = dino
    quantize(write_dino(model, tmp_path), sample_photos[:12], tmp_path / "small", *ANY_DROP)
    assert share_in_int8(tmp_path / "small", mixed_photos[0]) > 0.2
    found = detect(tmp_path / "small", mixed_photos, "--strict")
    for ours, theirs in zip(found, expected, strict=True):
        assert ours[0]["score"] == pytest.approx(theirs[0]["score"], abs=0.1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model.num_queries": 900}, "but the weights have 60 queries"),
        ({"model.backbone._target_": "a.SwinTransformer"}, "'SwinTransformer' in place of"),
        ({"model.position_embedding.normalize": False}, "normalize is not true"),
        ({"model.num_queries": "${model.num_queries}"}, "in a circle"),
        ({"dataloader.test.mapper.img_format": "YUV-BT.601"}, "img_format"),
    ],
)
def test_a_lazy_config_that_does_not_fit_is_refused(changes, words, dino, tmp_path):
    assert words in boxcar("inspect", write_dino(dino[0], tmp_path, changes), status=1).stderr


@pytest.mark.parametrize(
    ("dropped", "words"),
    [("backbone.", "not detectron2's ResNet"), ("label_enc.", "other than DINO")],
)
def test_detrexs_other_models_are_refused(dropped, words, dino, tmp_path):
    weights = {k: v for k, v in dino[0].detrex_weights().items() if not k.startswith(dropped)}
    torch.save({"model": weights}, tmp_path / "a.pth")
    assert words in boxcar("inspect", tmp_path / "a.pth", status=1).stderr


def test_dinos_bad_settings_are_refused(dino, tmp_path):
    assert_bad_settings_are_refused(write_dino(dino[0], tmp_path))
