"""YOLOv6, YOLO-NAS and PaddleDetection: small networks with their endings and weights' names."""

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from support import heads
from support.command import boxcar, detect
from support.heads import SIDE, corners, exported, layer, listed, outputs, pixels, rows, suppressed
from support.onnx_files import export, session
from support.oracles import upright
from support.parity import assert_parity
from torch import nn
from torchvision.ops import batched_nms

SQUARE = (SIDE, SIDE)

pytestmark = pytest.mark.usefixtures("fixed_seed")


def sides(distances):
    """The top left and the bottom right corners, in cells."""
    centres = heads.cells(SQUARE, [16])[0] + 0.5
    before, after = rows(distances).sigmoid().mul(2).split(2, dim=2)
    return centres - before, after + centres


def with_nms(boxes, scores):
    """Each kept box's image, corners, score and label."""
    image, label, row = heads.OnnxNms.apply(boxes, scores.transpose(1, 2), 0.3).unbind(1)
    return image, boxes[image, row], scores[image, row, label], label


def padded(boxes, scores, labels):
    """A count, and lists for one image that end in a row of padding."""
    count = (scores > 0).sum().view(1, 1)
    lists = (torch.cat([x, -x.new_ones(1, *x.shape[1:])])[None] for x in (boxes, scores, labels))
    return count, *lists


def refusal(path):
    return boxcar("inspect", path, status=1).stderr


def yolov6_head():
    layers = {"cls_preds": layer(3), "reg_preds": layer(4)}
    return nn.ModuleDict({name: nn.ModuleList([one]) for name, one in layers.items()})


def yolov6_table(head, images):
    first, last = sides(head.reg_preds[0](images))
    boxes = torch.cat([(first + last) / 2, last - first], dim=2) * 16
    scores = rows(head.cls_preds[0](images).sigmoid())
    return torch.cat([boxes, torch.ones(*boxes.shape[:2], 1), scores], dim=2)


@pytest.mark.parametrize("free", [None, [0]], ids=["fixed", "any batch"])
def test_yolov6(free, photos, tmp_path):
    ending = lambda net, x: yolov6_table(net.detect, x)  # noqa: E731
    path = exported(tmp_path / "a.onnx", ending, free=free, opset=13, detect=yolov6_head())
    tables = (outputs(path, pixels(photo) / 255)[0][0] for photo in photos)
    expected = [suppressed(corners(t[:, :4]), t[:, 5:], 0.4, 0.45, SQUARE) for t in tables]
    assert_parity(detect(path, photos), expected, 0.4)


def yolov6_with_nms(path, prepares=False, name="detect"):
    def ending(net, images):
        if prepares:
            images = images[:, [2, 1, 0]] * (1 / 255)
        table = yolov6_table(getattr(net, name), images)
        return padded(*with_nms(corners(table[..., :4]), table[..., 5:])[1:])

    names = ["num_dets", "det_boxes", "det_scores", "det_classes"]
    return exported(path, ending, names, opset=13, **{name: yolov6_head()})


@pytest.mark.parametrize("prepares", [False, True])
def test_yolov6_with_its_nms(prepares, photos, tmp_path):
    path, expected = yolov6_with_nms(tmp_path / "a.onnx", prepares), []
    for image in map(pixels, photos):
        _, boxes, scores, labels = outputs(path, image[..., ::-1] if prepares else image / 255)
        expected.append(listed(boxes.clamp(0, SIDE), scores, labels))
    assert_parity(detect(path, photos), expected, 0.3)


def test_others_have_yolov6s_names_for_their_outputs(tmp_path):
    assert "model.yaml" in refusal(yolov6_with_nms(tmp_path / "a.onnx", name="head"))


def yolo_nas(path, finish, names=None, dtype=torch.float32, name="head1", **more):
    def ending(net, images):
        if dtype == torch.uint8:
            images = images.float() / 255
        head = net.heads[name]
        boxes = torch.cat(sides(head.reg_pred(images)), dim=2) * 16
        logits = head.cls_pred(images) + sum(head[other](images) for other in more)
        return finish(boxes, rows(logits).sigmoid())

    head = nn.ModuleDict({"cls_pred": layer(3), "reg_pred": layer(4), **more})
    network = heads.Network(ending, heads=nn.ModuleDict({name: head}))
    example = {"input": torch.zeros(1, 3, SIDE, SIDE, dtype=dtype)}
    return export(network, example, path, output_names=names, opset_version=17)


def flat(boxes, scores):
    image, boxes, scores, labels = with_nms(boxes, scores)
    return torch.cat([image[:, None].float(), boxes, scores[:, None], labels[:, None].float()], 1)


def test_a_bare_yolo_nas(photos, tmp_path):
    path, expected = yolo_nas(tmp_path / "a.onnx", lambda *both: both), []
    for photo in photos:
        (boxes,), (scores,) = outputs(path, pixels(photo) / 255)
        row, labels = torch.where(scores > 0.25)
        boxes, scores = boxes[row], scores[row, labels]
        kept = batched_nms(boxes, scores, labels, 0.7)
        expected.append(listed(boxes[kept].clamp(0, SIDE), scores[kept], labels[kept]))
    assert_parity(detect(path, photos), expected, 0.25)


