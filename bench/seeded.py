"""Stock real-time DETRs with seeded weights, for when the trained ones cannot be downloaded."""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from support.oracles import upright
from support.seeded import seed_weights

# Each layer samples where the last put its boxes, so large moves would amplify rounding.
SMALL_MOVES = {"sampling_offsets": 0.3, "layers.2": 0.1}
DETECTIONS_A_PHOTO = 30


def _rt_detr() -> tuple[Any, Any]:
    backbone = transformers.RTDetrResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
    )
    return config, transformers.RTDetrImageProcessor()


def _d_fine() -> tuple[Any, Any]:
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 16, 16],
        hidden_sizes=[64, 256, 512, 1024],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 2, 1],
        stage_numb_of_layers=[3] * 4,
        use_learnable_affine_block=True,
        out_indices=[2, 3, 4],
    )
    config = transformers.DFineConfig(
        backbone_config=backbone,
        encoder_in_channels=[256, 512, 1024],
        hidden_expansion=0.5,
        depth_mult=0.34,
        decoder_layers=3,
        decoder_n_points=[3, 6, 3],
        num_labels=80,
    )
    return config, transformers.RTDetrImageProcessor()


def _rf_detr() -> tuple[Any, Any]:
    backbone = transformers.RfDetrDinov2Config(
        hidden_size=384,
        num_attention_heads=6,
        image_size=384,
        patch_size=16,
        num_windows=2,
        out_indices=[3, 6, 9, 12],
    )
    config = transformers.RfDetrConfig(
        backbone_config=backbone, decoder_layers=2, decoder_n_points=2, num_labels=91
    )
    return config, transformers.RfDetrImageProcessor(size={"height": 384, "width": 384})


CONFIGS = {"rt-detr": _rt_detr, "d-fine": _d_fine, "rf-detr": _rf_detr}


@torch.no_grad()
def write(name: str, photos: list[Path], folder: Path) -> None:
    """The batch norms, and the scale of each layer, are fitted to the photos."""
    torch.manual_seed(0)
    config, processor = CONFIGS[name]()
    model = transformers.AutoModelForObjectDetection.from_config(config)
    for key, parameter in model.named_parameters():
        if key.endswith("lab.bias"):
            parameter.normal_(0, 0.2)  # Left at 0, it would keep zeros that training does not.
        elif key.endswith("lambda1"):
            parameter.uniform_(0.1, 0.5)
    inputs = processor(images=[upright(photo) for photo in photos], return_tensors="pt")
    seed_weights(model, lambda model: model(**inputs), SMALL_MOVES, spare_layers=True)
    if name == "rf-detr":
        # A near tie among the best cells swaps two queries' boxes, which alike queries hide.
        model.model.reference_point_embed.weight.zero_()
        model.model.query_feat.weight[1:] = model.model.query_feat.weight[0]

    head = model.class_embed if name == "rf-detr" else model.class_embed[-1]
    best = model(**inputs).logits.flatten().topk(DETECTIONS_A_PHOTO * len(photos)).values
    head.bias -= best[-1]
    unfinished = folder.with_suffix(".part")
    model.save_pretrained(unfinished)
    processor.save_pretrained(unfinished)
    unfinished.rename(folder)


if __name__ == "__main__":
    write(sys.argv[1], [Path(photo) for photo in sys.argv[3:]], Path(sys.argv[2]))
