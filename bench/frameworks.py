"""Loads a MODEL in PyTorch, and exports it for the peers that read ONNX."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch.nn.utils import fuse_conv_bn_eval

from bench.peers import is_detr


def _state_dict(saved: Any) -> dict[str, Any]:
    for key in ("model", "state_dict", "model_state_dict"):
        saved = saved.get(key, saved)
    for prefix in ("module.", "model.", "_orig_mod."):
        saved = {name.removeprefix(prefix): value for name, value in saved.items()}
    return dict(saved)


def load_faster_rcnn(model: str, architecture: str) -> Any:
    """A state dict gets its builder's default settings."""
    from torchvision.models import detection

    if model.startswith("torchvision:"):
        return getattr(detection, model.partition(":")[2])(weights="DEFAULT").eval()
    if not Path(model).is_file():
        sys.exit(
            f"{model}: the peers need a Faster R-CNN as one file; save it whole with torch.save"
        )
    if model.endswith(".safetensors"):
        from safetensors.torch import load_file

        weights = _state_dict(load_file(model))
    else:
        # Unlike Boxcar, this runs whatever code the file asks for.
        saved = torch.load(model, map_location="cpu", weights_only=False)
        if isinstance(saved, torch.nn.Module):
            return saved.eval()
        weights = _state_dict(saved)
    classes = len(weights["roi_heads.box_predictor.cls_score.weight"])
    if builder := getattr(detection, architecture, None):
        network = builder(weights=None, weights_backbone=None, num_classes=classes)
    else:
        name = architecture.removeprefix("fasterrcnn_").removesuffix("_fpn")
        backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name=name, weights=None)
        network = detection.FasterRCNN(backbone, classes)
    network.load_state_dict(weights)
    return network.eval()


@torch.no_grad()
def _join_branches(network: Any) -> None:
    """Makes one convolution of each RepVGG block, as its authors do before they deploy it."""
    for block in list(network.modules()):
        if type(block).__name__ not in (
            "RTDetrRepVggBlock",
            "RTDetrV2RepVggBlock",
            "DFineRepVggBlock",
        ):
            continue
        wide, narrow = (fuse_conv_bn_eval(b.conv, b.norm) for b in (block.conv1, block.conv2))
        wide.weight[:, :, 1:2, 1:2] += narrow.weight
        wide.bias += narrow.bias
        del block.conv1, block.conv2
        block.joined = wide
        block.forward = lambda x, block=block: block.activation(block.joined(x))


def load_detr(model: str) -> tuple[Any, Any]:
    """The network and its image processor."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = model.removeprefix("hf:")
    network = transformers.AutoModelForObjectDetection.from_pretrained(source).eval()
    _join_branches(network)
    return network, transformers.AutoImageProcessor.from_pretrained(source)


class _DetrOutputs(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.sigmoid = network.config.model_type != "detr"

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        outputs = self.network(pixel_values=pixels)
        scores = outputs.logits.sigmoid() if self.sigmoid else outputs.logits.softmax(-1)
        return scores, outputs.pred_boxes


def _keep_positions(network: Any, pixels: Any) -> None:
    """Gives a ViT its table of positions at this size, as the exporter cannot resize one."""
    for module in network.modules():
        if hasattr(module, "interpolate_pos_encoding"):
            with torch.no_grad():
                cells = module.patch_embeddings(pixels)
                tokens = torch.cat([module.cls_token, cells], dim=1)
                table = module.interpolate_pos_encoding(tokens, *pixels.shape[2:])
            module.interpolate_pos_encoding = lambda *_, table=table: table


def export(model: str, architecture: str, photos: list[Path], onnx: Path) -> None:
    """Writes `onnx`, and for a DETR, beside it, what its processor does to these photos."""
    from torchvision.transforms.functional import to_tensor

    images = [ImageOps.exif_transpose(Image.open(photo)).convert("RGB") for photo in photos]
    if is_detr(architecture):
        network, processor = load_detr(model)
        inputs = [processor(images=image, return_tensors="pt").pixel_values for image in images]
        sizes = {
            f"{image.width}x{image.height}": [pixels.shape[3], pixels.shape[2]]
            for image, pixels in zip(images, inputs, strict=True)
        }
        network, example = _DetrOutputs(network).eval(), inputs[0]
        _keep_positions(network, example)
        recipe = {"sizes": sizes, "sigmoid": network.sigmoid, "mean": [0] * 3, "std": [1] * 3}
        if processor.do_normalize:
            recipe |= {"mean": processor.image_mean, "std": processor.image_std}
        onnx.with_suffix(".json").write_text(json.dumps(recipe))
        # A model of one size is exported at that size, which lets the peers fold its tables.
        axes = {} if processor.size.get("height") else {2: "height", 3: "width"}
        outputs = ["scores", "boxes"]
    else:
        network, example = load_faster_rcnn(model, architecture), [to_tensor(images[0])]
        outputs, axes = ["boxes", "labels", "scores"], {1: "height", 2: "width"}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            (example,),
            onnx.with_suffix(".part"),
            dynamo=False,
            opset_version=17,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": axes},
        )
    onnx.with_suffix(".part").rename(onnx)


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], [Path(photo) for photo in sys.argv[4:]], Path(sys.argv[3]))
