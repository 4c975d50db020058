"""The soak's model repository: seeded models that load in milliseconds, and their versions."""

import shutil

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save

TINY, GRAPH, SLOW = "tiny", "graph", "slow"
THRESHOLD = 0.2
GRAPH_WIDTH = 32
# A megabyte of weights, so that a version left behind by each swap shows within a minute.
HEAD_WIDTH = 256
# Versions take turns, and share neither weights nor labels.
LABELS = ("[background, cat, dog, bird]", "[background, car, bus, van]")


def variant(version):
    return version % len(LABELS)


def _faster_rcnn(random, channels):
    """One residual block, as in tests/server/pipeline/tiny_model.h."""
    weights = {}

    def layer(name, shape, bias=True, gain=1):
        weights[f"{name}.weight"] = random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        if bias:
            weights[f"{name}.bias"] = np.zeros(shape[0])

    def conv_norm(prefix, index, shape):
        layer(f"{prefix}.conv{index}", shape, bias=False)
        for name, value in {"weight": 1, "running_var": 1, "bias": 0, "running_mean": 0}.items():
            weights[f"{prefix}.bn{index}.{name}"] = np.full(channels, value)

    square = (channels, channels, 3, 3)
    conv_norm("backbone.body", 1, (channels, 3, 7, 7))
    conv_norm("backbone.body.layer1.0", 1, square)
    conv_norm("backbone.body.layer1.0", 2, square)
    layer("backbone.fpn.inner_blocks.0.0", (channels, channels, 1, 1))
    layer("backbone.fpn.layer_blocks.0.0", square)
    layer("rpn.head.conv.0.0", square)
    layer("rpn.head.cls_logits", (3, channels, 1, 1))
    layer("rpn.head.bbox_pred", (12, channels, 1, 1), gain=0.1)
    layer("roi_heads.box_head.fc6", (HEAD_WIDTH, channels * 7 * 7))
    layer("roi_heads.box_head.fc7", (HEAD_WIDTH, HEAD_WIDTH))
    layer("roi_heads.box_predictor.cls_score", (4, HEAD_WIDTH), gain=2)
    layer("roi_heads.box_predictor.bbox_pred", (16, HEAD_WIDTH), gain=0.1)
    return save({name: value.astype(np.float32) for name, value in weights.items()})


def _detector(which, channels, size):
    settings = (
        f"format: 1\nlabels: {LABELS[which]}\nmin_size: {size}\nmax_size: {2 * size}\n"
        f"anchor_sizes: [16, 32]\nrpn_post_nms_top_n_test: 20\nbox_score_thresh: {THRESHOLD}\n"
    )
    weights = _faster_rcnn(np.random.default_rng(which), channels)
    return {"model.yaml": settings.encode(), "weights.safetensors": weights}


def _graph(which):
    """Not through support.onnx_files, whose import of torch takes a tenth of CI's minute."""
    weight = np.random.default_rng(which).normal(size=(GRAPH_WIDTH, GRAPH_WIDTH))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", GRAPH_WIDTH]) for n in "xy")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("Relu", ["z"], ["y"])]
    constants = [numpy_helper.from_array(weight.astype(np.float32), "w")]
    graph = helper.make_graph(nodes, "graph", [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    settings = b"format: 1\noutput_form: tensors\n"
    return {"model.yaml": settings, "model.onnx": model.SerializeToString()}


class Repository:
    """`root` is for --repository. It starts with version 1 of each model."""

    def __init__(self, folder, slow_size):
        self.root = folder / "repository"
        self._staging = folder / "staging"
        variants = range(len(LABELS))
        self._files = {
            TINY: [_detector(which, channels=16, size=128) for which in variants],
            GRAPH: [_graph(which) for which in variants],
            SLOW: [_detector(which, channels=64, size=slow_size) for which in variants],
        }
        self.newest = dict.fromkeys(self._files, 0)
        for name in self._files:
            (self.root / name).mkdir(parents=True)
            self.add_version(name)

    def add_version(self, name):
        """Makes the next version appear at once, and deletes the one before the one it replaces."""
        version = self.newest[name] = self.newest[name] + 1
        self._staging.mkdir()
        for file, content in self._files[name][variant(version)].items():
            (self._staging / file).write_bytes(content)
        self._staging.rename(self.root / name / str(version))
        if version > 2:
            shutil.rmtree(self.root / name / str(version - 2))
        return version
