"""Marking shots from the colours and vectors of successive keyframes, so a cut is placed to the nearest clip."""

from collections.abc import Sequence

import numpy as np

from reelmill.models.backdrops import exposure_of
from reelmill.models.ranking.colour import GRID

# A cut changes the typical cell by this many 8-bit levels, plus this share of the pictures' own variation.
CUT_LEVELS = 4
CUT_SHARE = 0.15
# The rest are in multiples of that change, and in distances between vectors, which are 1 - cosine.
AGREEMENT = 0.12  # their product: a camera that moves changes the colours, but hardly what the model sees
BEYOND_DOUBT = 4
STRANGER = 0.42  # so far apart that half the change will do


def mark_shots(palettes: Sequence[bytes], vectors: np.ndarray) -> np.ndarray:
    """Each clip's shot, counted from 0. `vectors` is (clips, dim)."""
    change = _colour_change(np.frombuffer(b"".join(palettes), np.uint8).reshape(-1, GRID, GRID, 3).astype(np.int16))
    lengths = np.einsum("cd,cd->c", vectors, vectors, dtype=np.float32) ** 0.5 + 1e-12
    distance = 1 - np.einsum("cd,cd->c", vectors[1:], vectors[:-1], dtype=np.float32) / lengths[1:] / lengths[:-1]
    agreed = (change > np.where(distance > STRANGER, 0.5, 1)) & (change * distance > AGREEMENT)
    return np.concatenate([[0], np.cumsum(agreed | (change > BEYOND_DOUBT))])


def _colour_change(cells: np.ndarray) -> np.ndarray:
    changes = (cells[1:] - cells[:-1]).reshape(-1, GRID * GRID * 3)
    exposure = exposure_of(changes).astype(np.int16)[..., None, None]
    change = np.minimum(_typical_change(cells[:-1], cells[1:]), _typical_change(cells[:-1] + exposure, cells[1:]))
    # The share lets a dark film cut as readily as a bright one.
    variation = np.abs(cells - cells.mean(axis=(1, 2), keepdims=True)).mean(axis=(1, 2, 3))
    return np.asarray(change / (CUT_LEVELS + CUT_SHARE * (variation[1:] + variation[:-1]) / 2))


def _typical_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each cell is matched with the likest near it, for a moving camera. The median ignores a person walking in."""
    before = np.pad(before, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    moves = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)]
    changes = [np.abs(after - before[:, y : y + GRID, x : x + GRID]).mean(axis=3, dtype=np.float32) for y, x in moves]
    return np.asarray(np.median(np.min(changes, axis=0).reshape(-1, GRID * GRID), axis=1))
