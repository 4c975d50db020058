"""The parity check can fail, in each way that it should."""

import numpy as np
import pytest

from support.parity import assert_parity, encoded

pytestmark = pytest.mark.quick


def photos(count=15, shift=0.0, score=0.9, label=1):
    return [
        [
            {"box": [x, 100 * photo, x + 5 + shift, 500], "score": score, "label_id": label}
            for x in range(0, 10 * count, 10)
        ]
        for photo in range(2)
    ]


def test_it_passes_within_the_tolerances():
    assert_parity(photos(shift=0.49, score=0.9019), photos(), 0.5)


@pytest.mark.parametrize(
    ("found", "expected", "reason"),
    [
        (photos(shift=0.51), photos(), "have a partner"),
        (photos(score=0.903), photos(), "have a partner"),
        (photos(label=2), photos(), "have a partner"),
        (photos(14), photos(), "have a partner"),
        ([photo + photo[:1] for photo in photos()], photos(), "have a partner"),
        (photos(9), photos(9), "only 18 reference"),
        (photos()[:1] * 2, photos()[:1] * 2, "other photos"),
    ],
)
def test_it_fails(found, expected, reason):
    with pytest.raises(AssertionError, match=reason):
        assert_parity(found, expected, 0.5)


def having(**details):
    return [[detection | details for detection in photo] for photo in photos()]


def mask(pixels, size=(40, 50)):
    return (np.arange(size[0] * size[1]) < pixels).reshape(size)


DETAILS = {
    "mask": mask(1000),
    "keypoints": [[5, 6, 1], [7, 8, 1]],
    "rotated_box": [9, 9, 200, 4, 1],
}


def test_details_pass_within_the_tolerances():
    near = {"keypoints": [[5.49, 6, 1], [7, 7.51, 1]], "rotated_box": [9, 9, 200, 4, 1.004]}
    assert_parity(having(**near, mask=encoded(mask(990))), having(**DETAILS), 0.5)
    assert_parity(having(mask=mask(6)), having(mask=mask(10)), 0.5)
    assert_parity(having(**DETAILS), photos(), 0.5)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("mask", mask(989)),
        ("mask", mask(1000, (50, 40))),
        ("keypoints", [[5, 6, 1], [7, 8.51, 1]]),
        ("keypoints", [[5, 6, 1]]),
        ("rotated_box", [9, 9, 200, 4, 1.01]),
        *[(key, None) for key in DETAILS],
    ],
)
def test_a_detail_that_differs_or_is_missing_fails(key, value):
    found = {name: own for name, own in (DETAILS | {key: value}).items() if own is not None}
    with pytest.raises(AssertionError, match="have a partner"):
        assert_parity(having(**found), having(**DETAILS), 0.5)
