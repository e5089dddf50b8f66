"""Cuts: a step that stands out from those around it, between pictures that stay unlike."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reelmill.models.shots.glances import change, unlikeness

LEAST_STEP = 2  # in levels
LEAST_PEAK = 1.2
AROUND = 4  # steps on each side
FLASH_FRAMES = 4
FLASH_S = 0.5
# Of `signs_of`, and a constant. `benchmarks/shots.py WORK fit` gives them.
WEIGHTS = np.array([1.37, 1.55, -1.26, 2.76, 4.67, -1.06, -0.42, -0.27, 0.35, -0.89, -0.61])
LEAST_ODDS = -1.5


def cuts_in(glances: np.ndarray, numbers: np.ndarray, rate: float) -> np.ndarray:
    """The places of the glances that follow a cut. `numbers` are their frames', which may have gaps."""
    places, signs = signs_of(glances, numbers, rate)
    return np.asarray(places[signs @ WEIGHTS[:-1] + WEIGHTS[-1] > LEAST_ODDS])


def signs_of(glances: np.ndarray, numbers: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The places where a cut may be, and a row of evidence for each."""
    steps = np.pad(change(glances[1:], glances[:-1]), (1, 0))
    offsets = np.delete(np.arange(-AROUND, AROUND + 1), AROUND)
    near = np.delete(sliding_window_view(np.pad(steps, AROUND), 2 * AROUND + 1), AROUND, axis=1)
    runner_up = np.argsort(near)[:, -2]  # the largest may be a flash, or the other end of a short shot
    usual = near[np.arange(len(near)), runner_up]
    places = np.flatnonzero(steps > np.maximum(LEAST_STEP, LEAST_PEAK * usual))
    before, after = _likest_across(glances, numbers, places, min(FLASH_FRAMES, int(FLASH_S * rate)))
    lasting = change(before, after)
    beside = near[places, AROUND - 1 : AROUND + 1].max(axis=1)
    peaks = [lasting / (usual[places] + 1), lasting / (beside + 1)]
    others = np.clip(places + offsets[runner_up[places]], 1, len(glances) - 1)
    signs = [*np.log(np.add(peaks, 0.01)), unlikeness(before, after), unlikeness(glances[others - 1], glances[others])]
    return places, np.column_stack(signs)


def _likest_across(
    glances: np.ndarray, numbers: np.ndarray, places: np.ndarray, flash_frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each place, the likest pair with nothing longer than a flash between them."""
    reach = np.arange(flash_frames + 1)
    firsts = np.maximum(places[:, None] - 1 - np.append(reach, 0 * reach), 0)
    seconds = np.minimum(places[:, None] + np.append(0 * reach, reach), len(glances) - 1)
    is_near = (numbers[seconds] - numbers[firsts] <= flash_frames + 1) | (seconds - firsts == 1)
    best = np.where(is_near, change(glances[firsts], glances[seconds]), np.inf).argmin(axis=1)
    rows = np.arange(len(places))
    return glances[firsts[rows, best]], glances[seconds[rows, best]]
