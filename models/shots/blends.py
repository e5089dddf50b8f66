"""Dissolves and wipes: between two unlike pictures stands one that is made of both, where they are."""

import numpy as np

from reelmill.models.shots.glances import block_changes, change, changed_share, detail, unlikeness

HALF_LENGTHS = (1, 2, 3, 5, 8, 12, 18, 27, 40)  # in glances
LONGEST_S = 3.5
LEAST_CHANGE = 5  # in levels
LEAST_SHARE = 0.63  # of the picture: a title that fades in changes less
MIDDLE = 0.25  # how far from half-way the middle picture may be
WORST_MIX = 0.2
WORST_SPLIT = 0.12
STRAIGHT = 1.25  # the way through a middle picture, as a multiple of the direct one
LEAST_DRIFT = 2.5  # in levels
UNEXPLAINED = 0.75  # the share of a change that no motion accounts for
KINDS = ("dissolve", "wipe")
# For each kind: of `signs_of`, and a constant. `benchmarks/shots.py WORK fit` gives them.
WEIGHTS = np.array(
    [
        [-0.57, 2.34, -3.27, 1.49, -2.53, 3.77, -0.52, -0.3, -0.36, -1.62, 0.97, 9.16, 1.18, 8.91],
        [4.05, -2.07, 0.26, 1.79, 4.13, 1.01, -0.66, 0.04, 2.52, -1.79, 2.7, 2.41, 0.63, -4.08],
    ]
)
LEAST_ODDS = np.array([1.5, 0.5])  # a blend has several windows in which to pass this


def blends_in(glances: np.ndarray, numbers: np.ndarray, rate: float, parts: np.ndarray) -> list[tuple[int, int, str]]:
    """The places of the last glance before each and the first after it, and its kind.

    `parts` numbers the stretches between the transitions that are known, and is -1 within one.
    """
    windows, signs = signs_of(glances, numbers, rate, parts)
    odds = signs @ WEIGHTS[:, :-1].T + WEIGHTS[:, -1] - LEAST_ODDS
    taken = np.zeros(len(glances), bool)
    found = []
    for row in np.argsort(-odds.max(axis=1))[: np.count_nonzero(odds.max(axis=1) > 0)]:
        first, middle, last = windows[row]
        if not taken[(first + middle) // 2 : (middle + last + 1) // 2 + 1].any():
            free = np.flatnonzero((parts != parts[middle]) | taken)
            low = max(first - (last - first) // 2 - 1, free[free < middle].max(initial=-1) + 1)
            high = min(last + (last - first) // 2 + 2, free[free > middle].min(initial=len(glances)))
            start, end = _ramp(glances[low:high], numbers[low:high]) + low
            found.append((int(start), int(end), KINDS[odds[row].argmax()]))
            taken[min(start, first) : max(end, last) + 1] = True
    return found


def may_be_blending(glances: np.ndarray) -> bool:
    """Whether these few, at the edge of what was read, may be part of a dissolve, a fade or a wipe."""
    a, m, b = glances[[0, len(glances) // 2, -1], None]
    apart = change(a, b)
    is_between = change(a, m) + change(m, b) < STRAIGHT * apart
    return bool(is_between and block_changes(a, b).min(axis=1).mean() > max(LEAST_DRIFT, UNEXPLAINED * apart[0]))


def signs_of(glances: np.ndarray, numbers: np.ndarray, rate: float, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first, middle and last place of each window that may hold a blend, and a row of evidence for each."""
    found = [_mixed_windows(glances, numbers, rate, parts, half) for half in HALF_LENGTHS]
    windows, fits = map(np.concatenate, zip(*found, strict=True))
    first, middle, last = windows.T
    a, m, b = glances[first], glances[middle], glances[last]
    apart = change(a, b)
    steps = np.abs(np.diff(glances[:, 0], axis=0)).reshape(len(glances) - 1, glances[0, 0].size)
    walked = np.cumulative_sum(steps.mean(axis=1), include_initial=True)
    path = walked[last] - walked[first] + 0.5
    leaps = np.array([steps[start:end].max(axis=0).mean() for start, end in zip(first, last, strict=True)])
    moved = np.minimum(block_changes(m, a).min(axis=1), block_changes(m, b).min(axis=1)).mean(axis=1)
    earlier = np.maximum(2 * first - middle - 1, 0)
    later = np.minimum(2 * last - middle + 1, len(glances) - 1)
    outside = [
        np.where(parts[far] == parts[middle], change(glances[far], end), apart / 4)
        for far, end in ((earlier, a), (later, b))
    ]
    signs = [
        *(fits.T + 0.01),
        (detail(m) + 2) / (detail(a) / 2 + detail(b) / 2 + 2),  # two pictures' edges average out
        np.abs(a - b)[:, 0].mean(axis=(1, 2)) / path + 0.01,  # motion takes each pixel to and fro
        leaps / path + 0.01,  # a wipe changes each pixel in one step
        moved / apart + 0.01,  # in motion, the middle picture is found nearby in one of the others
        np.maximum(*outside) / apart + 0.05,
        np.minimum(*outside) / apart + 0.05,
        last - first,
    ]
    return windows, np.column_stack([*np.log(signs), unlikeness(a, b)])


def _mixed_windows(
    glances: np.ndarray, numbers: np.ndarray, rate: float, parts: np.ndarray, half: int
) -> tuple[np.ndarray, np.ndarray]:
    """With what is left of each middle picture after mixing the other two, and after splitting it between them."""
    windows = np.arange(half, len(glances) - half, max(1, half // 2))[:, None] + [-half, 0, half]
    first, _, last = windows.T
    is_open = (parts[first] == parts[last]) & (parts[first] >= 0) & (numbers[last] - numbers[first] <= LONGEST_S * rate)
    windows = windows[is_open]
    windows = windows[change(glances[windows[:, 0]], glances[windows[:, 2]]) > LEAST_CHANGE]
    a, m, b = glances.reshape(len(glances), -1)[windows.T]
    whole = ((b - a) ** 2).sum(axis=1)
    share = ((m - a) * (b - a)).sum(axis=1) / whole
    from_a = (m - a) ** 2
    mix = np.maximum(from_a.sum(axis=1) / whole - share**2, 0)
    split = np.minimum(from_a, (m - b) ** 2).sum(axis=1) / whole
    fits = (np.abs(share - 0.5) < MIDDLE) & ((mix < WORST_MIX) | (split < WORST_SPLIT))
    fits[fits] = changed_share(glances[windows[fits, 0]], glances[windows[fits, 2]]) > LEAST_SHARE
    return windows[fits], np.column_stack([mix, split])[fits]


def _ramp(glances: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Where the steady passage from the first picture to the last starts and ends, by least squares."""
    pictures = glances.reshape(len(glances), -1)
    progress = pictures @ (pictures[-1] - pictures[0])
    starts, ends = np.triu_indices(len(glances), 1)
    ramps = np.clip((numbers - numbers[starts, None]) / (numbers[ends] - numbers[starts])[:, None], 0, 1)
    ramps -= ramps.mean(axis=1, keepdims=True)
    best = (ramps @ (progress - progress.mean()) / np.linalg.norm(ramps, axis=1)).argmax()
    return np.array([starts[best], ends[best]])
