"""`--max-drop`, on a detector that is built to have one layer which int8 ruins."""

import numpy as np
import pytest
from onnx.helper import make_node as node
from PIL import Image
from support.command import detect
from support.onnx_files import graph, port, save
from support.quantize import ANY_DROP, assert_near, quantize

RANDOM = np.random.default_rng(0)
CELLS = 4


def weight(filters, channels, side=1):
    return RANDOM.normal(0, channels**-0.5 / side, (filters, channels, side, side))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """`fragile` takes differences of channels that are nearly all one large, shared signal."""
    shared = 100 * weight(1, 16)
    less_the_last = np.hstack([np.eye(16), -np.ones((16, 1))])[:, :, None, None]
    layers = {
        "stem": weight(16, 3, 16) * 3,
        "middle": weight(16, 16),
        "mix": np.vstack([weight(16, 16) + shared, shared]),
        "fragile": less_the_last,
        "head": weight(5, 16) * np.reshape([1, 1, 1, 1, 8], (5, 1, 1, 1)),
    }
    constants, nodes, last = {}, [], "images"
    for name, filters in layers.items():
        constants[f"{name}.weight"] = filters.astype(np.float32)
        strides = filters.shape[2:]
        nodes.append(node("Conv", [last, f"{name}.weight"], [name], name, strides=strides))
        last = name
    rows, columns = np.mgrid[:CELLS, :CELLS].reshape(2, -1) * 16 + 8
    middles = np.stack([columns, rows, 0 * rows + 15, 0 * rows + 15, 0 * rows])
    constants |= {"shape": np.int64([1, 5, -1]), "cells": np.float32(middles)}
    nodes += [
        node("Reshape", [last, "shape"], ["flat"]),
        node("Sigmoid", ["flat"], ["shares"]),
        node("Add", ["shares", "cells"], ["found"]),
    ]
    ports = [port("images", [1, 3, 16 * CELLS, 16 * CELLS])], [port("found", [1, 5, CELLS**2])]
    folder = tmp_path_factory.mktemp("fragile")
    save(folder / "model.onnx", graph(nodes, *ports, **constants))
    (folder / "model.yaml").write_text("format: 1\noutput_form: yolo\nimage_mean: 0.5\n")
    return folder


def test_the_sensitive_layer_is_left_in_float(model, tmp_path):
    photos = [tmp_path / f"{number}.png" for number in range(64)]
    for photo in photos:
        blotches = Image.fromarray(RANDOM.integers(0, 256, (3, 3, 3), np.uint8))
        blotches.resize((128, 128), Image.Resampling.BICUBIC).save(photo)

    careless = quantize(model, photos[:60], tmp_path / "careless", *ANY_DROP)
    assert careless["float_layers"] == []
    assert careless["estimated_drop"] > 3

    careful = quantize(model, photos[:60], tmp_path / "careful")
    assert careful["estimated_drop"] <= 1
    assert "fragile" in [layer["name"] for layer in careful["float_layers"]]
    assert careful["int8_work"] > 0.5
    assert_near(detect(tmp_path / "careful", photos[60:]), detect(model, photos[60:]), 0.98)
