"""Marking shots from the colours of successive keyframes, so a cut is placed to the nearest clip."""

from collections.abc import Sequence

import numpy as np

from reelmill.models.ranking.colour import GRID

# A cut changes the typical cell by this many 8-bit levels, plus this share of the pictures' own variation.
CUT_LEVELS = 4
CUT_SHARE = 0.15


def mark_shots(palettes: Sequence[bytes]) -> np.ndarray:
    """Each clip's shot, counted from 0."""
    cells = np.frombuffer(b"".join(palettes), np.uint8).reshape(-1, GRID, GRID, 3).astype(np.int16)
    # Each cell is matched with the likest near it in the picture before, which allows for a moving camera.
    before = np.pad(cells[:-1], [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    moves = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2)]
    changes = [
        np.abs(cells[1:] - before[:, y : y + GRID, x : x + GRID]).mean(axis=3, dtype=np.float32) for y, x in moves
    ]
    # The median ignores a person walking in, and the share lets a dark film cut as readily as a bright one.
    change = np.median(np.min(changes, axis=0).reshape(-1, GRID * GRID), axis=1)
    variation = np.abs(cells - cells.mean(axis=(1, 2), keepdims=True)).mean(axis=(1, 2, 3))
    cuts = change > CUT_LEVELS + CUT_SHARE * (variation[1:] + variation[:-1]) / 2
    return np.concatenate([[0], np.cumsum(cuts)])
