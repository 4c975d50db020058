"""Seeded weights that behave like trained ones: every layer alive, and scores spread out."""

import torch
from torch import nn

# The spread of a layer's results, by the end of its name. Other layers get 1.
SPREADS = {
    "rpn.head.cls_logits": 2.0,
    "rpn.head.bbox_pred": 0.3,
    "box_predictor.cls_score": 3.0,
    "class_labels_classifier": 3.0,
    "o_proj": 0.5,
    "mlp.fc2": 0.5,
}
# Past a logit of 17 every objectness is 1, and torchvision breaks such ties in no set order.
UNSATURATED = {"rpn.head.cls_logits": 0.2}


def _is_batch_norm(module):
    return hasattr(module, "running_var")


def _fit(module, inputs, spread):
    """Sets a layer's statistics or scale from what it is about to be given."""
    (x,) = inputs
    if _is_batch_norm(module):
        module.running_mean.copy_(x.mean(dim=(0, 2, 3)))
        variance = x.var(dim=(0, 2, 3))
        module.running_var.copy_(variance + 0.1 * variance.mean())
    elif module.bias is not None:
        y = module.forward(x).movedim(1 if isinstance(module, nn.Conv2d) else -1, -1).flatten(0, -2)
        # One row, or rows all alike, say nothing about the spread.
        if len(y) > 1 and (deviation := (y - y.mean(dim=0)).std()) > 1e-4:
            module.weight.mul_(spread / deviation)
            module.bias.sub_(y.mean(dim=0)).mul_(spread / deviation)


@torch.no_grad()
def seed_weights(model, run, spreads=None, spare_layers=False, shift=0, quiet=()):
    """Draws the weights anew, and scales each layer as `run(model)` first reaches it.

    `shift` is the batch norms' mean bias. A deep network of SiLUs needs 1, or wherever an image is
    busy its activations grow until every score is 1. `quiet` has the batch norms that end residual
    blocks, other than a ResNet's.
    """
    torch.manual_seed(0)
    model.eval()
    hooks = {}
    for name, module in model.named_modules():
        if _is_batch_norm(module):
            # A quiet last layer in each block keeps a deep network from amplifying rounding.
            last = name.endswith(("bn3", "layer.2.normalization")) or module in quiet
            module.weight.uniform_(0.5, 1.5).mul_(0.2 if last else 1)
            module.bias.normal_(shift, 0.2)
        elif isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
            if module.bias is not None:
                module.bias.normal_(0, 0.2)
        else:
            if isinstance(module, nn.Embedding):
                module.weight.normal_(0, 2)
            if isinstance(module, nn.LayerNorm):
                module.weight.uniform_(0.7, 1.3)
                module.bias.normal_(0, 0.1)
            continue
        known = SPREADS | (spreads or {})
        spread = next((value for end, value in known.items() if name.endswith(end)), 1.0)

        def fit_once(module, inputs, spread=spread):
            hooks.pop(module).remove()
            _fit(module, inputs, spread)

        hooks[module] = module.register_forward_pre_hook(fit_once)
    run(model)
    assert spare_layers or not hooks, "some layers never ran"
    for hook in hooks.values():
        hook.remove()
    return model
