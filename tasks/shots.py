"""Marking shots from the colours of successive keyframes, so a cut is placed to the nearest clip."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

GRID = 8
# A cut changes the typical cell by this many 8-bit levels, plus this share of the pictures' own variation.
CUT_LEVELS, CUT_SHARE = 6, 0.5


def palette(picture: Image.Image) -> bytes:
    return picture.resize((GRID, GRID), Image.Resampling.BOX).tobytes()


def mark_shots(palettes: Sequence[bytes]) -> np.ndarray:
    """Each clip's shot, counted from 0."""
    cells = np.frombuffer(b"".join(palettes), np.uint8).reshape(len(palettes), GRID * GRID, 3).astype(np.int16)
    # The median ignores a person walking in, and the share lets a dark film cut as readily as a bright one.
    change = np.median(np.abs(np.diff(cells, axis=0)).mean(axis=2), axis=1)
    variation = np.abs(cells - cells.mean(axis=1, keepdims=True)).mean(axis=(1, 2))
    cuts = change > CUT_LEVELS + CUT_SHARE * (variation[1:] + variation[:-1]) / 2
    return np.concatenate([[0], np.cumsum(cuts)])
