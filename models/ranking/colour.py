"""VIRET's colour sketch: how near a keyframe's cells are to the colours that were painted on them, in CIELAB."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

GRID = 8
UNLIKE = 70  # a distance at which one wrong colour is as bad as another
LIGHTNESS_WEIGHT = 0.5  # people remember a hue better than its lightness


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) uint8 -> (3, ...) uint8: L from 0 to 255, and a and b plus 128."""
    bands = Image.fromarray(rgb.reshape(len(rgb), -1, 3)).convert("LAB").split()
    return np.stack([np.asarray(band) for band in bands]).reshape(3, *rgb.shape[:-1])


def cells_under(left: float, top: float, right: float, bottom: float) -> list[int]:
    """Those whose middle is in the box, or else the one under the box's middle."""

    def between(start: float, end: float) -> list[int]:
        return [n for n in range(GRID) if start <= (n + 0.5) / GRID <= end] or [
            min(int((start + end) / 2 * GRID), GRID - 1)
        ]

    return [row * GRID + column for row in between(top, bottom) for column in between(left, right)]


def likeness(grids: np.ndarray, painted: Mapping[int, tuple[int, int, int]]) -> np.ndarray:
    """(3, cells, clips) and each painted cell's RGB -> (clips,) from 0 to 1."""
    wanted = to_lab(np.array(list(painted.values()), np.uint8)).astype(np.float32).T
    weights = np.array([LIGHTNESS_WEIGHT * 100 / 255, 1, 1], np.float32) ** 2
    total = np.zeros(grids.shape[2], np.float32)
    for cell, colour in zip(painted, wanted, strict=True):
        total += np.minimum(np.sqrt(weights @ np.square(grids[:, cell] - colour[:, None])), UNLIKE)
    return 1 - total / np.float32(UNLIKE * len(painted))
