"""The detector that most tests serve: torchvision's MobileNet Faster R-CNN, with four classes."""

import torch
from torchvision.models import detection

from support.oracles import as_floats
from support.seeded import seed_weights

SPREADS = {
    "rpn.head.cls_logits": 1.0,
    "rpn.head.bbox_pred": 0.1,
    "box_predictor.cls_score": 1.2,
    "box_predictor.bbox_pred": 0.5,
}


def build(**settings):
    return detection.fasterrcnn_mobilenet_v3_large_fpn(
        weights=None, weights_backbone=None, num_classes=4, **settings
    ).eval()


def _ignore_black(model, images):
    """Raises the background's score along whatever tells a black image's regions from a photo's."""
    layer = model.roi_heads.box_predictor.cls_score

    def regions_of(some):
        seen = []
        with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            for side in (160, 256, 352, 480):
                model.transform.min_size = (side,)
                model(some)
        return torch.nn.functional.pad(torch.cat(seen).double(), (0, 1), value=1)

    busy, black = regions_of(images), regions_of([torch.zeros_like(images[0])])
    ridge = torch.eye(busy.shape[1]) * len(busy) * 0.1
    blackness = torch.linalg.solve(busy.T @ busy + black.T @ black + ridge, black.sum(dim=0))
    layer.weight[0] += 20 * blackness[:-1]
    layer.bias[0] += 20 * blackness[-1]


@torch.no_grad()
def weights_for(photos):
    """A state dict that finds dozens of boxes of every class in such photos, and none in black."""
    model = build(min_size=608, rpn_post_nms_top_n_test=100)
    images = [as_floats(photo) for photo in photos]
    # Unless it is kept quiet, a MobileNet amplifies rounding past the parity's tolerances.
    ends = [m.block[-1][1] for m in model.modules() if getattr(m, "use_res_connect", False)]
    seed_weights(model, lambda model: model(images), SPREADS, shift=1, quiet=ends)
    # As after training, most anchors and regions are background.
    model.rpn.head.cls_logits.bias -= 4
    model.roi_heads.box_predictor.cls_score.bias[0] += 1
    _ignore_black(model, images[:2])
    return model.state_dict()
