"""Sizes that name their width and their height."""

import pytest
from boxcar import save
from boxcar._verify.steps import steps_from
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


def test_save_and_verify_take_them(seeded_rcnn, vga_photos, tmp_path):
    model = seeded_rcnn(fixed_size=(320, 192), rpn_post_nms_top_n_test=30)
    folder = save(model, tmp_path / "a", fixed_size={"width": 320, "height": 192})
    in_order = save(model, tmp_path / "b")
    assert detect(folder, vga_photos[:1]) == detect(in_order, vga_photos[:1])
    (step,) = steps_from([{"resize": {"size": {"width": 320, "height": 192}}}])
    assert step.size == [192, 320]


def test_inspect_names_the_sides(seeded_checkpoint):
    printed = boxcar("inspect", seeded_checkpoint, "--set=fixed_size=[320, 192]").stdout
    assert "{width: 320, height: 192}" in printed
