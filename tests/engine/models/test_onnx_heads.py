"""A head that shows no exporter is refused, and model.yaml can describe it."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node as node
from PIL import Image
from support import heads
from support.command import boxcar, detect
from support.gpu import detect_on_gpu
from support.heads import SIDE, corners, exported, layer, listed, outputs, pixels, rows, suppressed
from support.onnx_files import graph, port, save
from support.parity import assert_parity

PLAIN = "format: 1\nresize: stretch\nimage_mean: 0\nimage_std: 1\n"

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("fixed_seed")]


def dense(net, images):
    return torch.cat([rows(cells(images)) for cells in net.children()], dim=1)


@pytest.mark.parametrize(
    ("ending", "count"),
    [
        (dense, 4),
        (lambda net, x: dense(net, x).split([5, 4], dim=2)[::-1], 5),
        (lambda net, x: heads.boxes_scores_labels(net.a(x)), 3),
        (lambda net, x: net.a(x).mean(dim=(2, 3)), 2),
    ],
    ids=["table", "queries", "lists", "classifier"],
)
def test_each_candidate_of_a_refusal_is_ready_to_paste(ending, count, photos, tmp_path):
    layers = {name: layer(9, stride) for name, stride in zip("abc", [8, 16, 32], strict=True)}
    path = exported(tmp_path / "a.onnx", ending, **layers)
    error = boxcar("serve", path, "--grpc-port", 0, "--http-port", 0, status=1, timeout=60).stderr
    candidates = [line for line in error.splitlines() if line.lstrip().startswith("{format: 1")]
    assert len(candidates) == count
    assert "output_form: tensors" in candidates[-1]
    for candidate in candidates[:-1]:
        (tmp_path / "model.yaml").write_text(candidate)
        assert detect(path, photos[:1], "--threshold", 0.01)[0]


def test_maps_of_distances_in_bins(photos, tmp_path):
    ending = lambda net, x: (net.a(x), net.b(x))  # noqa: E731
    path = exported(tmp_path / "a.onnx", ending, ["p4", "p5"], a=layer(16), b=layer(16, 32))
    (tmp_path / "model.yaml").write_text(
        PLAIN + "output_columns: {p4: [class_scores, 1, box], p5: [class_scores, 1, box]}\n"
        "output_layout: boxes_last\nscore_activation: sigmoid\nbox_nms_thresh: 0.6\n"
        "grid_coding: distances\ngrid_bins: 3\ngrid_strides: [16, 32]\n"
    )
    places, strides = heads.cells((SIDE, SIDE), [16, 32])
    expected = []
    for photo in photos:
        table = torch.cat([rows(maps)[0] for maps in outputs(path, pixels(photo) / 255)])
        sides = table[:, 4:].view(-1, 4, 3).softmax(2) @ torch.arange(3.0)
        boxes = torch.cat([places + 0.5 - sides[:, :2], places + 0.5 + sides[:, 2:]], 1) * strides
        expected.append(suppressed(boxes, table[:, :3].sigmoid(), 0.25, 0.6))
    assert_parity(detect(path, photos), expected, 0.25)
    assert_parity(detect_on_gpu(path, photos), expected, 0.25)


def test_a_map_of_anchors(photos, tmp_path):
    ending = lambda net, x: net.a(x).view(1, 2, 8, 6, 6).permute(0, 1, 3, 4, 2)  # noqa: E731
    path = exported(tmp_path / "a.onnx", ending, ["map"], a=layer(16))
    (tmp_path / "model.yaml").write_text(
        PLAIN
        + "output_columns: {map: [box, objectness, class_scores]}\nscore_activation: sigmoid\n"
        "grid_coding: yolov5\ngrid_strides: [16]\ngrid_anchors: [[10, 20, 30, 15]]\n"
    )
    places, _ = heads.cells((SIDE, SIDE), [16, 16])
    anchors = torch.tensor([[10, 20], [30, 15]]).repeat_interleave(36, dim=0)
    expected = []
    for photo in photos:
        table = outputs(path, pixels(photo) / 255)[0].reshape(-1, 8).sigmoid()
        centres, sizes = (table[:, :2] * 2 - 0.5 + places) * 16, (table[:, 2:4] * 2) ** 2 * anchors
        boxes = corners(torch.cat([centres, sizes], dim=1))
        expected.append(suppressed(boxes, table[:, 4:5] * table[:, 5:], 0.25, 0.45))
    assert_parity(detect(path, photos), expected, 0.25)
    error = boxcar("inspect", path, "--set", "grid_strides=[8]", status=1).stderr
    assert "they give 288 boxes, but the graph has 72" in error


@pytest.mark.parametrize("background", ["first", "last"])
def test_a_softmax_with_a_background_and_no_nms(background, photos, tmp_path):
    path = exported(tmp_path / "a.onnx", lambda net, x: net.a(x).flatten(2), ["out"], a=layer(8))
    (tmp_path / "model.yaml").write_text(
        PLAIN + "output_columns: {out: [box, class_scores]}\noutput_layout: boxes_last\n"
        f"score_activation: softmax\nbackground_class: {background}\nmulti_label: true\n"
        "box_nms_thresh: none\nbox_format: yxyx\nnormalized_boxes: true\n"
    )
    expected = []
    for photo in photos:
        table = outputs(path, pixels(photo) / 255)[0][0].T
        scores = table[:, 4:].softmax(1)
        scores[:, 0 if background == "first" else -1] = 0
        row, label = torch.where(scores > 0.25)
        expected.append(listed(table[row][:, [1, 0, 3, 2]] * SIDE, scores[row, label], label))
    assert_parity(detect(path, photos), expected, 0.25)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ("{out: [box, score]}", "does not fit [box, score]"),
        ("{out: [boxes, class_scores]}", "expected one of box, objectness"),
        ("{out: [class_scores]}", "expected a box"),
        ("{out: [box, label, class_scores]}", "a label goes with a score"),
        ("{other: [box]}", "there is no output 'other'"),
    ],
)
def test_wrong_columns_are_named(columns, words, tmp_path):
    path = exported(tmp_path / "a.onnx", dense, ["out"], a=layer(8))
    assert words in boxcar("inspect", path, f"--set=output_columns={columns}", status=1).stderr


@pytest.mark.parametrize("on_logits", [False, True], ids=["scores", "logits"])
@pytest.mark.parametrize("inside", [False, True], ids=["outside", "in_an_if"])
def test_a_request_replaces_a_threshold_wherever_it_is(inside, on_logits, tmp_path):
    picking = [
        node("Greater", ["logits" if on_logits else "all", "limit"], ["passes"]),
        node("Compress", ["ids", "passes"], ["kept" if inside else "labels"], axis=0),
    ]
    if inside:
        branches = {
            "then_branch": graph(picking, [], [port("kept", None, np.int64)]),
            "else_branch": graph([node("Neg", ["ids"], ["no"])], [], [port("no", None, np.int64)]),
        }
        picking = [
            node("ReduceMax", ["image"], ["brightest"], keepdims=0),
            node("Cast", ["brightest"], ["is_lit"], to=9),
            node("If", ["is_lit"], ["labels"], **branches),
        ]
    nodes = [
        node("ReduceMean", ["image", "axes"], ["means"], keepdims=0),
        node("Sub", ["means", "half"], ["logits"]),
        node("Sigmoid", ["logits"], ["all"]),
        *picking,
        node("Gather", ["all", "labels"], ["scores"]),
        node("Gather", ["corners", "labels"], ["boxes"]),
    ]
    constants = {
        "axes": [0, 2, 3],
        "half": np.float32(0.5),
        "limit": np.float32(np.log(0.55 / 0.45) if on_logits else 0.55),
        "ids": [0, 1, 2],
        "corners": np.ones((3, 4), np.float32),
    }
    ports = [port("boxes", ["n", 4]), port("scores", ["n"]), port("labels", ["n"], np.int64)]
    path = save(
        tmp_path / "a.onnx", graph(nodes, [port("image", [1, 3, 8, 8])], ports, **constants)
    )
    (tmp_path / "model.yaml").write_text(PLAIN + "output_form: boxes\n")
    # Its channels score 0.43, 0.48 and 0.57.
    Image.new("RGB", (8, 8), (51, 102, 204)).save(photo := tmp_path / "colour.png")
    for find in (detect, detect_on_gpu):
        for flags, ids in [
            ([], [2]),
            (["--threshold", 0.45], [2, 1]),
            (["--threshold", 0], [2, 1, 0]),
        ]:
            assert [d["label_id"] for d in find(path, [photo], *flags)[0]] == ids
