"""Makes image files, including kinds that Pillow does not write."""

import io
import itertools
import struct

import numpy as np
from PIL import Image


def picture(height, width):
    """Smooth, so that lossy formats keep it, and unlike itself under any turn or flip."""
    y, x = np.mgrid[:height, :width]
    channels = [x / width, y / height, (1 + np.sin(x / 17 + y / 29)) / 2]
    return Image.fromarray((np.dstack(channels) * 255).astype(np.uint8))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def bmp_file(size, bits, pixels, compression=0, table=b""):
    """`table` is the palette or the masks. A negative height means top row first."""
    start = 54 + len(table)
    header = struct.pack("<IiiHHI20x", 40, size[1], size[0], 1, bits, compression)
    return struct.pack("<2sI4xI", b"BM", start + len(pixels), start) + header + table + pixels


def tiff_file(pixels, tile, planar=False, tags=None):
    """Uncompressed RGB in square tiles, in the byte order of `pixels`. `tags` are set last."""
    order = ">" if pixels.dtype.byteorder == ">" else "<"
    height, width, samples = pixels.shape
    padded = np.pad(pixels, [(0, -height % tile), (0, -width % tile), (0, 0)]).astype(pixels.dtype)
    planes = np.split(padded, samples, axis=2) if planar else [padded]
    corners = itertools.product(planes, range(0, height, tile), range(0, width, tile))
    tiles = [plane[y : y + tile, x : x + tile].tobytes() for plane, y, x in corners]
    fields = {
        256: [width],
        257: [height],
        258: [8 * pixels.itemsize] * samples,
        259: [1],
        262: [2],
        277: [samples],
        284: [2 if planar else 1],
        322: [tile],
        323: [tile],
        324: [8 + i * len(tiles[0]) for i in range(len(tiles))],
        325: [len(tiles[0])] * len(tiles),
    } | (tags or {})

    body = b"".join(tiles)
    directory = struct.pack(f"{order}H", len(fields))
    for tag, values in sorted(fields.items()):
        packed = struct.pack(f"{order}{len(values)}I", *values)
        if len(values) > 1:
            packed, body = struct.pack(f"{order}I", 8 + len(body)), body + packed
        directory += struct.pack(f"{order}HHI", tag, 4, len(values)) + packed
    start = struct.pack(f"{order}2sHI", b"MM" if order == ">" else b"II", 42, 8 + len(body))
    return start + body + directory + bytes(4)
