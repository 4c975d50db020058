"""Decoded pixels, against Pillow's."""

import ctypes
import io
import itertools
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support.images import bmp_file, picture, saved, tiff_file
from support.paths import shared
from support.preprocessing import Probe, Refused, noise

pillow_heif.register_heif_opener()


def pillows(data, upright=True):
    image = Image.open(io.BytesIO(data))
    if upright:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # convert() would clip 16 bits, where Boxcar scales them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.asarray(image.convert("RGB"))


def assert_like_pillow(probe, data, name="", **options):
    ours, theirs = probe.decode(data, **options), pillows(data, options.get("upright", True))
    assert ours.shape == theirs.shape, name
    if probe.ask("header", data)["format"] in ["HEIC", "AVIF"]:
        # These formats leave the enlarging of chroma to the reader, and libraries differ.
        assert np.abs(ours.astype(int) - theirs).mean() < 2, name
    else:
        assert np.array_equal(ours, theirs), name


@pytest.mark.parametrize(
    "folder", ["avif", "bmp", "exif", "gif", "heic", "jpeg", "png", "tiff", "webp"]
)
def test_every_sample_file(probe, folder):
    paths = sorted(shared(f"data/image-formats/{folder}").iterdir())
    assert paths
    for path, upright in itertools.product(paths, [True, False]):
        data = path.read_bytes()
        if path.name == "16bit.cropped.tif":
            with pytest.raises(Refused, match=r"reach only 694.*image_bits=10"):
                probe.decode(data)
            continue
        assert_like_pillow(probe, data, path.name, upright=upright)
        assert probe.ask("header", data)["format"].lower() == folder.replace("exif", "jpeg")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_all_eight_orientations_are_applied_or_ignored(probe, format):
    for orientation, upright in itertools.product(range(1, 9), [True, False]):
        exif = Image.Exif()
        exif[0x112] = orientation
        data = saved(picture(70, 134), format, exif=exif.tobytes())
        assert_like_pillow(probe, data, orientation, upright=upright, threads=2)


@pytest.mark.parametrize("chunk", ["tEXt", "zTXt", "iTXt", "packed iTXt"])
def test_a_pngs_orientation_in_a_raw_profile(probe, chunk):
    for orientation, upright in itertools.product(range(1, 9), [True, False]):
        exif = Image.Exif()
        exif[0x10F] = "A maker whose name takes the digits past one line"
        exif[0x112] = orientation
        block = exif.tobytes()
        text = f"\nexif\n{len(block):8}\n" + block.hex("\n", -36) + "\n"
        info = PngImagePlugin.PngInfo()
        add = info.add_itxt if "iTXt" in chunk else info.add_text
        add("Raw profile type exif", text, zip=chunk in ["zTXt", "packed iTXt"])
        data = saved(picture(20, 30), "PNG", pnginfo=info)
        assert pillows(data).shape[0] == (30 if orientation >= 5 else 20)
        assert_like_pillow(probe, data, orientation, upright=upright)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("xmp", ['<a tiff:Orientation="6"/>', "<tiff:Orientation>8</tiff:Or"])
def test_an_orientation_in_xmp_counts_where_exif_has_none(probe, format, xmp):
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", xmp)
    for tags, height in [({}, 30), ({0x10F: "maker"}, 30), ({0x112: 1}, 20)]:
        exif = Image.Exif()
        exif.update(tags)
        data = saved(picture(20, 30), format, xmp=xmp.encode(), pnginfo=info, exif=exif.tobytes())
        assert pillows(data).shape[0] == height
        assert_like_pillow(probe, data, tags)


def test_an_orientation_in_xmp_counts_where_a_tiff_has_no_tag(probe):
    for tags, height in [({}, 30), ({0x112: 1}, 20)]:
        data = saved(picture(20, 30), "TIFF", tiffinfo={700: b'<a tiff:Orientation="6"/>'} | tags)
        assert pillows(data).shape[0] == height
        assert_like_pillow(probe, data, tags)


def test_a_heic_whose_metadata_describes_two_items_as_from_ios_18(probe):
    exif = Image.Exif()
    exif[0x10F] = "maker"
    good = saved(picture(64, 64), "HEIF", exif=exif.tobytes(), xmp=b"<a/>")
    data = bytearray(good)

    def grow(box, by):
        at = data.index(box) - 4
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + by)

    # Each of the two references gains an item, and a brand goes, so that the pixels stay put.
    first, second = data.index(b"cdsc"), data.index(b"cdsc") + 14
    assert data[second : second + 4] == b"cdsc"
    for at, other in [(second, first), (first, second)]:
        data[at - 1] += 2
        data[at + 7] += 1
        data[at + 10 : at + 10] = good[other + 4 : other + 6]
    grow(b"iref", 4)
    grow(b"meta", 4)
    grow(b"ftyp", -4)
    del data[data[3] : data[3] + 4]
    assert np.array_equal(probe.decode(bytes(data)), probe.decode(good))


