"""Parity with transformers' DETR and Table Transformer, from the hub and as people save it."""

import json

import pytest
import torch
from safetensors.torch import save_file
from support.command import boxcar, detect
from support.detr_relatives import saved
from support.oracles import transformers_detections, upright
from support.parity import assert_parity
from support.seeded import seed_weights
from transformers import (
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessor,
    ResNetConfig,
    TableTransformerConfig,
    TableTransformerForObjectDetection,
)

HUB_MODEL = "facebook/detr-resnet-50"
SMALL = {"shortest_edge": 300, "longest_edge": 450}


@pytest.fixture(scope="module")
def hub_model():
    return DetrForObjectDetection.from_pretrained(HUB_MODEL).eval()


@pytest.mark.parametrize(
    ("source", "count"),
    [("sample_photos", 4), pytest.param("coco_photos", 98, marks=pytest.mark.long)],
)
def test_the_hubs_model(source, count, hub_model, square_photo, request):
    photos = [*request.getfixturevalue(source)[:count], square_photo]
    found = detect(f"hf:{HUB_MODEL}", photos, "--strict")
    processor = DetrImageProcessor.from_pretrained(HUB_MODEL)
    assert_parity(found, transformers_detections(hub_model, processor, photos), 0.5)
    assert all(d["label"] == hub_model.config.id2label[d["label_id"]] for f in found for d in f)


def test_todays_state_dict_alone_and_inside_a_wrapper(hub_model, sample_photos, tmp_path):
    photos = sample_photos[:8]
    expected = transformers_detections(hub_model, DetrImageProcessor(size=SMALL), photos, 0.05)
    weights = hub_model.state_dict()
    assert any(".mlp.fc1." in name for name in weights)
    save_file(weights, tmp_path / "plain.safetensors")
    torch.save(
        {"state_dict": {f"model.{k}": v for k, v in weights.items()}}, tmp_path / "wrapped.ckpt"
    )
    for name in ("plain.safetensors", "wrapped.ckpt"):
        sizes = ["--set", "min_size=300", "--set", "max_size=450"]
        assert_parity(detect(tmp_path / name, photos, "--threshold", 0.05, *sizes), expected, 0.05)


def own_resnet(**options):
    sizes = {"embedding_size": 32, "hidden_sizes": [64, 128, 192, 256], "depths": [1, 2, 2, 1]}
    return ResNetConfig(**sizes, out_features=["stage4"], **options)


@pytest.mark.parametrize(
    ("config", "processor"),
    [
        pytest.param({"backbone": "resnet18"}, {}, id="timm"),
        pytest.param({"backbone": "resnet50", "dilation": True}, {}, id="dilated"),
        pytest.param(
            {
                "backbone_config": own_resnet(downsample_in_bottleneck=True),
                "activation_function": "gelu",
            },
            {"size": {"height": 250, "width": 333}, "resample": 3},
            id="own-bottleneck",
        ),
        pytest.param(
            {
                "backbone_config": own_resnet(layer_type="basic", downsample_in_first_stage=True),
                "position_embedding_type": "learned",
                "auxiliary_loss": True,
            },
            {},
            id="own-basic-learned",
        ),
        pytest.param(
            {"backbone_config": own_resnet()},
            {
                "size": {"max_height": 400, "max_width": 400},
                "pad_size": {"height": 400, "width": 420},
            },
            id="padded",
        ),
    ],
)
@pytest.mark.quick
def test_a_save_pretrained_folder(config, processor, mixed_photos, tmp_path):
    labels = dict(enumerate(["zero", "猫", "two", "three"]))
    small = {"d_model": 96, "encoder_ffn_dim": 200, "decoder_ffn_dim": 120, "num_queries": 37}
    layers = {"encoder_layers": 2, "decoder_layers": 3}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 3}
    model = DetrForObjectDetection(
        DetrConfig(id2label=labels, **small, **layers, **heads, **config)
    )
    processor = DetrImageProcessor(**{"size": SMALL} | processor)
    inputs = processor(images=upright(mixed_photos[0]), return_tensors="pt")
    seed_weights(model, lambda model: model(**inputs))
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    found = detect(tmp_path, mixed_photos, "--threshold", 0.1, "--strict")
    assert_parity(found, transformers_detections(model, processor, mixed_photos, 0.1), 0.1)
    assert {(d["label_id"], d["label"]) for f in found for d in f} <= set(labels.items())


