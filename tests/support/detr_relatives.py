"""Small seeded models of transformers' relatives of DETR."""

import transformers

from support.oracles import upright
from support.seeded import seed_weights

SMALL = {"shortest_edge": 200, "longest_edge": 300}
# Large offsets and moves of boxes amplify rounding from layer to layer.
CALM = {"sampling_offsets": 0.7, "layers.2": 0.3, "output_proj": 0.5}
# Without these, a stock model's twelve layers amplify rounding to half a pixel and more.
QUIET = {"o_proj": 0.15, "output_proj": 0.15, "mlp.fc2": 0.15}


def resnet(*stages):
    return transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[32, 64, 96, 128], depths=[1] * 4, out_indices=list(stages)
    )


def saved(kind, folder, photo, config=None, processor=None):
    """The model and its processor. `kind` is how their classes' names begin."""
    small = {"d_model": 64, "encoder_ffn_dim": 72, "decoder_ffn_dim": 88, "num_queries": 41}
    small |= {"encoder_layers": 2, "decoder_layers": 3, "num_labels": 5}
    small |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    if "backbone" not in (config or {}):
        small["backbone_config"] = resnet(2, 3, 4) if kind == "DeformableDetr" else resnet(4)
    config = getattr(transformers, f"{kind}Config")(**small | (config or {}))
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    kind = kind.replace("TableTransformer", "Detr")
    processor = getattr(transformers, f"{kind}ImageProcessor")(
        **{"size": SMALL} | (processor or {})
    )
    inputs = processor(images=upright(photo), return_tensors="pt")
    seed_weights(model, lambda model: model(**inputs), CALM, spare_layers=True)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor
