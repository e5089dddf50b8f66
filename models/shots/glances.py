"""A glance is a frame as (3, 18, 32) float32 YUV. These measures compare many pairs of them at once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HEIGHT = 18
WIDTH = 32
BLOCK = (6, 8)
REACH = (2, 4)  # how far a block may move, down and across
PAIRS_AT_ONCE = 16  # so that their shifted copies stay in the cache


def change(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In 8-bit levels, pixel by pixel."""
    return np.asarray(np.abs(a - b).mean(axis=(-3, -2, -1)))


def block_changes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(pairs, shifts, blocks): how each block of `a` differs from each place near it in `b`."""
    down, across = REACH
    padded = np.pad(b, [(0, 0), (0, 0), (down, down), (across, across)], "edge")
    shifted = sliding_window_view(padded, (HEIGHT, WIDTH), axis=(2, 3))
    rows, columns = np.indices((HEIGHT, WIDTH)).reshape(2, -1)
    blocks = rows // BLOCK[0] * (WIDTH // BLOCK[1]) + columns // BLOCK[1]
    means = (np.eye(blocks.max() + 1)[blocks] / (3 * BLOCK[0] * BLOCK[1])).astype(np.float32)
    changes = np.empty((len(a), (2 * down + 1) * (2 * across + 1), means.shape[1]), np.float32)
    for start in range(0, len(a), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        apart = np.abs(shifted[some] - a[some, :, None, None]).sum(axis=1)
        changes[some] = (apart.reshape(-1, HEIGHT * WIDTH) @ means).reshape(len(apart), *changes.shape[1:])
    return changes


def unlikeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(pairs, 4) signs that two glances are of different shots. Each forgives something else."""
    moved = block_changes(a, b).min(axis=1)
    relit = block_changes(_evenly_lit(a), _evenly_lit(b))
    levels_a, levels_b = (np.sort(glances.reshape(-1, 3, HEIGHT * WIDTH)) for glances in (a, b))
    signs = [
        moved.mean(axis=1) + 0.5,  # motion
        np.median(moved, axis=1) + 0.5,  # also a caption, or someone walking in
        (relit.min(axis=1).sum(axis=1) + 0.02) / (relit.mean(axis=1).sum(axis=1) + 0.4),  # also a change of light
        np.abs(levels_a - levels_b).mean(axis=(1, 2)) + 0.5,  # any rearranging
    ]
    return np.log(np.stack(signs, axis=1))


def detail(glances: np.ndarray) -> np.ndarray:
    """The energy of the edges."""
    luma = glances[:, 0]
    return np.asarray(sum((np.diff(luma, axis=axis) ** 2).mean(axis=(1, 2)) for axis in (1, 2)))


def _evenly_lit(glances: np.ndarray) -> np.ndarray:
    centred = glances - glances.mean(axis=(2, 3), keepdims=True)
    return np.asarray(centred / (centred.std(axis=(1, 2, 3), keepdims=True) + 2))
