"""Reads detectron2's GeneralizedRCNN, alone or in a DefaultPredictor."""

import math
from typing import Any

from detectron2.data.transforms import ResizeShortestEdge
from detectron2.engine import DefaultPredictor
from detectron2.layers import ROIAlign
from detectron2.modeling.box_regression import Box2BoxTransform
from PIL import Image

from boxcar._save import settings as rules
from boxcar._save.description import Description
from boxcar._save.detectron2_layers import Layers
from boxcar._save.modules import merge_epsilons, own_method, refuse, unwrap
from boxcar._save.steps import Steps, flatten

_NAMES = rules.list_of(rules.Rule("a level's name", lambda v: isinstance(v, str)))
_RULES = rules.FASTER_RCNN | {
    "do_resize": rules.FLAG,
    "anchor_offset": rules.FRACTION,
    "rpn_min_box_size": rules.number(0, 32_768),
    "rpn_bbox_reg_weights": rules.BOX_WEIGHTS,
    **rules.for_each_pooler(
        featmap_names=_NAMES, pooler_type=rules.one_of("ROIAlignV2", "ROIAlign")
    ),
    "use_sigmoid_ce": rules.FLAG,
}
_MOST_BOXES = 100_000


def describe(model: Any, transforms: Any, given: dict[str, Any]) -> Description:
    predictor, model = (model, unwrap(model.model)) if hasattr(model, "aug") else (None, model)
    check_predictor(predictor)
    heads = model.roi_heads
    others = [
        head
        for head in rules.HEADS
        if getattr(heads, f"{head}_on", False) and given.get(f"{head}_on", True)
    ]
    layers = Layers(model, others)
    found = {
        "architecture": "detectron2",
        **_read_input(model, predictor, list(flatten(transforms)), given),
        "downsample_in_bottleneck": layers.stride_in_1x1,
        "fpn_fuse_type": model.backbone._fuse_type,
        "batch_norm_eps": merge_epsilons(layers.epsilons),
        **_read_rpn(model.proposal_generator),
        **_read_pooler(heads, "box"),
        **_read_predictor(heads.box_predictor),
    }
    classes = heads.box_predictor.cls_score.out_features - 1
    metadata = getattr(predictor, "metadata", {})
    names = metadata.get("thing_classes", [])
    for head in others:
        found |= _read_pooler(heads, head)
    points = heads.keypoint_head.score_lowres.out_channels if "keypoint" in others else 0
    if points and len(metadata.get("keypoint_names", ())) == points:
        found["keypoint_names"] = metadata.get("keypoint_names")
    settings = rules.settle(found, given, _RULES)
    rules.check_keypoint_names(settings, points)
    return Description(
        layers.weights,
        settings,
        classes,
        has_background=False,
        labels=list(names) if len(names) == classes else None,
    )


def check_predictor(predictor: Any) -> None:
    if isinstance(predictor, DefaultPredictor) and own_method(predictor, DefaultPredictor):
        raise ValueError(
            f"Boxcar cannot reproduce {type(predictor).__name__}, which has a `__call__` of its "
            "own; give its model, and what it does to an image as `transforms`"
        )


def _read_input(
    model: Any, predictor: Any, steps: list[Any], given: dict[str, Any]
) -> dict[str, Any]:
    resize = predictor.aug if predictor else None
    if steps and isinstance(steps[-1], ResizeShortestEdge):
        resize = steps.pop()
    order = (predictor or model).input_format or given.get("channel_order")
    sized = {"min_size", "max_size"} <= given.keys() or given.get("fixed_size")
    if not order or not (resize or sized or given.get("do_resize") is False):
        raise ValueError(
            "a detectron2 model does not hold its input size, and may lack its channel order; "
            "save its DefaultPredictor, or give min_size, max_size and channel_order"
        )
    settings = {
        "channel_order": order.lower(),
        "image_mean": model.pixel_mean.flatten(),
        "image_std": model.pixel_std.flatten(),
        "size_divisible": max(model.backbone.size_divisibility, 1),
        "do_resize": True,
        "transforms": Steps(steps).steps or None,
    }
    return settings | (_read_resize(resize) if resize else {})


