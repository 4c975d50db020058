"""Parity: what "the same boxes" means. Detections are lists of `boxcar detect`'s records."""

import numpy as np

SCORE_TOLERANCE = 0.002
CORNER_TOLERANCE = 0.5
THRESHOLD_MARGIN = 0.01
LEAST_SHARE = 0.99
LEAST_DETECTIONS = 20


def records(output):
    """A framework's dict of boxes, scores and labels, as detections."""
    columns = (output[key].tolist() for key in ("boxes", "scores", "labels"))
    return [
        {"box": box, "score": score, "label_id": label}
        for box, score, label in zip(*columns, strict=True)
    ]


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


def _with_partners(these, others, threshold):
    """Of `these` that are clear of the threshold: how many have their own partner, of how many."""
    these = these[these[:, 4] >= threshold + THRESHOLD_MARGIN]
    tolerance = [CORNER_TOLERANCE] * 4 + [SCORE_TOLERANCE, 0]
    alike = (np.abs(these[:, None] - others[None]) <= tolerance).all(axis=2)
    return most_pairs(alike), len(these)


def agreement(found, expected, threshold):
    """The share of both sides' detections that have a partner, and the reference's count."""
    matched = total = references = 0
    for ours, theirs in zip(map(_table, found), map(_table, expected), strict=True):
        forward = _with_partners(theirs, ours, threshold)
        backward = _with_partners(ours, theirs, threshold)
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
