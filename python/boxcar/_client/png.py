"""Writes a PNG, without Pillow."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

_FILTER_UP = 2


def _chunk(name: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(name))
    return b"".join([struct.pack(">I", len(data)), name, data, struct.pack(">I", checksum)])


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
    """`pixels` is [height, width, channels], in RGB or grey."""
    height, width, channels = pixels.shape
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, 1 + width * channels), np.uint8)
    filtered[:, 0] = _FILTER_UP
    filtered[:, 1:] = rows
    filtered[1:, 1:] -= rows[:-1]
    # On a photo's differences, searching for repeats takes most of the time and gains little.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    data = deflate.compress(filtered.data) + deflate.flush()
    header = struct.pack(">IIBB3x", width, height, 8, 2 if channels == 3 else 0)
    chunks = [_chunk(b"IHDR", header), _chunk(b"IDAT", data), _chunk(b"IEND", b"")]
    return b"".join([b"\x89PNG\r\n\x1a\n", *chunks])
