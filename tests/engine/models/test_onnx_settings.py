"""What model.yaml can say about a graph that no known framework made."""

import json

import numpy as np
import pytest
import torch
import torchvision
from onnx.helper import make_node as node
from PIL import Image
from support.command import boxcar, detect
from support.onnx_files import export, graph, port, save, session
from support.oracles import upright
from support.parity import assert_parity, records
from support.seeded import seed_weights
from torch import nn
from torchvision.transforms import v2

BOXES = "--set=output_form=boxes"
CLASSIFIER = "--set=output_form=classifier"
STRETCH = [BOXES, "--set=resize=stretch", "--set=image_mean=0", "--set=image_std=1"]


@pytest.fixture
def colour(tmp_path):
    Image.new("RGB", (200, 100), (51, 102, 204)).save(tmp_path / "colour.png")
    return tmp_path / "colour.png"


def by_colour(path, shape, dtype=np.float32, floors=None):
    """A graph that finds three boxes, and scores each by one channel's mean."""
    spatial = [1, 2] if shape[3] == 3 else [2, 3]
    nodes = [
        node("Cast", ["image"], ["floats"], to=1),
        node("ReduceMean", ["floats", "spatial"], ["means"], keepdims=0),
        node("Div", ["means", "range"], ["all" if floors else "b"]),
        node("Identity", ["corners"], ["a"]),
        node("Identity", ["ids"], ["c"]),
    ]
    if floors:
        nodes += [
            node("Greater", ["all", "floors"], ["kept"]),
            node("Cast", ["kept"], ["ones"], to=1),
        ]
        nodes += [node("Mul", ["all", "ones"], ["b"])]
    constants = {
        "spatial": spatial,
        "range": np.float32(255 if dtype == np.uint8 else 1),
        "corners": np.float32([[[0.1, 0.2, 0.5, 0.8]] * 3]),
        "ids": [[0, 1, 2]],
        "floors": np.float32(floors or []),
    }
    outputs = [port("a", None), port("b", None), port("c", None, np.int64)]
    return save(path, graph(nodes, [port("image", shape, dtype)], outputs, **constants))


def scores_by_id(found):
    return [d["score"] for d in sorted(found, key=lambda d: d["label_id"])]


def test_a_graph_that_says_nothing_names_what_is_missing(tmp_path):
    path = by_colour(tmp_path / "a.onnx", [1, 3, "h", "w"])
    assert "set resize, image_mean, image_std" in boxcar("inspect", path, BOXES, status=1).stderr
    assert "set fixed_size too" in boxcar("inspect", path, *STRETCH, status=1).stderr


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [([1, 3, 50, 80], np.float32), ([1, 50, 80, 3], np.float32), ([1, 50, 80, 3], np.uint8)],
)
def test_the_layout_and_type_are_the_graphs_own(shape, dtype, colour, tmp_path):
    by_colour(tmp_path / "a.onnx", shape, dtype)
    (tmp_path / "model.yaml").write_text(
        "format: 1\nimage_mean: 0\nimage_std: 1\nchannel_order: bgr\nlabels: [blue, green, red]\n"
        "box_format: yxyx\nnormalized_boxes: true\noutput_names: [a, b, c]\n"
    )
    (found,) = detect(tmp_path, [colour])
    assert [d["label"] for d in found] == ["blue", "green", "red"]
    assert scores_by_id(found) == pytest.approx([0.8, 0.4, 0.2])
    assert found[0]["box"] == pytest.approx([40, 10, 160, 50])


def test_a_letterbox_with_its_own_border_and_normalisation(colour, tmp_path):
    path = by_colour(tmp_path / "a.onnx", [1, 3, 80, 80])
    settings = ["resize=letterbox", "pad_value=255", "image_mean=0.5", "image_std=[1, 2, 4]"]
    settings += ["box_format=xywh", "normalized_boxes=true", "output_form=boxes"]
    (found,) = detect(path, [colour], *(f"--set={setting}" for setting in settings))
    assert scores_by_id(found) == pytest.approx([0.1, 0.1, 0.1], abs=1e-5)
    assert found[0]["box"] == pytest.approx([20, 0, 120, 100])


def test_a_threshold_that_cannot_be_rewritten_is_a_floor(colour, tmp_path):
    path = by_colour(tmp_path / "a.onnx", [1, 3, 8, 8], floors=[0.3, 0.3, 0.6])
    assert len(detect(path, [colour], *STRETCH)[0]) == 2
    assert len(detect(path, [colour], *STRETCH, "--threshold", 0.5)[0]) == 1
    result = boxcar("detect", "--model", path, colour, *STRETCH, "--threshold", 0.1, status=1)
    assert "a threshold of 0.3 built in" in result.stdout


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("output_form=detr", "are not those of output_form detr"),
        ("output_names=[a, b, d]", "there is no output 'd'"),
        ("fixed_size=[9, 9]", "takes only 8x8"),
        ("resize=shortest_edge", "one size only"),
        ("input_layout=nhwc", "does not fit the input"),
        ("anchor_sizes=[32]", "not a setting of an ONNX graph"),
        ("backbone=a.onnx", "a whole ONNX graph already"),
    ],
)
def test_a_wrong_setting_is_named(setting, words, tmp_path):
    path = by_colour(tmp_path / "a.onnx", [1, 3, 8, 8])
    assert words in boxcar("inspect", path, *STRETCH, "--set", setting, status=1).stderr


