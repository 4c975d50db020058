"""Sizes that name their width and their height."""

import pytest
from support.command import boxcar, detect

FEW = "--set=rpn_post_nms_top_n_test=30"


@pytest.mark.parametrize(
    ("setting", "in_order"),
    [
        ("fixed_size=SIZE", "[320, 192]"),
        ("transforms=[{resize: {size: SIZE}}]", "[192, 320]"),
        ("transforms=[{center_crop: {size: SIZE}}]", "[192, 320]"),
    ],
)
def test_they_mean_what_each_settings_list_does(seeded_checkpoint, vga_photos, setting, in_order):
    def found(size):
        return detect(
            seeded_checkpoint, vga_photos[:1], FEW, "--set", setting.replace("SIZE", size)
        )

    assert found("{height: 192, width: 320}") == found(in_order)
    assert found("{width: 192, height: 320}") != found(in_order)


@pytest.mark.parametrize("size", ["{width: 320}", "{w: 3, h: 2}", "{width:320, height:192}", "320"])
def test_another_form_is_refused_with_the_right_one(seeded_checkpoint, size):
    error = boxcar("inspect", seeded_checkpoint, f"--set=fixed_size={size}", status=1).stderr
    assert "fixed_size: expected {width: W, height: H}" in error
