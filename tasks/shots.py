"""Marking shots from the colours of successive keyframes, so a cut is placed to the nearest clip."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

GRID = 8
CUT_DISTANCE = 22  # mean difference in 8-bit levels; see docs/architecture.md


def palette(picture: Image.Image) -> bytes:
    return picture.resize((GRID, GRID), Image.Resampling.BOX).tobytes()


def mark_shots(palettes: Sequence[bytes]) -> np.ndarray:
    """Each clip's shot, counted from 0."""
    cells = np.frombuffer(b"".join(palettes), np.uint8).reshape(len(palettes), GRID * GRID, 3).astype(np.int16)
    moved = np.abs(np.diff(cells, axis=0)).mean(axis=(1, 2))
    # Motion shifts colours about but keeps their amounts, which sorting compares. A cut changes both.
    recoloured = np.abs(np.diff(np.sort(cells, axis=1), axis=0)).mean(axis=(1, 2))
    return np.concatenate([[0], np.cumsum((moved + recoloured) / 2 > CUT_DISTANCE)])
