"""A glance is a frame as (3, 18, 32) float32 YUV. These measures compare many pairs of them at once."""

import itertools

import numpy as np

from reelmill.models.backdrops import exposure_of

HEIGHT = 18
WIDTH = 32
BLOCK = (6, 8)
REACH = (2, 4)  # how far a block may move, down and across
PAIRS_AT_ONCE = 48  # so that they stay in the cache
BLACK = 20  # in levels
NOISE = 8


def change(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In 8-bit levels, pixel by pixel."""
    return np.asarray(np.abs(a - b).mean(axis=(-3, -2, -1)))


def block_changes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(pairs, shifts, blocks): how each block of `a` differs from each place near it in `b`."""
    down, across = REACH
    shifts = list(itertools.product(range(2 * down + 1), range(2 * across + 1)))
    changes = np.empty((len(shifts), HEIGHT // BLOCK[0], WIDTH // BLOCK[1], len(a)), np.float32)
    for start in range(0, len(a), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        # With the pairs innermost, NumPy's loops are long.
        own, other = (np.ascontiguousarray(np.moveaxis(glances[some], 0, -1)) for glances in (a, b))
        padded = np.pad(other, [(0, 0), (down, down), (across, across), (0, 0)], "edge")
        apart = np.empty_like(own)
        for shift, (y, x) in enumerate(shifts):
            np.abs(np.subtract(padded[:, y : y + HEIGHT, x : x + WIDTH], own, out=apart), out=apart)
            bands = apart.reshape(3, HEIGHT // BLOCK[0], BLOCK[0], -1).sum(axis=(0, 2))
            changes[shift, ..., some] = bands.reshape(*changes.shape[1:3], BLOCK[1], -1).sum(axis=2)
    blocks = HEIGHT * WIDTH // (BLOCK[0] * BLOCK[1])
    return np.moveaxis(changes.reshape(len(shifts), blocks, len(a)), -1, 0) / (3 * BLOCK[0] * BLOCK[1])


def changed_share(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of the picture, apart from black bars and a change of exposure."""
    apart = (a - b).reshape(len(a), 3, HEIGHT * WIDTH)
    apart[:, 0] -= exposure_of(apart[:, 0])
    is_lit = np.maximum(a[:, 0], b[:, 0]).reshape(len(a), HEIGHT * WIDTH) > BLACK
    return np.asarray(((np.abs(apart).sum(axis=1) > NOISE) & is_lit).sum(axis=1) / (is_lit.sum(axis=1) + 1))


def unlikeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(pairs, 4) signs that two glances are of different shots. Each forgives something else."""
    as_they_are, relit = np.split(block_changes(*(np.concatenate([each, _evenly_lit(each)]) for each in (a, b))), 2)
    moved = as_they_are.min(axis=1)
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
