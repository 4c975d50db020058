"""Parity: what "the same boxes" means. Detections are lists of `boxcar detect`'s records.

Where a reference has a `mask`, `keypoints` or a `rotated_box`, its partner must have the like.
A mask is COCO's RLE, or an array of booleans.
"""

import numpy as np

SCORE_TOLERANCE = 0.002
CORNER_TOLERANCE = 0.5
THRESHOLD_MARGIN = 0.01
LEAST_SHARE = 0.99
LEAST_DETECTIONS = 20
MASK_SHARE = 0.01
MASK_PIXELS = 4


def records(output):
    """A framework's dict of boxes, scores and labels, as detections."""
    columns = (output[key].tolist() for key in ("boxes", "scores", "labels"))
    return [
        {"box": box, "score": score, "label_id": label}
        for box, score, label in zip(*columns, strict=True)
    ]


def encoded(mask):
    """A mask as RLE, which takes far less memory than an array."""
    from pycocotools import mask as rle  # `make gpu-check` has none, and compares no masks.

    return mask if isinstance(mask, dict) else rle.encode(np.asfortranarray(mask, dtype=np.uint8))


def _same_mask(one, other):
    from pycocotools import mask as rle

    both = [encoded(one), encoded(other)]
    if list(both[0]["size"]) != list(both[1]["size"]):
        return False
    union, shared = (int(rle.area(rle.merge(both, intersect))) for intersect in (False, True))
    return union - shared <= max(MASK_SHARE * union, MASK_PIXELS)


def _same_points(one, other):
    """By x and y. Frameworks' scores of keypoints have scales of their own."""
    one, other = np.asarray(one), np.asarray(other)
    return len(one) == len(other) and np.abs(one[:, :2] - other[:, :2]).max() <= CORNER_TOLERANCE


def _corners(rotated_box):
    x, y, width, height, angle = rotated_box
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * [width / 2, height / 2] @ axes + [x, y]


def _same_rotated_box(one, other):
    return _same_points(_corners(one), _corners(other))


_DETAILS = {"mask": _same_mask, "keypoints": _same_points, "rotated_box": _same_rotated_box}


def _same_details(ours, reference):
    asked = (key for key in _DETAILS if key in reference)
    return all(key in ours and _DETAILS[key](ours[key], reference[key]) for key in asked)


def _table(detections):
    rows = [[*d["box"], d["score"], d["label_id"]] for d in detections]
    return np.array(rows, dtype=np.float64).reshape(-1, 6)


def most_pairs(alike):
    """The size of a largest matching of rows to columns. `make gpu-check` has no SciPy for it."""
    row_of = {}

    def place(row, tried):
        columns = np.flatnonzero(alike[row])
        for column in sorted(columns, key=row_of.__contains__):
            if column not in tried:
                tried.add(column)
                if column not in row_of or place(row_of[column], tried):
                    row_of[column] = row
                    return True
        return False

    return sum(place(row, set()) for row in range(len(alike)))


def _alike(ours, theirs):
    """Whether each of the reference's detections could be the partner of each of ours."""
    tolerance = [CORNER_TOLERANCE] * 4 + [SCORE_TOLERANCE, 0]
    alike = (np.abs(_table(theirs)[:, None] - _table(ours)[None]) <= tolerance).all(axis=2)
    for row, column in np.argwhere(alike):
        alike[row, column] = _same_details(ours[column], theirs[row])
    return alike


def _with_partners(these, alike, threshold):
    """Of `these` that are clear of the threshold: how many have their own partner, of how many."""
    alike = alike[_table(these)[:, 4] >= threshold + THRESHOLD_MARGIN]
    return most_pairs(alike), len(alike)


def agreement(found, expected, threshold):
    """The share of both sides' detections that have a partner, and the reference's count."""
    matched = total = references = 0
    for ours, theirs in zip(found, expected, strict=True):
        alike = _alike(ours, theirs)
        forward = _with_partners(theirs, alike, threshold)
        backward = _with_partners(ours, alike.T, threshold)
        matched += forward[0] + backward[0]
        total += forward[1] + backward[1]
        references += forward[1]
    return matched / max(total, 1), references


def assert_parity(found, expected, threshold):
    """`found` and `expected` hold one list of detections for each of two or more photos."""
    share, references = agreement(found, expected, threshold)
    print(f"parity: {share:.2%} of {references} reference detections, {len(found)} photos")
    assert references >= LEAST_DETECTIONS, f"only {references} reference detections"
    assert share >= LEAST_SHARE, f"only {share:.2%} of detections have a partner"
    shifted, _ = agreement(found, expected[1:] + expected[:1], threshold)
    assert shifted < LEAST_SHARE, "the check passes against other photos' references too"
