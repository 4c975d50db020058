"""The parity check can fail, in each way that it should."""

import pytest

from support.parity import assert_parity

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
