"""Writes a safetensors file of float32, which needs no package beyond PyTorch."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np


def encode_safetensors(weights: dict[str, Any]) -> Iterator[bytes]:
    """The file in pieces, so that only one tensor at a time is copied from its device."""
    entries, end = {}, 0
    for name, tensor in weights.items():
        start, end = end, end + 4 * tensor.numel()
        entries[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield struct.pack("<Q", len(header)) + header

    for name, tensor in weights.items():
        values = tensor.detach().cpu().float().numpy()
        if not np.isfinite(values).all():
            raise ValueError(
                f"the weight {name} holds a NaN or an infinity; training may have diverged"
            )
        yield values.astype("<f4", copy=False).tobytes()
