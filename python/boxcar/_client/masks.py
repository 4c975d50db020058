"""Pixels from run lengths and from polygons, with NumPy alone."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray


class Rle(TypedDict):
    """A mask as `pycocotools.mask.decode` reads it."""

    size: list[int]
    counts: str


def run_lengths(counts: str) -> NDArray[np.int64]:
    """Down each column in turn, starting with a run outside the mask."""
    letters = np.frombuffer(counts.encode("ascii"), np.uint8).astype(np.int64) - 48
    # A number is five bits a letter, lowest first. Its last letter lacks bit 5, and has the sign.
    lasts = np.flatnonzero(letters & 32 == 0)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    digits = letters & 31
    digits[lasts] -= 2 * (digits[lasts] & 16)
    places = np.arange(len(letters)) - np.repeat(firsts, lasts - firsts + 1)
    runs: NDArray[np.int64] = np.add.reduceat(digits << 5 * places, firsts)
    # From the fourth on, each is a difference from the run two before it.
    for start in (1, 2):
        runs[start::2] = np.cumsum(runs[start::2])
    return runs


def fill_polygons(polygons: list[NDArray[Any]], width: int, height: int) -> NDArray[np.bool_]:
    """[H, W]: the pixels whose centres are in any of the polygons, which are [P, 2]."""
    mask = np.zeros((height, width), np.bool_)
    for points in polygons:
        starts, ends = points.astype(np.float64), np.roll(points, -1, axis=0)
        # Each edge crosses the centres of the rows from its upper end to before its lower one.
        rows = np.clip(np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0) - 0.5), 0, height)
        firsts, counts = rows[0].astype(int), (rows[1] - rows[0]).astype(int)
        edges = np.repeat(np.arange(len(points)), counts)
        if not len(edges):
            continue
        y = firsts[edges] + np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]
        (x1, y1), (x2, y2) = starts[edges].T, ends[edges].T
        crossings = x1 + (y + 0.5 - y1) * (x2 - x1) / (y2 - y1)
        x = np.clip(np.ceil(crossings - 0.5), 0, width).astype(int)
        top, left = y.min(), x.min()
        flips = np.zeros((y.max() + 1 - top, x.max() + 1 - left), np.bool_)
        np.logical_xor.at(flips, (y - top, x - left), True)
        mask[top : y.max() + 1, left : x.max()] |= np.logical_xor.accumulate(flips, axis=1)[:, :-1]
    return mask


def decode(rle: Rle) -> NDArray[np.bool_]:
    """[H, W]."""
    height, width = rle["size"]
    runs = run_lengths(rle["counts"])
    inside: NDArray[Any] = np.arange(len(runs)) % 2 == 1
    return np.repeat(inside, runs).reshape(width, height).T
