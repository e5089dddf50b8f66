"""Telling, from the colour grids of a camera that stands still, whether anything is in front of it."""

import math

import numpy as np

from reelmill.models.vectors import evenly

SAME_SET_LEVELS = 12  # in the typical cell
EXPOSURE_LEVELS = 45
MOST_SETS = 64
BUSIER = 1.15
LEAST_GAIN = 1  # in levels
IDLE_SHARE = 0.25  # of the way from the emptiest picture to the busiest
PRESENT_SHARE = 0.3


def exposure_of(changes: np.ndarray) -> np.ndarray:
    """(..., cells) -> (..., 1): the part of these changes that a camera may have made by itself."""
    typical: np.ndarray = np.median(changes, axis=-1, keepdims=True)
    return typical.clip(-EXPOSURE_LEVELS, EXPOSURE_LEVELS)


def same_set(colours: np.ndarray, one: np.ndarray) -> np.ndarray:
    """For (pictures, cells) and (cells,). Imported features have no colours, and so no set."""
    changes = colours.astype(np.int16) - one
    is_close = np.abs(changes - exposure_of(changes)) <= SAME_SET_LEVELS
    return np.asarray(one.any() & (is_close.mean(axis=-1) > 0.5))


def idle(colours: np.ndarray) -> np.ndarray:
    """The pictures that show an empty set, in which others show something."""
    details = detail(colours)
    is_idle = np.zeros(len(colours), bool)
    is_left = np.ones(len(colours), bool)
    sample = evenly(np.arange(len(colours)), MOST_SETS)  # a set that is held for long is among these
    for first in sample[details[sample].argsort(kind="stable")].tolist():
        if is_left[first]:
            left = np.flatnonzero(is_left)
            own = left[same_set(colours[left], colours[first]) | (left == first)]
            is_left[own] = False
            emptiest = details[own].min()
            busiest = details[own].max()
            if busiest > BUSIER * emptiest + LEAST_GAIN:
                is_idle[own] = details[own] < emptiest + IDLE_SHARE * (busiest - emptiest)
    return is_idle


def side_with(colours: np.ndarray, wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Which pictures are like `wanted`, where one of the two shows a set and the other something in it.

    That thing may move, so pictures are compared with the empty set alone.
    """
    wants_the_set = bool(np.less(*detail(np.stack([wanted, unwanted]))))
    empty, filled = (wanted, unwanted) if wants_the_set else (unwanted, wanted)
    return np.asarray((_apart(colours, empty) > PRESENT_SHARE * _apart(filled, empty)) != wants_the_set)


def detail(colours: np.ndarray) -> np.ndarray:
    """The typical step from a cell to the next. A thing in front of a set adds its outline."""
    side = math.isqrt(colours.shape[1] // 3)
    grids = colours.reshape(len(colours), side, side, 3).astype(np.float32)
    return np.asarray(np.sqrt(sum((np.diff(grids, axis=axis) ** 2).mean(axis=(1, 2, 3)) for axis in (1, 2))))


def _apart(colours: np.ndarray, one: np.ndarray) -> np.ndarray:
    """Apart from a change of exposure."""
    return np.asarray((colours.astype(np.float32) - one).std(axis=-1))
