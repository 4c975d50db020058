import pytest
from support.photos import write_photos


@pytest.fixture(scope="session")
def light(served_models):
    """The arguments that serve a model which takes a few milliseconds for a frame."""
    return [served_models / "quick", "--set=min_size=240", "--set=rpn_post_nms_top_n_test=10"]


@pytest.fixture(scope="session")
def small_frames(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("frames"), [(320, 240)] * 2)
