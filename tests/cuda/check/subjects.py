"""The detectors that `make gpu-check` serves, each with its framework's answers.

Those from PyTorch are seeded where the check runs, since trained ones would not fit in the kit.
"""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from support.oracles import as_floats, upright
from support.parity import records
from support.seeded import UNSATURATED, seed_weights

# Twelve louder layers would amplify rounding, until PyTorch's float32 and float64 disagree.
QUIET_LAYERS = {"o_proj": 0.2, "mlp.fc2": 0.2, "q_proj": 0.7, "k_proj": 0.7}
# Each layer samples where the last put its boxes, so large moves would do the same.
SMALL_MOVES = {"sampling_offsets": 0.3, "layers.2": 0.1}


@dataclass
class Subject:
    path: Path
    threshold: float
    expected: list
    # What the framework finds under autocast, by Boxcar's name for the precision. It is empty for
    # a model whose half precision is held to float32's boxes alone.
    autocast: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    # The network's input for the first photo, unless it is an ONNX graph.
    first_input: np.ndarray | None = None

    def arguments(self):
        settings = self.settings | {"box_score_thresh": self.threshold}
        return [self.path, *(f"--set={key}={json.dumps(value)}" for key, value in settings.items())]


@dataclass
class Workshop:
    """Makes them. `small` shrinks images and counts of regions, for an emulated GPU."""

    folder: Path
    photos: list
    device: str
    small: bool

    def _answers(self, model, detect, halves):
        """In float32, and under each autocast."""

        @torch.inference_mode()
        def all_photos(dtype=None):
            with torch.autocast(self.device, dtype, enabled=dtype is not None):
                return [records(detect(photo, self.device)) for photo in self.photos]

        model.to(self.device)
        dtypes = {"f16": torch.float16, "bf16": torch.bfloat16}
        return all_photos(), {name: all_photos(dtypes[name]) for name in halves}

    def faster_rcnn(self, backbone, halves):
        from torchvision.models import detection

        small = {"min_size": 96, "max_size": 160, "rpn_post_nms_top_n_test": 30}
        settings = small if self.small else {}
        build = getattr(detection, f"fasterrcnn_{backbone}_fpn")
        model = build(weights=None, weights_backbone=None, **settings)
        ends = [m.block[-1][1] for m in model.modules() if getattr(m, "use_res_connect", False)]
        images = [as_floats(photo) for photo in self.photos[:2]]
        seed_weights(model, lambda _: model(images), UNSATURATED, quiet=ends)
        torch.save(model.state_dict(), path := self.folder / f"{backbone}.pth")
        first_input = model.transform(images[:1])[0].tensors[0].numpy()
        answers = self._answers(
            model, lambda p, device: model([as_floats(p).to(device)])[0], halves
        )
        return Subject(path, 0.05, *answers, settings, first_input)

    def _transformer(self, model, processor, threshold, halves):
        def detect(photo, device):
            image = upright(photo)
            outputs = model(**processor(images=image, return_tensors="pt").to(device))
            sizes = [image.size[::-1]]
            return processor.post_process_object_detection(outputs, threshold, sizes)[0]

        return self._answers(model, detect, halves)

    def detr(self, halves):
        import transformers

        transformers.logging.disable_progress_bar()
        sides = (96, 160) if self.small else (800, 1333)
        processor = transformers.DetrImageProcessor(
            size={"shortest_edge": sides[0], "longest_edge": sides[1]}
        )
        backbone = transformers.ResNetConfig(out_features=["stage4"])
        config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
        model = transformers.DetrForObjectDetection(config)
        inputs = processor(images=list(map(upright, self.photos[:2])), return_tensors="pt")
        seed_weights(model, lambda _: model(**inputs), QUIET_LAYERS, shift=1)
        for part in (model, processor):
            part.save_pretrained(self.folder / "detr")
        answers = self._transformer(model, processor, 0.05, halves)
        return Subject(self.folder / "detr", 0.05, *answers, {}, inputs.pixel_values[0].numpy())

    def rt_detr(self, halves):
        """With a ResNet-18, as an ONNX graph beside its two configs."""
        import transformers

        widths = [64, 128, 256, 512]
        backbone = transformers.RTDetrResNetConfig(
            hidden_sizes=widths, depths=[2] * 4, layer_type="basic", out_indices=[2, 3, 4]
        )
        config = transformers.RTDetrConfig(
            backbone_config=backbone,
            encoder_in_channels=widths[1:],
            hidden_expansion=0.5,
            decoder_layers=3,
            num_queries=40 if self.small else 300,
            num_labels=80,
        )
        side = 128 if self.small else 640
        processor = transformers.RTDetrImageProcessor(size={"height": side, "width": side})
        model = transformers.RTDetrForObjectDetection(config)
        pixels = processor(images=upright(self.photos[0]), return_tensors="pt").pixel_values
        spreads = QUIET_LAYERS | SMALL_MOVES
        seed_weights(model, lambda _: model(pixels), spreads, spare_layers=True, shift=1)
        for part in (config, processor):
            part.save_pretrained(folder := self.folder / "rt_detr")
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                LogitsAndBoxes(model).eval(),
                (pixels,),
                folder / "model.onnx",
                dynamo=False,
                opset_version=17,
                input_names=["pixel_values"],
                output_names=["logits", "pred_boxes"],
            )
        return Subject(folder, 0.5, *self._transformer(model, processor, 0.5, halves))

    def yolo(self, name):
        """The kit has its export, and Ultralytics' answers."""
        path = self.photos[0].with_name(f"{name}.onnx")
        return Subject(path, 0.1, json.loads(path.with_suffix(".json").read_text()))


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values):
        outputs = self.model(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


def picture(size, seed):
    """Overlapping patches of colour with some grain, as uint8 [H, W, 3]. `size` is width first."""
    random, shape = np.random.default_rng(seed), size[::-1]
    pixels = np.full((*shape, 3), random.uniform(60, 200, 3))
    for scale in np.geomspace(0.7, 0.02, 150):
        top, left = (random.uniform(-0.2, 1, 2) * shape).clip(0).astype(int)
        rows, columns = (random.uniform(0.3, 1, 2) * scale * shape).astype(int)
        patch = pixels[top : top + rows, left : left + columns]
        patch += 0.7 * (random.uniform(0, 255, 3) - patch)
    return (pixels + random.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8)
