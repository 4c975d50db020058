"""What a wrong `transforms` setting is told."""

import pytest
from support.preprocessing import TORCHVISION, Refused

FLOAT = {"to_dtype": {"dtype": "float32"}}


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"resize": {"size": 5}}, "transforms: expected a list of steps"),
        (["to_image", {"Resize": {"size": 5}}], "step 2: unknown step 'Resize'; did you mean 'res"),
        ([{"centre_crop": {"size": 5}}], "did you mean 'center_crop'"),
        ([{"resize": {"size": 5, "antialiase": True}}], "resize: unknown .* mean 'antialias'"),
        ([{"resize": {"size": 5}, "pad": {"padding": 1}}], "expected one name"),
        ([{"resize": 800}], "expected named arguments, such as {size: "),
        (["resize"], "give a size or a max_size"),
        ([{"resize": {"size": [1, 2, 3]}}], "size: expected one number or"),
        ([{"resize": {"size": 0}}], "size: expected a whole number from 1"),
        ([{"resize": {"size": 2.5}}], "size: expected a whole number"),
        ([{"resize": {"size": [4, 5], "max_size": 9}}], "max_size goes with a size of one"),
        ([{"resize": {"size": 9, "max_size": 9}}], "max_size must be greater"),
        ([{"resize": {"size": 9, "interpolation": "linear"}}], "did you mean 'bilinear'"),
        ([{"resize": {"size": 9, "interpolation": "lanczos", "antialias": False}}], "needs anti"),
        ([{"center_crop": {}}], "'size' is missing"),
        ([{"pad": {"padding": [1, 2, 3]}}], "padding: expected one number"),
        ([{"pad": {"padding": 1, "fill": 256}}], "fill: expected a number from 0 to 255"),
        ([{"pad": {"padding": 1, "padding_mode": "mirror"}}], "constant, edge, reflect, symm"),
        ([{"pad": {"padding": 1, "fill": [1, 2, 3], "padding_mode": "edge"}}], "a colour needs"),
        ([{"grayscale": {"num_output_channels": 2}}], "expected 1 or 3"),
        ([{"to_dtype": {"dtype": "float16"}}], "The choices are float32, uint8"),
        ([{"normalize": {"mean": [0], "std": [1]}}], "still uint8; put {to_dtype"),
        ([FLOAT, {"normalize": {"mean": [0], "std": [1, 0, 1]}}], "std: cannot be 0"),
        ([FLOAT, {"normalize": {"mean": [0, 1], "std": [1]}}], "mean: expected one number or thr"),
        ([{"to_image": {"x": 1}}], "unknown argument 'x'"),
        (["to_image"] * 65, "at most 64 steps"),
    ],
)
def test_the_error_names_the_step_and_the_cure(probe, steps, message):
    with pytest.raises(Refused, match=message):
        probe.recipe(TORCHVISION | {"transforms": steps}, (20, 20))


@pytest.mark.parametrize(
    ("pad", "message"),
    [
        ({"padding": 20, "padding_mode": "reflect"}, "cannot mirror 20 pixels"),
        ({"padding": 21, "padding_mode": "symmetric"}, "cannot mirror 21 pixels"),
        ({"padding": -10}, "leaves nothing"),
    ],
)
def test_an_image_too_small_for_its_padding_is_refused(probe, pad, message):
    spec = TORCHVISION | {"transforms": [{"pad": pad}]}
    with pytest.raises(Refused, match=message):
        probe.recipe(spec, (20, 20))
    assert probe.recipe(spec, (21, 21))["size"] == [800, 800]
