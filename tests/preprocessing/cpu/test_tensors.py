"""The network's input, against the frameworks' own."""

import itertools
import random

import numpy as np
import pytest
from PIL import Image
from support.preprocessing import (
    TORCHVISION,
    TRANSFORMERS,
    Probe,
    Refused,
    framework_input,
    noise,
)

# A few roundings of values up to 3. One step of a byte is 0.017.
ROUNDING = 3e-6
FLOAT = {"to_dtype": {"dtype": "float32", "scale": True}}
FILTERS = [
    {"interpolation": "nearest"},
    {"interpolation": "nearest-exact"},
    {"interpolation": "bilinear", "antialias": True},
    {"interpolation": "bilinear", "antialias": False},
    {"interpolation": "bicubic", "antialias": True},
    {"interpolation": "bicubic", "antialias": False},
    {"interpolation": "lanczos"},
]


def steps_only(*steps):
    """A spec under which the framework changes no value."""
    unchanged = {"do_resize": False, "rescale_factor": 1, "mean": [0] * 3, "deviation": [1] * 3}
    return TRANSFORMERS | unchanged | {"transforms": list(steps)}


def assert_matches(probe, spec, pixels, tolerance=0, **options):
    ours, theirs = probe.prepare(spec, pixels, **options), framework_input(spec, pixels)
    case = f"{pixels.shape} {spec}"
    assert ours.shape == theirs.shape, case
    assert np.abs(ours - theirs).max() <= tolerance, case


def size_pairs(seed, count):
    """Awkward resizes, then random ones."""
    yield from [
        ((1, 1), (5, 7)),
        ((5, 7), (1, 1)),
        ((2, 3), (9, 8)),
        ((1, 300), (3, 64)),
        ((300, 1), (7, 2)),
        ((40, 64), (40, 128)),
        ((64, 40), (32, 40)),
        ((700, 900), (3, 2)),
        ((30, 2000), (20, 1333)),
    ]
    rng = random.Random(seed)
    for _ in range(count):
        yield [(rng.randint(1, 160), rng.randint(1, 160)) for _ in range(2)]


@pytest.mark.parametrize(("spec", "tolerance"), [(TORCHVISION, ROUNDING), (TRANSFORMERS, 0)])
@pytest.mark.quick
def test_a_photo_gives_the_frameworks_tensor(probe, sample_photos, spec, tolerance):
    for path in sample_photos[:3]:
        pixels = probe.decode(path.read_bytes())
        assert np.array_equal(pixels, Image.open(path).convert("RGB"))
        assert_matches(probe, spec, pixels, tolerance, threads=2)


@pytest.mark.parametrize(("spec", "tolerance"), [(TORCHVISION, ROUNDING), (TRANSFORMERS, 0)])
@pytest.mark.parametrize("size", [(1024, 1024), (2001, 1499), (800, 1216), (97, 1001), (1, 1)])
def test_noise_of_any_shape_gives_the_frameworks_tensor(probe, spec, tolerance, size):
    assert_matches(probe, spec, noise(*size), tolerance)


@pytest.mark.parametrize(
    "spec",
    [
        TORCHVISION | {"fixed_size": [50, 70], "size_divisible": 16},
        TORCHVISION | {"min_size": 64, "mean": [0.1, 0.5, 0.9], "deviation": [0.3, 1, 2]},
        TRANSFORMERS | {"fixed_size": [50, 70], "interpolation": "bicubic"},
        TRANSFORMERS | {"fit_size": [60, 64], "pad_size": [64, 80], "interpolation": "lanczos"},
        TRANSFORMERS | {"min_size": 40, "interpolation": "nearest-exact", "rescale_factor": 0.01},
        TRANSFORMERS | {"do_resize": False},
    ],
)
@pytest.mark.parametrize("channels_last", [True, False])
def test_the_frameworks_settings_are_followed_in_both_layouts(probe, spec, channels_last):
    tolerance = ROUNDING if spec["framework"] == "torchvision" else 0
    assert_matches(probe, spec, noise(83, 121), tolerance, channels_last=channels_last)


def test_a_fixed_resize_on_bytes_before_the_models_own(probe):
    resize = {"resize": {"size": [1216, 1936], "antialias": False}}
    assert_matches(probe, TORCHVISION | {"transforms": [resize]}, noise(1080, 1920), ROUNDING)


@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_resizing_bytes_is_exact(probe, options):
    for before, after in size_pairs(1, 60):
        assert_matches(probe, steps_only({"resize": {"size": after} | options}), noise(*before))


@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_resizing_floats_is_within_rounding(probe, options):
    for before, after in size_pairs(2, 60):
        spec = steps_only(FLOAT, {"resize": {"size": after} | options})
        assert_matches(probe, spec, noise(*before), ROUNDING)


def test_grayscale_is_exact_for_every_colour(probe):
    for red in range(0, 256, 32):
        colors = np.mgrid[red : red + 32, :256, :256].astype(np.uint8)
        pixels = colors.reshape(3, 2048, 1024).transpose(1, 2, 0)
        assert_matches(probe, steps_only("grayscale"), pixels)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, [2], [1, 4], [1, 2, 3, 4], [-2, 3, 4, -1], [0, 0, 0, 8]])
def test_every_form_of_padding(probe, mode, padding):
    pad = {"pad": {"padding": padding, "padding_mode": mode, "fill": 7}}
    assert_matches(probe, steps_only(pad), noise(9, 11))


def test_a_centre_crop_rounds_its_margins_and_pads_as_torchvision_does(probe):
    for size in itertools.product(range(5, 14), repeat=2):
        assert_matches(probe, steps_only({"center_crop": {"size": size}}), noise(9, 10))


