"""Sees what Boxcar's loader makes of a MODEL, through load_probe."""

import json
import os
import pickle
import struct
import subprocess
import tempfile
from dataclasses import dataclass, field

import numpy as np

from support.paths import BUILD

PROBE = BUILD / "tests/server/loading/load_probe"


@dataclass
class Loaded:
    found: dict
    given: dict
    progress: list
    notices: list
    shapes: list
    warnings: list = field(default_factory=list)
    error: str = ""
    weights: dict = field(default_factory=dict)


def environment(changes):
    """This process's variables with `changes`, of which None unsets one."""
    merged = os.environ | (changes or {})
    return {key: str(value) for key, value in merged.items() if value is not None}


def probe(model, *flags, env=None, cwd=None):
    with tempfile.NamedTemporaryFile() as values:
        command = [PROBE, model, "--values", values.name, *map(str, flags)]
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment(env), cwd=cwd, timeout=600
        )
        assert result.returncode in (0, 1), result.stderr
        loaded = Loaded(**json.loads(result.stdout))
        for name, shape in loaded.shapes:
            count = int(np.prod(shape))
            loaded.weights[name] = np.frombuffer(values.read(4 * count), np.float32).reshape(shape)
    return loaded


def load(model, *flags, **options):
    loaded = probe(model, *flags, **options)
    assert not loaded.error
    return loaded


def refusal(model, *flags, **options):
    """The error's message."""
    loaded = probe(model, *flags, **options)
    assert loaded.error, "it loaded"
    return loaded.error


def assert_same_weights(loaded, state_dict):
    """Exactly the floating-point tensors, each with the values that torch's .float() gives."""
    expected = {name: t for name, t in state_dict.items() if t.is_floating_point()}
    assert expected
    assert sorted(loaded.weights) == sorted(expected)
    for name, tensor in expected.items():
        values = tensor.detach().float().numpy()
        assert loaded.weights[name].shape == values.shape, name
        assert np.array_equal(loaded.weights[name], values, equal_nan=True), name


def tiny_coco_head(last_values):
    """A file in torch's older format, the same on every machine, with only the 91 class biases.

    `last_values` is its last eight bytes.
    """

    def text(value):
        return b"X" + struct.pack("<I", len(value)) + value

    storage = b"(" + text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"0") + text(b"cpu")
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"K\x5bNtQK\x00K\x5b\x85K\x01\x85tR"
    return b"".join(
        [
            pickle.dumps(0x1950A86A20F9469CFC6C, 2),
            b"\x80\x02M\xe9\x03.\x80\x02}.",
            b"\x80\x02}" + text(b"roi_heads.box_predictor.cls_score.bias") + tensor + b"s.",
            b"\x80\x02]" + text(b"0") + b"a.",
            struct.pack("<Q", 91) + bytes(89 * 4) + last_values,
        ]
    )


# These last bytes make its SHA-256 start as that of torchvision's COCO ResNet-50 weights does.
COCO_RESNET50 = tiny_coco_head(bytes.fromhex("000000ab0d177300"))