@pytest.mark.parametrize("is_flat", [False, True], ids=["batch", "flat"])
def test_yolo_nas_with_its_preprocessing_and_nms(is_flat, photos, tmp_path):
    names = ["num_predictions", "pred_boxes", "pred_scores", "pred_classes"]
    names = [f"graph2_{name}" for name in (["flat_predictions"] if is_flat else names)]
    finish = flat if is_flat else lambda *both: padded(*with_nms(*both)[1:])
    path, expected = yolo_nas(tmp_path / "a.onnx", finish, names, torch.uint8), []
    for photo in photos:
        given = {"input": pixels(photo).transpose(2, 0, 1)[None]}
        first, *rest = map(torch.from_numpy, session(path).run(None, given))
        boxes, scores, labels = rest or (first[:, 1:5], first[:, 5], first[:, 6])
        expected.append(listed(boxes.clamp(0, SIDE), scores, labels))
    assert_parity(detect(path, photos), expected, 0.3)


def test_a_yolo_nas_that_may_rescale_its_own_floats_is_asked(tmp_path):
    assert "rescale_factor: 1" in refusal(
        yolo_nas(tmp_path / "a.onnx", flat, ["graph2_flat_predictions"])
    )


@pytest.mark.parametrize("other", ["detector", "pose"])
def test_the_other_models_of_super_gradients_are_not_yolo_nas(other, tmp_path):
    head = {"name": "yolox"} if other == "detector" else {"pose_pred": layer(3)}
    path = yolo_nas(tmp_path / "a.onnx", flat, ["graph2_flat_predictions"], **head)
    assert "model.yaml" in refusal(path)


MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
STRETCH = {"type": "Resize", "target_size": [64, SIDE], "keep_ratio": False}
NORMALIZE = {"type": "NormalizeImage", "mean": MEAN, "std": STD}


def paddle(folder, *steps, gain=0.3):
    def ending(net, images, scales):
        table = rows(net.cells(images)).sigmoid()
        cells = heads.cells((SIDE, 64), [16])[0] * 16
        boxes = torch.cat([cells, cells + 12], dim=1) + table[..., :4]
        _, boxes, scores, labels = with_nms(boxes / scales.flip(1).repeat(1, 2), table[..., 4:])
        columns = [labels.float().view(1, -1, 1), scores.view(1, -1, 1), boxes[None]]
        return torch.cat(columns, dim=2).view(-1, 6), (scores > 0).sum().view(1).int()

    network, path = heads.Network(ending, cells=layer(7, gain=gain)), folder / "model.onnx"
    inputs = {"image": torch.rand(1, 3, 64, SIDE), "scale_factor": torch.rand(1, 2)}
    model = onnx.load(export(network, inputs, path))
    (conv,) = (node for node in model.graph.node if node.op_type == "Conv")
    (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == conv.input[1])
    conv.input[1] = "conv2d_0.w_0"
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [conv.input[1]], value=weight))
    model.graph.initializer.remove(weight)
    onnx.save(model, path)
    if steps:
        steps = [*steps, {"type": "Permute"}, {"type": "PadStride", "stride": 32}]
        config = {"draw_threshold": 0.4, "Preprocess": steps, "label_list": ["a", "b", "c"]}
        (folder / "infer_cfg.yml").write_text(yaml.dump(config))
    return path


@pytest.mark.parametrize(
    ("interp", "normalize", "gain", "prepare"),
    [
        (cv2.INTER_CUBIC, {}, 0.3, lambda x: (x / 255 - MEAN) / STD),
        (cv2.INTER_CUBIC, {"norm_type": "none"}, 0.5, lambda x: x / 255),
        (cv2.INTER_LINEAR, {"norm_type": "none", "is_scale": False}, 0.002, lambda x: x),
    ],
    ids=["picodet", "ppyoloe+", "unscaled"],
)
def test_paddle_detections_folder(interp, normalize, gain, prepare, sample_photos, tmp_path):
    path = paddle(tmp_path, STRETCH | {"interp": interp}, NORMALIZE | normalize, gain=gain)
    photos, expected = sample_photos[:4], []
    for photo in photos:
        image = cv2.resize(pixels(photo), (SIDE, 64), interpolation=interp)
        scales = np.float32([np.divide((64, SIDE), upright(photo).size[::-1])])
        table = outputs(path, prepare(image), scale_factor=scales)[0]
        expected.append(listed(table[:, 2:], table[:, 1], table[:, 0], 0.4))
    found = detect(tmp_path, photos, "--strict")
    assert_parity(found, expected, 0.4)
    assert {detection["label"] for detection in found[0]} <= {"a", "b", "c"}


def test_paddle_detection_is_asked_only_for_what_is_not_known(tmp_path):
    assert "set image_mean, image_std in model.yaml" in refusal(paddle(tmp_path))
    for step, what in [
        ({"type": "WarpAffine"}, "'WarpAffine': Boxcar cannot follow this step"),
        (STRETCH | {"keep_ratio": True}, "'Resize': Boxcar cannot follow keep_ratio"),
        (STRETCH | {"interp": cv2.INTER_AREA}, "'Resize': Boxcar cannot follow its interp"),
    ]:
        assert what in refusal(paddle(tmp_path, step))
