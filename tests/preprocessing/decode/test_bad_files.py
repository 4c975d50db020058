"""Files that are cut off, damaged, unknown or made to waste time."""

import random
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from support.images import bmp_file, picture, saved, tiff_file
from support.paths import shared
from support.preprocessing import Refused, noise

pillow_heif.register_heif_opener()

KINDS = [
    ("JPEG", {}),
    ("JPEG", {"progressive": True}),
    ("JPEG", {"restart_marker_rows": 1}),
    ("PNG", {}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
    ("TIFF", {}),
    ("TIFF", {"compression": "tiff_lzw"}),
    ("TIFF", {"compression": "jpeg"}),
    ("HEIF", {}),
    ("AVIF", {}),
    ("GIF", {}),
    ("BMP", {}),
]


def png_file(height, width, *chunks):
    header = (b"IHDR", struct.pack(">IIBB3x", width, height, 8, 0))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in [header, *chunks, (b"IEND", b"")]
    )


@pytest.mark.parametrize(("format", "options"), KINDS, ids=str)
def test_a_file_cut_anywhere_is_refused_unless_every_pixel_is_there(probe, format, options):
    data = saved(Image.fromarray(noise(40, 56)), format, **options)
    whole = probe.decode(data)
    refused = 0
    lengths = {*range(16, 300), *range(300, len(data), 37), *range(len(data) - 40, len(data))}
    for length in lengths:
        try:
            assert np.array_equal(probe.decode(data[:length]), whole), length
        except Refused as error:
            assert error.code in ["invalid", "unsupported"]
            refused += 1
    assert refused > len(lengths) - 41


def test_half_of_any_sample_file_is_called_cut_off(probe):
    for path in sorted(shared("data/image-formats").glob("*/*")):
        # The first page or frame of these two ends in the first half.
        if path.suffix != ".txt" and path.name not in ["multipage.tiff", "dispose_bgnd.gif"]:
            data = path.read_bytes()
            with pytest.raises(Refused, match=r"the \w+ image is .*cut off.*; send"):
                probe.decode(data[: len(data) // 2])
                pytest.fail(path.name)


@pytest.mark.parametrize(("format", "options"), KINDS, ids=str)
def test_random_damage_never_crashes_or_prints(probe, format, options):
    rng = random.Random(5)
    good = saved(picture(40, 56), format, **options)
    refused = 0
    for _ in range(400):
        data = bytearray(good)
        for _ in range(rng.randint(1, 4)):
            # Headers are at the front, but a TIFF's may be at the back.
            at = rng.choice([rng.randrange(len(data)), rng.randrange(-150, 150) % len(data)])
            data[at] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            if probe.ask("header", data)["decode_bytes"] < 100e6:
                probe.decode(data)
        except Refused as error:
            assert error.code != "other"
            refused += 1
    assert refused > 10
    assert probe.decode(good).shape == (40, 56, 3)


def test_a_jpeg_with_a_hole_is_refused_though_it_ends_properly(probe):
    data = saved(Image.fromarray(noise(64, 64)), "JPEG")
    with pytest.raises(Refused, match="JPEG image is damaged"):
        probe.decode(data[: len(data) // 2] + data[-2:])


def test_a_jpeg_strip_of_a_tiff_that_ends_early_is_refused(probe):
    data = saved(Image.fromarray(noise(64, 64)), "TIFF", compression="jpeg")
    with pytest.raises(Refused, match="TIFF image is damaged"):
        probe.decode(data[:1000] + b"\xff\xd9" + data[1002:])


def test_a_png_with_a_changed_byte_is_refused(probe):
    data = bytearray(saved(Image.fromarray(noise(20, 20)), "PNG"))
    data[500] ^= 1
    with pytest.raises(Refused, match="PNG image is damaged"):
        probe.decode(data)


@pytest.mark.parametrize(
    "data", [b"hello", b"%PDF-1.7", b"\0\0\0\x18ftypmp42\0\0\0\0isommp42", b"\x1b[2J\xff\0"]
)
def test_an_unknown_format_is_told_the_known_ones(probe, data):
    with pytest.raises(Refused, match=r"^unknown image format, [ -~]*; send JPEG, PNG"):
        probe.ask("header", data)


def test_no_bytes_are_called_empty(probe):
    with pytest.raises(Refused, match="empty"):
        probe.ask("header")


def test_a_small_file_that_claims_many_pixels_shows_it_in_its_header(probe):
    jpeg = saved(picture(8, 8), "JPEG")
    sides = jpeg.index(b"\xff\xc0") + 5
    gif = saved(picture(8, 8), "GIF")
    files = [
        png_file(50_000, 60_000),
        jpeg[:sides] + struct.pack(">2H", 50_000, 60_000) + jpeg[sides + 4 :],
        gif[:6] + struct.pack("<2H", 60_000, 50_000) + gif[10:],
        bmp_file((50_000, 60_000), 4, b"\0\1", 2, bytes(64)),
    ]
    for data in files:
        header = probe.ask("header", data)
        assert header["size"] == [50_000, 60_000]
        assert header["decode_bytes"] > 9e9


@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        (png_file(2**31 - 1, 2**31 - 1), "too large", "limit is 1048576 pixels a side"),
        (png_file(0, 5), "invalid", "its size is 5x0"),
        (bmp_file((-(2**31), 4), 24, b""), "too large", "pixels a side"),
        (bmp_file((4, 4), 24, bytes(48), 4), "unsupported", "compression 4"),
        (saved(Image.new("F", (4, 4)), "TIFF"), "unsupported", "floating-point"),
        (tiff_file(noise(4, 4), 16, tags={322: [2**16], 323: [2**14]}), "unsupported", "tiles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_from_its_header(probe, data, code, message):
    with pytest.raises(Refused, match=message) as refusal:
        probe.ask("header", data)
    assert refusal.value.code == code


def test_a_jpegs_scans_are_limited(probe):
    data = saved(picture(16, 16), "JPEG", progressive=True)
    scan = data.index(b"\xff\xda")
    first = data[scan : data.index(b"\xff\xc4", scan)]
    assert np.array_equal(probe.decode(data[:scan] + first * 50 + data[scan:]), probe.decode(data))
    with pytest.raises(Refused, match="more than 100 scans"):
        probe.decode(data[:scan] + first * 200 + data[scan:])


def test_a_pngs_surplus_data_is_not_inflated_without_end(probe):
    packer = zlib.compressobj()
    start = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    mebibyte = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    with pytest.raises(Refused, match="more data than pixels"):
        probe.decode(png_file(1, 1, (b"IDAT", start + mebibyte * 4000)))


def test_a_pngs_text_is_never_inflated(probe):
    text = (b"zTXt", b"key\0\0" + zlib.compress(bytes(7_000_000)))
    data = png_file(1, 1, *[text] * 20, (b"IDAT", zlib.compress(b"\0\x55")))
    assert probe.peak_growth(lambda: probe.decode(data)) < 7_000_000
    assert probe.decode(data).tolist() == [[[0x55] * 3]]
