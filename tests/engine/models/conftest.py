import pytest
import torch
from PIL import Image
from support import heads
from support.oracles import upright


@pytest.fixture(scope="session")
def square_photo(sample_photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "1024x1024.jpg"
    upright(sample_photos[2]).resize((1024, 1024), Image.Resampling.BICUBIC).save(path, quality=95)
    return path


@pytest.fixture(scope="session")
def mixed_photos(sample_photos, square_photo):
    """A landscape photo, a portrait one, and one of 1024x1024."""
    sizes = {photo: Image.open(photo).size for photo in sample_photos}
    landscape = next(photo for photo, (width, height) in sizes.items() if width > height)
    portrait = next(photo for photo, (width, height) in sizes.items() if width < height)
    return [landscape, portrait, square_photo]


@pytest.fixture
def photos(sample_photos, tmp_path):
    """Four photos, at the size that the small networks of `support.heads` take."""
    return heads.small_photos(sample_photos[:4], tmp_path)


@pytest.fixture
def fixed_seed():
    torch.manual_seed(0)
