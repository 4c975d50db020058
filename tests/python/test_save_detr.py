"""boxcar.save, for transformers' DETR."""

import boxcar
import pytest
import torch
from support import command
from support.oracles import transformers_detections, upright
from support.parity import assert_parity, records
from support.seeded import seed_weights
from torch import nn
from torchvision.transforms import v2
from transformers import (
    ConditionalDetrImageProcessor,
    ConvNextConfig,
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessor,
    ResNetConfig,
)

LABELS = dict(enumerate(["zero", "猫", "two", "three"]))
SMALL = {"shortest_edge": 160, "longest_edge": 240}
TO_FLOATS = v2.ToDtype(torch.float32, scale=True)


def own_resnet(**options):
    sizes = {"embedding_size": 16, "hidden_sizes": [32, 64, 96, 128], "depths": [1, 2, 1, 1]}
    return ResNetConfig(**sizes, **{"out_features": ["stage4"]} | options)


def detr(**config):
    small = {"d_model": 96, "encoder_ffn_dim": 100, "decoder_ffn_dim": 60, "num_queries": 37}
    layers = {"encoder_layers": 1, "decoder_layers": 2}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 3}
    config = config if "backbone" in config else {"backbone_config": own_resnet()} | config
    return DetrForObjectDetection(DetrConfig(id2label=LABELS, **small, **layers, **heads, **config))


def seeded(model, photo):
    inputs = DetrImageProcessor(size=SMALL)(images=upright(photo), return_tensors="pt")
    return seed_weights(model, lambda model: model(**inputs, output_hidden_states=True))


def detect(folder, photos):
    return command.detect(folder, photos, "--strict", "--threads", 1)


@pytest.mark.parametrize(
    ("config", "processor"),
    [
        pytest.param(
            {"backbone": "resnet18", "dilation": True},
            {"size": SMALL, "image_mean": [0.3, 0.5, 0.6], "image_std": [0.3, 0.2, 0.4]},
            id="timm",
        ),
        pytest.param(
            {
                "backbone_config": own_resnet(downsample_in_bottleneck=True),
                "activation_function": "gelu",
            },
            {"size": {"height": 150, "width": 233}, "resample": 3, "rescale_factor": 1 / 200},
            id="own-bottleneck",
        ),
        pytest.param(
            {
                "backbone_config": own_resnet(layer_type="basic", downsample_in_first_stage=True),
                "position_embedding_type": "learned",
                "auxiliary_loss": True,
            },
            {
                "size": {"max_height": 200, "max_width": 260},
                "pad_size": {"height": 210, "width": 300},
                "do_normalize": False,
            },
            id="own-basic-padded",
        ),
    ],
)
def test_parity_with_the_live_model(config, processor, sample_photos, tmp_path):
    photos = sample_photos[:3]
    model, processor = seeded(detr(**config), photos[0]), DetrImageProcessor(**processor)
    found = detect(boxcar.save(model, tmp_path, processor, box_score_thresh=0.1), photos)
    assert_parity(found, transformers_detections(model, processor, photos, 0.1), 0.1)
    assert all(one["label"] == LABELS[one["label_id"]] for image in found for one in image)


@pytest.mark.parametrize("with_processor", [False, True])
def test_a_compose_alone_or_before_the_processor(with_processor, sample_photos, tmp_path):
    photos = sample_photos[:3]
    model, processor = seeded(detr(), photos[0]), DetrImageProcessor(size=SMALL)
    rest = [v2.Grayscale(3)] if with_processor else [TO_FLOATS, v2.Normalize([0.4], [0.3])]
    steps = v2.Compose([v2.ToImage(), v2.Resize((190, 170)), *rest])
    expected = []
    for image in map(upright, photos):
        pixels = steps(image)[None]
        if with_processor:
            pixels = processor(images=pixels, return_tensors="pt")["pixel_values"]
        with torch.no_grad():
            output = model(pixel_values=pixels)
        sizes = [(image.height, image.width)]
        expected.append(records(processor.post_process_object_detection(output, 0.5, sizes)[0]))
    boxcar.save(model, tmp_path, [steps, processor] if with_processor else steps)
    assert_parity(detect(tmp_path, photos), expected, 0.5)


def test_a_loaded_model_brings_the_processor_that_was_saved_with_it(sample_photos, tmp_path):
    photos, source = sample_photos[:3], tmp_path / "source"
    seeded(detr(), photos[0]).save_pretrained(source)
    model = DetrForObjectDetection.from_pretrained(source)
    with pytest.raises(ValueError, match="give its image processor"):
        boxcar.save(model, tmp_path / "model")

    processor = DetrImageProcessor(size=SMALL)
    processor.save_pretrained(source)
    with pytest.warns(UserWarning, match="image processor of"):
        folder = boxcar.save(model, tmp_path / "model")
    assert_parity(detect(folder, photos), transformers_detections(model, processor, photos), 0.5)


@pytest.mark.long
def test_the_hubs_model(sample_photos, tmp_path):
    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    processor = DetrImageProcessor(size={"shortest_edge": 300, "longest_edge": 450})
    photos = sample_photos[:6]
    found = detect(boxcar.save(model, tmp_path, processor), photos)
    assert_parity(found, transformers_detections(model, processor, photos), 0.5)


class OwnProcessor(DetrImageProcessor):
    def resize(self, image, *arguments, **options):
        return image


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (None, "give its image processor"),
        ([v2.ToImage(), v2.Resize(64)], "leave uint8"),
        ([TO_FLOATS, DetrImageProcessor()], "do_rescale=False"),
        ([DetrImageProcessor(), TO_FLOATS], "step 1.*DetrImageProcessor"),
        (DetrImageProcessor(resample=5), "hamming"),
        (ConditionalDetrImageProcessor(), "ConditionalDetrImageProcessor"),
        (OwnProcessor(), "OwnProcessor.*`resize`"),
    ],
)
def test_preprocessing_that_cannot_be_carried_is_named(steps, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        boxcar.save(detr(), tmp_path, steps)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"backbone": "resnet10t"}, "resnet10t"),
        ({"backbone_config": ConvNextConfig(hidden_sizes=[8] * 4, depths=[1] * 4)}, "convnext"),
        ({"backbone_config": own_resnet(hidden_act="gelu")}, "hidden_act"),
        ({"backbone_config": own_resnet(out_features=["stage3"])}, "stage 3 of 4"),
        ({"activation_function": "mish"}, "mish"),
    ],
)
def test_a_config_that_cannot_be_carried_is_named(config, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        boxcar.save(detr(**config), tmp_path, DetrImageProcessor())


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("model.position_embedding", "temperature", 20),
        ("model.decoder.layernorm", "eps", 0.1),
        ("model.encoder.layers.0.mlp", "activation_fn", nn.Tanh()),
        ("model.decoder.layers.1.encoder_attn", "scaling", 1),
    ],
)
def test_a_change_that_the_config_does_not_show_is_named(path, name, value, tmp_path):
    model = detr()
    setattr(model.get_submodule(path), name, value)
    with pytest.raises(ValueError, match=f"{path}.*{name}"):
        boxcar.save(model, tmp_path, DetrImageProcessor())