def test_a_heic_with_a_gain_map_that_an_old_libheif_cannot_open_names_the_version(probe):
    version = ctypes.CDLL("libheif.so.1").heif_get_version_number()
    data = bytearray(saved(picture(64, 64), "HEIF"))
    data[data[3] - 4 : data[3]] = b"tmap"
    data = bytes(data).replace(b"hvc1", b"tmap", 1)
    old = rf"libheif 1\.{version >> 16 & 255}\.\d+ is too old.*install libheif 1\.18"
    with pytest.raises(Refused, match=old if version < 0x01120000 else "HEIC image is"):
        probe.decode(data)


@pytest.mark.parametrize(
    "block",
    [
        b"II*\0\xff\xff\xff\xff",
        b"MM\0*\0\0\0\x08\xff\xff\x01\x12\0\x03",
        b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x09\0\0",
        b"nonsense",
    ],
)
def test_damaged_exif_leaves_the_image_as_stored(probe, block):
    data = saved(picture(20, 30), "JPEG", exif=b"Exif\0\0" + block)
    assert np.array_equal(probe.decode(data), pillows(saved(picture(20, 30), "JPEG")))


@pytest.mark.parametrize(
    ("format", "modes", "options"),
    [
        ("JPEG", ["L", "RGB", "CMYK"], {}),
        ("JPEG", ["L", "RGB", "CMYK"], {"progressive": True}),
        ("JPEG", ["RGB"], {"subsampling": "4:2:2", "restart_marker_rows": 1}),
        ("JPEG", ["RGB"], {"keep_rgb": True}),
        ("PNG", ["1", "L", "LA", "P", "RGB", "RGBA"], {}),
        ("WEBP", ["RGB", "RGBA"], {}),
        ("WEBP", ["RGB", "RGBA"], {"lossless": True}),
        ("GIF", ["L", "P"], {"interlace": True}),
        ("GIF", ["P"], {"interlace": False, "transparency": 3}),
        ("BMP", ["1", "L", "P", "RGB", "RGBA"], {}),
        ("TIFF", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"], {}),
        ("TIFF", ["L", "RGBA", "CMYK"], {"compression": "tiff_adobe_deflate", "strip_size": 999}),
        ("TIFF", ["L", "RGB", "YCbCr"], {"compression": "jpeg"}),
        ("TIFF", ["1"], {"compression": "group4", "tiffinfo": {0x112: 6}}),
        ("TIFF", ["RGB"], {"big_tiff": True}),
    ],
)
@pytest.mark.quick
def test_each_kind_that_pillow_writes(probe, format, modes, options):
    for mode, size in itertools.product(modes, [(37, 53), (1, 1), (3, 130)]):
        image = Image.fromarray(noise(*size, channels=4)).convert(mode)
        if mode == "CMYK":  # convert() uses no black.
            image = Image.frombytes(mode, size[::-1], noise(*size, channels=4).tobytes())
        if mode == "P":
            image = Image.fromarray(noise(*size)).quantize(200)
        assert_like_pillow(probe, saved(image, format, **options), (mode, size))


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "TIFF", "MPO", "AVIF"])
def test_an_animation_gives_its_first_frame(probe, format):
    first = picture(40, 60)
    data = saved(first, format, save_all=True, append_images=[first.rotate(180)])
    assert_like_pillow(probe, data)


def test_a_gif_frame_that_covers_part_of_the_screen(probe):
    data = bytearray(saved(picture(20, 30), "GIF"))
    frame = data.index(struct.pack("<c4H", b",", 0, 0, 30, 20))
    data[frame + 1 : frame + 5] = struct.pack("<2H", 7, 5)
    for screen in [(50, 40), (30, 20)]:
        data[6:10] = struct.pack("<2H", *screen)
        assert_like_pillow(probe, bytes(data))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bit_grey_is_scaled_not_clipped(probe, format):
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    decoded = probe.decode(saved(Image.fromarray(levels * 257), format))
    assert np.array_equal(decoded, np.dstack([levels] * 3))


