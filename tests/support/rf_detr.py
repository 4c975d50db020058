"""Seeded RF-DETRs from the rfdetr package, which then downloads nothing."""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

import rfdetr
import torch
from rfdetr.models.backbone import dinov2

from support.oracles import as_floats, upright
from support.parity import records
from support.seeded import seed_weights

# Small moves and offsets keep the decoder from amplifying rounding.
SPREADS = {
    "sampling_offsets": 0.5,
    "bbox_embed.layers.2": 0.2,
    "bbox_embed.0.layers.2": 0.2,
    "attention.output.dense": 0.5,
    "class_embed": 1.5,
}


def build(size="Nano", narrow=False, **config):
    """`narrow` gives the backbone 128 channels and 4 layers, which no option of the package can."""
    stock = dinov2.get_config
    small = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 4}
    small = small | {"out_indices": None} if narrow else {}
    with (
        mock.patch.object(dinov2, "get_config", lambda *key: stock(*key) | small),
        mock.patch.dict(dinov2.size_to_width, {"small": 128} if narrow else {}),
        # Base would fetch DINOv2's weights. It assigns these in place of empty ones.
        mock.patch.object(dinov2, "_load_dinov2_hub_weights", _fill),
    ):
        return getattr(rfdetr, f"RFDETR{size}")(pretrain_weights=None, device="cpu", **config)


def _fill(encoder, _name):
    zeros = {name: torch.zeros(tensor.shape) for name, tensor in encoder.state_dict().items()}
    encoder.load_state_dict(zeros, assign=True)


@torch.no_grad()
def seed_tokens(network):
    """What `seed_weights` leaves out, and a new model has as zeros or ones."""
    torch.manual_seed(1)
    for name, parameter in network.named_parameters():
        if name.endswith(("_token", "_tokens", "position_embeddings")):
            parameter.normal_(0, 0.5)
        elif name.endswith("lambda1") or (parameter.ndim == 1 and _is_projector_scale(name)):
            parameter.uniform_(0.5, 1.2)
        elif "projector" in name and parameter.ndim == 1:
            parameter.normal_(0, 0.1)


def _is_projector_scale(name):
    return "projector" in name and name.endswith("weight")


def seed_network(network, run, references, classifier):
    """`references` is the embedding of the queries' boxes."""

    def run_with_small_references(network):
        references.weight.mul_(0.1)
        run(network)

    seed_tokens(network)
    seed_weights(network, run_with_small_references, SPREADS, spare_layers=True)
    with torch.no_grad():
        classifier.bias.sub_(3)


def seeded(photo, size="Nano", narrow=False, **config):
    """The package's model, with weights that are fitted to the photo."""
    model = build(size, narrow, **config)
    network = model.model.model
    side = model.model.resolution
    image = torch.nn.functional.interpolate(as_floats(photo)[None], (side, side), mode="bilinear")
    seed_network(
        network,
        lambda network: network((image - 0.45) / 0.225),
        network.refpoint_embed,
        network.class_embed,
    )
    return model


def save(model, path, class_names=None):
    """With the keys of checkpoint_best_total.pth."""
    weights = model.model.model.state_dict()
    checkpoint = {
        "model": weights,
        "state_dict": {f"model.{name}": tensor for name, tensor in weights.items()},
        "args": {"class_names": class_names, "dataset_dir": "data", "epochs": 1},
        "model_name": type(model).__name__,
        "model_config": model.model_config.model_dump(),
    }
    torch.save(checkpoint, path)
    return path


def export(model, path):
    """The package's own ONNX export, for one image. Its outputs are `dets` and `labels`."""
    with tempfile.TemporaryDirectory() as folder:
        model.export(output_dir=folder, verbose=False)
        (exported,) = Path(folder).glob("*.onnx")
        shutil.move(exported, path)
    return path


def predictions(model, photos, threshold=0.5, **options):
    found = []
    for photo in photos:
        one = model.predict(upright(photo), threshold, **options)
        found.append(records({"boxes": one.xyxy, "scores": one.confidence, "labels": one.class_id}))
    return found