def test_floats_go_back_to_bytes(probe):
    for scale in [True, False]:
        there, back = ({"to_dtype": {"dtype": d, "scale": scale}} for d in ["float32", "uint8"])
        spec = steps_only(there, "grayscale", back, {"resize": {"size": 20}})
        assert_matches(probe, spec, noise(31, 47))


def test_torchvision_takes_unscaled_floats_as_they_are(probe):
    spec = TORCHVISION | {"min_size": 40, "mean": [120] * 3, "deviation": [60] * 3}
    spec["transforms"] = [{"to_dtype": {"dtype": "float32"}}]
    assert_matches(probe, spec, noise(31, 47), ROUNDING)


def test_transformers_does_not_divide_by_255_twice(probe):
    pixels = noise(31, 47)
    spec = TRANSFORMERS | {"min_size": 40, "transforms": [FLOAT]}
    expected = framework_input(spec, pixels, do_rescale=False)
    assert np.abs(probe.prepare(spec, pixels) - expected).max() <= ROUNDING
    spec["transforms"] = [{"to_dtype": {"dtype": "float32", "scale": False}}]
    assert_matches(probe, spec, pixels, ROUNDING)


def random_steps(rng):
    def side():
        return rng.randint(8, 90)

    def step(is_float):
        fill = rng.random() if is_float else rng.randint(0, 255)
        sizes = [{"size": side()}, {"size": [side(), side()]}, {"size": None, "max_size": side()}]
        sizes.append({"size": [30], "max_size": rng.randint(31, 50)})
        padding = [rng.randint(-2, 6) for _ in range(rng.choice([1, 2, 4]))]
        mode = rng.choice(["constant", "edge", "reflect", "symmetric"])
        choices = [
            {"resize": rng.choice(sizes) | rng.choice(FILTERS)},
            {"resize": rng.choice(sizes) | rng.choice(FILTERS)},
            {"center_crop": {"size": rng.choice([side(), [side(), side()]])}},
            {"pad": {"padding": padding, "fill": fill, "padding_mode": mode}},
            {"pad": {"padding": 2, "fill": [fill, 0, 1]}},
            {"grayscale": {"num_output_channels": rng.choice([1, 3])}},
            "to_image",
        ]
        if is_float:
            choices.append({"normalize": {"mean": [0.2, 0.5, 0.4], "std": [0.9, 1.1, 1.4]}})
        return rng.choice(choices)

    steps = [step(False) for _ in range(rng.randint(0, 4))]
    return steps + rng.choice([[], [FLOAT] + [step(True) for _ in range(rng.randint(0, 3))]])


def test_random_chains_of_steps_give_the_frameworks_tensor(probe):
    rng = random.Random(3)
    compared = 0
    for seed in range(300):
        spec = rng.choice([TORCHVISION, TRANSFORMERS]) | {"min_size": 48, "max_size": 80}
        spec["transforms"] = random_steps(rng)
        pixels = noise(rng.randint(10, 120), rng.randint(10, 120), seed)
        try:
            expected = framework_input(spec, pixels, do_rescale=FLOAT not in spec["transforms"])
        except (RuntimeError, IndexError):
            continue  # Such as a colour for the padding of one channel.
        ours = probe.prepare(spec, pixels, seed % 2 == 0, threads=1 + seed % 3)
        assert ours.shape == expected.shape, spec
        assert np.abs(ours - expected).max() <= 3 * ROUNDING, spec  # Up to four float steps.
        compared += 1
    assert compared > 260


def test_every_vector_width_agrees(probe):
    targets = probe.ask("targets")["targets"]
    assert targets
    pixels = noise(70, 131)
    back = {"to_dtype": {"dtype": "uint8", "scale": True}}
    for target, options, size in itertools.product(targets, FILTERS, [(33, 64), (150, 203)]):
        resize = {"resize": {"size": size} | options}
        assert_matches(probe, steps_only("grayscale", FLOAT, back, resize), pixels, target=target)
        spec = TORCHVISION | {"min_size": 50, "transforms": [FLOAT, resize, "grayscale"]}
        assert_matches(probe, spec, pixels, ROUNDING, target=target)


@pytest.mark.parametrize("spec", [TORCHVISION, TRANSFORMERS])
def test_the_number_of_threads_changes_nothing(probe, spec):
    spec = spec | {"min_size": 200, "transforms": [{"pad": {"padding": 5}}]}
    results = [probe.prepare(spec, noise(333, 251), threads=threads) for threads in [1, 2, 7]]
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("spec", [TORCHVISION, TRANSFORMERS])
@pytest.mark.parametrize("size", [(1, 4000), (4000, 1), (1, 1000), (1000, 1), (3, 4000)])
def test_a_thin_image_is_answered_or_refused_as_its_framework_does(probe, spec, size):
    try:
        framework_input(spec, noise(*size))
    except (RuntimeError, ValueError):
        with pytest.raises(Refused, match="too thin"):
            probe.prepare(spec, noise(*size))
    else:
        assert_matches(probe, spec, noise(*size), ROUNDING)


def test_the_recipe_bounds_the_memory_that_it_takes():
    steps = [{"resize": {"size": 1500}}, FLOAT, {"pad": {"padding": 9}}]
    spec = TORCHVISION | {"min_size": 64, "transforms": steps}
    with Probe() as probe:
        probe.prepare(TORCHVISION | {"min_size": 64}, noise(9, 9), threads=4)  # Pages the code in.
        bound = probe.recipe(spec, (60, 80))["scratch_bytes"]
        taken = probe.peak_growth(lambda: probe.prepare(spec, noise(60, 80), threads=4))
    assert bound / 2 < taken <= bound
