"""Loads a MODEL in PyTorch, and exports it for the peers that read ONNX."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps


def is_detr(architecture: str) -> bool:
    return architecture.startswith("detr")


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


def load_detr(model: str) -> tuple[Any, Any]:
    """The network and its image processor."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = model.removeprefix("hf:")
    network = transformers.DetrForObjectDetection.from_pretrained(source)
    return network.eval(), transformers.AutoImageProcessor.from_pretrained(source)


class _DetrOutputs(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        outputs = self.network(pixel_values=pixels)
        return outputs.logits.softmax(-1), outputs.pred_boxes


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
        recipe = {"sizes": sizes, "mean": processor.image_mean, "std": processor.image_std}
        onnx.with_suffix(".json").write_text(json.dumps(recipe))
        network, example = _DetrOutputs(network).eval(), inputs[0]
        outputs, axes = ["scores", "boxes"], {2: "height", 3: "width"}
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
