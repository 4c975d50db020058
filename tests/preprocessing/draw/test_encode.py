import io

import numpy as np
import pytest
from PIL import Image
from support.images import picture
from support.preprocessing import Refused, noise


def reopened(probe, pixels, format):
    data = probe.ask("encode", pixels.tobytes(), size=pixels.shape[:2], format=format)["data"]
    return np.asarray(Image.open(io.BytesIO(data), formats=[format]))


@pytest.mark.parametrize("size", [(1, 1), (301, 203)])
def test_pillow_reads_our_png_back_exactly(probe, size):
    assert np.array_equal(reopened(probe, noise(*size), "PNG"), noise(*size))


def test_pillow_reads_our_jpeg_back_closely(probe):
    pixels = np.asarray(picture(301, 203))
    assert np.abs(reopened(probe, pixels, "JPEG").astype(int) - pixels).mean() < 1


def test_an_image_too_wide_for_jpeg_is_an_error(probe):
    with pytest.raises(Refused, match="cannot write a JPEG"):
        reopened(probe, noise(1, 65501), "JPEG")