TINY = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 30}


def test_a_dilated_model_as_transformers_4_saved_it(mixed_photos, tmp_path):
    model = DetrForObjectDetection(DetrConfig(backbone="resnet18", dilation=True, **TINY))
    processor = DetrImageProcessor(size=SMALL)
    inputs = processor(images=upright(mixed_photos[0]), return_tensors="pt")
    seed_weights(model, lambda model: model(**inputs))
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    expected = transformers_detections(model, processor, mixed_photos[:2], 0.1)

    # With from_pretrained(..., dilation=True), its backbone_kwargs had no output_stride.
    config = json.loads((tmp_path / "config.json").read_text()) | {
        "transformers_version": "4.46.3",
        "use_timm_backbone": True,
        "backbone": "resnet18",
        "backbone_config": None,
        "backbone_kwargs": {"in_chans": 3, "out_indices": [1, 2, 3, 4]},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_parity(detect(tmp_path, mixed_photos[:2], "--threshold", 0.1), expected, 0.1)


TABLES = "microsoft/table-transformer-detection"


def test_the_hubs_table_transformer(sample_photos):
    model = TableTransformerForObjectDetection.from_pretrained(TABLES).eval()
    processor = DetrImageProcessor.from_pretrained(TABLES)
    photos = sample_photos[:4]
    # Photos have no tables, so most of its scores are too low for the usual margin.
    found = detect(f"hf:{TABLES}", photos, "--strict", "--threshold", 0)
    assert_parity(found, transformers_detections(model, processor, photos, 0), -0.01)
    assert {d["label"] for f in found for d in f} <= {"table", "table rotated"}


def test_a_longest_edge_alone_is_the_size_to_fit(mixed_photos, tmp_path):
    size = {"max_height": 240, "max_width": 240}
    model, processor = saved("TableTransformer", tmp_path, mixed_photos[0], {}, {"size": size})
    path = tmp_path / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"size": {"longest_edge": 240}}))
    found = detect(tmp_path, mixed_photos, "--threshold", 0.1, "--strict")
    assert_parity(found, transformers_detections(model, processor, mixed_photos, 0.1), 0.1)


@pytest.mark.parametrize("auxiliary_loss", [False, True])
def test_a_table_transformer_is_known_by_its_weights(auxiliary_loss, mixed_photos, tmp_path):
    config = TableTransformerConfig(
        backbone_config=own_resnet(), auxiliary_loss=auxiliary_loss, **TINY | {"decoder_layers": 2}
    )
    model, processor = TableTransformerForObjectDetection(config), DetrImageProcessor(size=SMALL)
    inputs = processor(images=upright(mixed_photos[0]), return_tensors="pt")
    seed_weights(model, lambda model: model(**inputs))
    expected = transformers_detections(model, processor, mixed_photos, 0.1)
    model.save_pretrained(tmp_path / "folder")
    processor.save_pretrained(tmp_path / "folder")
    found = detect(tmp_path / "folder", mixed_photos, "--threshold", 0.1, "--strict")
    assert_parity(found, expected, 0.1)

    weights = {f"model.{k}": v for k, v in model.state_dict().items()}
    torch.save({"state_dict": weights}, tmp_path / "a.ckpt")
    settings = {"encoder_attention_heads": 8, "decoder_attention_heads": 8, "min_size": 300}
    settings |= {"max_size": 450, "auxiliary_loss": auxiliary_loss}
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    assert_parity(
        detect(tmp_path / "a.ckpt", mixed_photos, "--threshold=0.1", *flags), expected, 0.1
    )

    path = tmp_path / "folder/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_type": "detr"}))
    assert "as a Table Transformer's does" in boxcar("inspect", path.parent, status=1).stderr