def test_a_graph_without_an_image_is_sent_to_run(tmp_path):
    relu = graph([node("Relu", ["x"], ["y"])], [port("x", [4])], [port("y", [4])])
    assert "use `boxcar run`" in boxcar("inspect", save(tmp_path / "a.onnx", relu), status=1).stderr


class Picking(nn.Module):
    """Rescales and normalises, and keeps each channel whose score is at least a half."""

    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, image):
        logits = (image / 255 - 0.5).mean(dim=(2, 3))
        if self.form == "classifier":
            return logits.softmax(1)
        scores = logits.sigmoid()[0]
        (kept,) = torch.where(scores >= 0.5)
        boxes = torch.ones(3, 4)[kept]
        return (boxes, scores[kept], kept) if self.form == "boxes" else boxes.repeat(1, 2)


def test_what_an_old_opset_spells_out_is_not_done_twice(colour, tmp_path):
    def exported(form):
        example = {"image": torch.full((1, 3, 8, 8), 200.0)}
        return export(Picking(form), example, tmp_path / f"{form}.onnx", opset_version=11)

    logits = torch.tensor([-0.3, -0.1, 0.3])
    (found,) = detect(exported("classifier"), [colour], CLASSIFIER)
    assert scores_by_id(found) == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)
    assert len(detect(exported("boxes"), [colour], BOXES)[0]) == 1
    (found,) = detect(exported("boxes"), [colour], BOXES, "--threshold", 0.1)
    assert scores_by_id(found) == pytest.approx(logits.sigmoid().tolist(), abs=1e-5)
    assert "cannot tell what the outputs" in boxcar("inspect", exported("rows"), status=1).stderr


class Anchored(nn.Module):
    """Has the rows of the first YOLOv5: a box, its objectness, and a score for each class."""

    def __init__(self):
        super().__init__()
        self.cells = nn.Conv2d(3, 9, 8, 8)

    def forward(self, images):
        rows = self.cells(images).flatten(2).transpose(1, 2).sigmoid()
        return torch.cat([rows[..., :4] * 96, rows[..., 4:]], dim=2)


def test_rows_with_objectness(sample_photos, tmp_path):
    photos = [tmp_path / f"{i}.png" for i in range(3)]
    for photo, source in zip(photos, sample_photos, strict=False):
        upright(source).resize((96, 96)).save(photo)
    images = [v2.functional.pil_to_tensor(upright(photo))[None] / 255 for photo in photos]
    model = seed_weights(Anchored(), lambda model: model(images[0]))
    path = export(model, {"images": images[0]}, tmp_path / "a.onnx")
    expected = []
    for image in images:
        rows = torch.from_numpy(session(path).run(None, {"images": image.numpy()})[0][0])
        scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(dim=1)
        boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
        kept = torchvision.ops.batched_nms(boxes, scores, labels, 0.45)
        found = {"boxes": boxes.clamp(0, 96), "scores": scores, "labels": labels}
        expected.append(records({key: value[kept] for key, value in found.items()}))
    assert_parity(detect(path, photos, "--set=output_form=yolov5"), expected, 0.25)


def test_a_classifier_answers_with_its_top_labels(sample_photos, tmp_path):
    usual = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    to_floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(usual.mean, usual.std)]
    steps = v2.Compose([v2.Resize(usual.resize_size), v2.CenterCrop(usual.crop_size), *to_floats])
    photos = sample_photos[:3]
    batch = torch.stack([steps(v2.functional.pil_to_tensor(upright(photo))) for photo in photos])
    model = seed_weights(torchvision.models.resnet18(num_classes=12), lambda model: model(batch))
    path = export(model, {"x": batch}, tmp_path / "a.onnx", {"x": [0]})
    expected = torch.from_numpy(session(path).run(None, {"x": batch.numpy()})[0]).softmax(1).topk(5)
    found = detect(path, photos, CLASSIFIER, "--set", f"labels={json.dumps(list('abcdefghijkl'))}")
    for image, scores, ids in zip(found, *expected, strict=True):
        assert [d["label"] for d in image] == ["abcdefghijkl"[i] for i in ids]
        assert [d["score"] for d in image] == pytest.approx(scores.tolist(), abs=1e-4)
