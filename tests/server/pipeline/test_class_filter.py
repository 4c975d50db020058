"""A class filter on an image that has more boxes than the model returns."""

import torch
from support.oracles import as_floats
from support.parity import assert_parity, records
from support.server import as_dicts, serve

SMALL = {"min_size": 320, "max_size": 480, "rpn_post_nms_top_n_test": 100}
CAP = 5
PLATELETS = 3


def test_the_filter_comes_before_the_cap(seeded_checkpoint, seeded_rcnn, vga_photos):
    photos, model = vga_photos[:6], seeded_rcnn(**SMALL, box_detections_per_img=1000)
    with torch.no_grad():
        uncapped = [records(model([as_floats(photo)])[0]) for photo in photos]
    expected = [[d for d in found if d["label_id"] == PLATELETS][:CAP] for found in uncapped]
    assert any(
        d not in found[:CAP] for found, kept in zip(uncapped, expected, strict=True) for d in kept
    )

    settings = [
        f"--set={key}={value}" for key, value in (SMALL | {"box_detections_per_img": CAP}).items()
    ]
    with serve(seeded_checkpoint, *settings) as server:
        found = [as_dicts(server.detect(photo, labels=[str(PLATELETS)])) for photo in photos]
    assert_parity(found, expected, 0.05)