def declaring(bits, values, format):
    info = PngImagePlugin.PngInfo()
    info.add(b"sBIT", bytes([bits]))
    image = Image.fromarray(values.astype(np.uint16))
    return saved(image, format, pnginfo=info, tiffinfo={281: 2**bits - 1})


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_sixteen_bit_samples_are_scaled_by_their_declared_bits_or_refused(probe, format, bits):
    levels = np.arange(256).reshape(16, 16)
    expected = np.dstack([levels] * 3)
    low = levels << (bits - 8)
    assert np.array_equal(probe.decode(declaring(bits, low, format)), expected)
    assert np.array_equal(probe.decode(declaring(bits, levels * 257, format)), expected)
    with pytest.raises(Refused, match=f"reach only {low.max()}.*--set image_bits={bits},"):
        probe.decode(saved(Image.fromarray(low.astype(np.uint16)), format))
    assert not probe.decode(saved(Image.new("I;16", (4, 4)), format)).any()


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_tiff_of_packed_samples(probe, bits):
    pixels = noise(16, 16)
    samples = pixels.astype(int).ravel() << (bits - 8) | 1
    packed = np.packbits(samples[:, None] >> np.arange(bits)[::-1] & 1)
    room = np.resize(packed, 16 * 16 * 3 * 2).view("<u2").reshape(16, 16, 3)
    data = tiff_file(room, tile=16, tags={258: [bits] * 3, 325: [packed.size]})
    assert np.array_equal(probe.decode(data), pixels)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_tiled_and_planar_tiffs(probe, planar, dtype):
    pixels = noise(37, 53)
    wide = (pixels.astype(int) * (1 if dtype == "u1" else 256)).astype(dtype)
    assert np.array_equal(probe.decode(tiff_file(wide, tile=16, planar=planar)), pixels)


def test_a_tiff_with_premultiplied_alpha(probe):
    assert_like_pillow(probe, tiff_file(noise(20, 20, channels=4), tile=32, tags={338: [1]}))


def test_the_kinds_of_bmp_that_pillow_only_reads(probe):
    bytes_ = noise(8, 12, channels=4).tobytes()
    palette = noise(1, 16, 1, channels=4).tobytes()
    runs = bytes([5, 0x12, 0, 4, 0x34, 0x56, 0, 0, 0, 2, 3, 1, 2, 0x9A, 0, 0, 12, 0xBC, 0, 1])
    files = [
        bmp_file((8, 12), 16, bytes_),
        bmp_file((8, 12), 16, bytes_, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        bmp_file((-8, 12), 32, bytes_, 3, struct.pack("<3I", 0xFF000000, 0xFF0000, 0xFF00)),
        bmp_file((8, 12), 4, bytes_, 0, palette),
        bmp_file((4, 12), 4, runs, 2, palette),
    ]
    for index, data in enumerate(files):
        assert_like_pillow(probe, data, index)


def test_jpegs_with_harmless_faults_are_read(probe):
    good = saved(picture(40, 60), "JPEG")
    tables, scan = good.index(b"\xff\xdb"), good.index(b"\xff\xda")
    faults = {
        "stray bytes between segments": good[:tables] + b"\0\1\2" + good[tables:],
        "stray bytes before the end": good[:-2] + bytes(40) + good[-2:],
        "bytes after the end": good + b"trailer",
        "an unknown JFIF version": good[:11] + b"\7" + good[12:],
        "zeros for a scan's spectral range": good[: scan + 12] + b"\0" + good[scan + 13 :],
    }
    for name, data in faults.items():
        assert_like_pillow(probe, data, name)
    assert np.array_equal(probe.decode(good[:-2]), pillows(good)), "only the end marker is lost"


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {"exif": b"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"}),
        ("JPEG", "CMYK", {"progressive": True}),
        ("PNG", "RGBA", {"compress_level": 1}),
        ("WEBP", "RGB", {"lossless": True, "method": 0}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw", "strip_size": 2**30}),
        ("TIFF", "1", {"compression": "group4", "strip_size": 2**30}),
        ("AVIF", "RGBA", {"speed": 10, "subsampling": "4:4:4"}),
        ("HEIF", "RGB", {"enc_params": {"preset": "ultrafast"}}),
    ],
)
def test_the_header_bounds_the_memory_that_decoding_takes(format, mode, options):
    small, large = (
        saved(picture(side, side).convert(mode), format, **options) for side in [64, 2000]
    )
    with Probe() as probe:
        probe.decode(small)  # Pages the library's code in.
        taken = probe.peak_growth(lambda: probe.ask("decode", large, pixels=False))
        bound = probe.ask("header", large)["decode_bytes"]
    assert bound / 5 < taken - len(large) <= bound
