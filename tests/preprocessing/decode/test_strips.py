"""Files that are read in strips. strips/*_test.cpp has each kind of file, and the regions."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.paths import shared
from support.preprocessing import Probe, Refused, noise


def test_every_sample_file_has_its_size_and_its_pixels_or_a_cure(probe):
    read = set()
    for path in sorted(shared("data/image-formats").glob("*/*")):
        if path.suffix == ".txt" or path.name == "16bit.cropped.tif":
            continue
        whole = probe.decode(path.read_bytes())
        assert probe.ask("overview", path=str(path), pixels=False)["size"] == [*whole.shape[:2]]
        try:
            assert probe.ask("overview", path=str(path))["data"] == whole.tobytes(), path.name
            read.add(path.parent.name)
        except Refused as error:
            assert error.code == "too large", path.name
            assert "convert it with `" in str(error)
    assert read == {"exif", "jpeg", "png", "tiff"}


WRITERS = {
    "JPEG": lambda path, pixels: Image.fromarray(pixels).save(path, "JPEG"),
    "tiles": lambda path, pixels: tifffile.imwrite(path, pixels, tile=(256, 256)),
    "one strip": lambda path, pixels: tifffile.imwrite(path, pixels),
    "one strip a plane": lambda path, pixels: tifffile.imwrite(
        path, pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "one deflated strip": lambda path, pixels: tifffile.imwrite(
        path, pixels, compression="zlib", compressionargs={"level": 1}, rowsperstrip=len(pixels)
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_memory_is_within_its_bound_and_far_below_the_images(kind, tmp_path):
    pixels = np.tile(noise(1, 1000), (32_000, 1, 1))
    small, large = tmp_path / "small", tmp_path / "large"
    WRITERS[kind](small, pixels[:100])
    WRITERS[kind](large, pixels)
    reply = {}
    with Probe() as probe:
        probe.ask("strips", path=str(small), tile=64)  # Pages the library's code in.
        taken = probe.peak_growth(
            lambda: reply.update(probe.ask("strips", path=str(large), tile=640))
        )
    large.unlink()
    assert reply["overview"] == [4000, 125]
    assert taken <= reply["most_bytes"] < pixels.nbytes / 3
