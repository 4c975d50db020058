import json

import pytest
from support.oracles import torchvision_detections
from support.parity import assert_parity


@pytest.fixture(scope="session")
def small_model(seeded_checkpoint, tmp_path_factory):
    """A model folder, "cells", which takes a few milliseconds for a photo."""
    folder = tmp_path_factory.mktemp("small") / "cells"
    folder.mkdir()
    (folder / "weights.pth").hardlink_to(seeded_checkpoint)
    settings = {"format": 1, "min_size": 240, "rpn_post_nms_top_n_test": 10}
    (folder / "model.yaml").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="session")
def photo(vga_photos):
    return vga_photos[0].read_bytes()


@pytest.fixture(scope="session")
def check_boxes(seeded_rcnn, vga_photos):
    """check_boxes(detect) compares detect(photo), of the MobileNet checkpoint, with torchvision."""
    photos = vga_photos[:3]
    expected = torchvision_detections(seeded_rcnn(), photos)
    return lambda detect: assert_parity([detect(photo) for photo in photos], expected, 0.05)