def _read_resize(resize: Any) -> dict[str, Any]:
    stock = isinstance(resize, ResizeShortestEdge) and not own_method(resize, ResizeShortestEdge)
    if (
        not stock
        or resize.interp != Image.Resampling.BILINEAR
        or len(set(resize.short_edge_length)) > 1
    ):
        raise ValueError(
            f"Boxcar cannot reproduce {resize}; give a bilinear ResizeShortestEdge of one size"
        )
    side = resize.short_edge_length[0]
    if side == 0:
        return {"do_resize": False}
    return {"min_size": side, "max_size": min(resize.max_size, 1 << 30)}


def _coder_weights(path: str, coder: Any) -> Any:
    stock = isinstance(coder, Box2BoxTransform) and not own_method(coder, Box2BoxTransform)
    if not stock or not math.isclose(coder.scale_clamp, math.log(1000 / 16)):
        refuse(f"{path}.box2box_transform", "it is not the stock Box2BoxTransform")
    return coder.weights


def _sizes_and_ratios(anchors: Any) -> tuple[list[float], list[float]]:
    """The generator keeps its anchors, and not what it made them from."""
    shapes = [
        (float(f"{math.sqrt(width * height):.6g}"), float(f"{height / width:.6g}"))
        for width, height in (anchors[:, 2:] - anchors[:, :2]).tolist()
    ]
    count = sum(math.isclose(size, shapes[0][0], rel_tol=1e-4) for size, _ in shapes)
    sizes, ratios = [size for size, _ in shapes[::count]], [ratio for _, ratio in shapes[:count]]
    stated = [number for size in sizes for ratio in ratios for number in (size, ratio)]
    used = [number for shape in shapes for number in shape]
    if len(stated) != len(used) or not all(
        math.isclose(a, b, rel_tol=1e-4) for a, b in zip(stated, used, strict=True)
    ):
        refuse("proposal_generator.anchor_generator", "its anchors are not each size in each ratio")
    return sizes, ratios


def _read_rpn(rpn: Any) -> dict[str, Any]:
    levels = [_sizes_and_ratios(anchors) for anchors in rpn.anchor_generator.cell_anchors]
    return {
        "rpn_in_features": rpn.in_features,
        "anchor_sizes": [sizes for sizes, _ in levels],
        "aspect_ratios": [ratios for _, ratios in levels],
        "anchor_offset": rpn.anchor_generator.offset,
        "rpn_bbox_reg_weights": _coder_weights("proposal_generator", rpn.box2box_transform),
        "rpn_min_box_size": rpn.min_box_size,
        "rpn_pre_nms_top_n_test": rpn.pre_nms_topk[False],  # By whether it is training.
        "rpn_post_nms_top_n_test": rpn.post_nms_topk[False],
        "rpn_nms_thresh": rpn.nms_thresh,
    }


def _read_pooler(heads: Any, head: str) -> dict[str, Any]:
    path = f"roi_heads.{head}_pooler"
    if (pooler := getattr(heads, f"{head}_pooler")) is None:
        refuse(path, "it is missing")
    first: ROIAlign = pooler.level_poolers[0]
    if pooler.output_size[0] != pooler.output_size[1]:
        refuse(path, f"its output_size, {pooler.output_size}, is not square")
    return rules.pooler_settings(
        head,
        pooler.output_size[0],
        featmap_names=getattr(heads, f"{head}_in_features"),
        pooler_type="ROIAlignV2" if first.aligned else "ROIAlign",
        sampling_ratio=max(first.sampling_ratio, -1),
        canonical_scale=pooler.canonical_box_size,
        canonical_level=pooler.canonical_level,
    )


def _read_predictor(predictor: Any) -> dict[str, Any]:
    most = predictor.test_topk_per_image
    return {
        "bbox_reg_weights": _coder_weights("roi_heads.box_predictor", predictor.box2box_transform),
        "use_sigmoid_ce": bool(getattr(predictor, "use_sigmoid_ce", False)),
        "box_score_thresh": predictor.test_score_thresh,
        "box_nms_thresh": predictor.test_nms_thresh,
        "box_detections_per_img": _MOST_BOXES if most < 0 else most,
    }
