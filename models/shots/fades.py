"""Fades: the picture sinks into black or white, or rises from it."""

import numpy as np

from reelmill.models.shots.glances import change

BLANK_SPREAD = 10  # in levels
DARK = 32
BRIGHT = 220
LEAST_RISE = 4
LONGEST_S = 3  # each way
LONGEST_PAUSE_S = 2  # a longer blank is a shot
FLASH_S = 0.5
SAME_PICTURE = 0.3  # as a share of the change to the blank
LEAST_SLOPE = 0.25  # as a share of the slope so far


def fades_in(glances: np.ndarray, numbers: np.ndarray, rate: float) -> list[tuple[int, int, str]]:
    """The places of the last glance before each and the first after it. They may lie one past either end."""
    low, high = np.quantile(glances[:, 0].reshape(len(glances), -1), [0.03, 0.97], axis=1)  # a logo may stay up
    is_blank = (high - low < BLANK_SPREAD) & ((high < DARK) | (low > BRIGHT))
    found = []
    for first, end in np.flatnonzero(np.diff(is_blank, prepend=False, append=False)).reshape(-1, 2).tolist():
        last = end - 1
        blank = glances[first + np.argmin((high - low)[first:end])]
        before = first - _rise(glances[first::-1], numbers[first::-1], blank, rate)
        after = last + _rise(glances[last:], numbers[last:], blank, rate)
        sinks = first - before > 1
        rises = after - last > 1
        length = numbers[last] - numbers[first] + 1
        returns = change(glances[before], glances[after]) < SAME_PICTURE * change(glances[before], blank)
        if returns and low[first] > BRIGHT and numbers[after] - numbers[before] <= FLASH_S * rate:
            found.append((before, after, "flash"))
        elif length <= LONGEST_PAUSE_S * rate and (sinks or rises):
            found.append((before if before < first else first - 1, after if after > last else end, "fade"))
        else:
            found += [(before, first, "fade")] * sinks + [(last, after, "fade")] * rises
    return found


def _rise(glances: np.ndarray, numbers: np.ndarray, blank: np.ndarray, rate: float) -> int:
    """For how many glances the picture keeps drawing away from the blank."""
    frames = np.abs(numbers - numbers[0])
    levels = change(glances[: np.searchsorted(frames, LONGEST_S * rate) + 1], blank)
    steps = 0
    while steps + 1 < len(levels):
        ahead = min(steps + 2, len(levels) - 1)  # a repeated frame does not end it
        slope = (levels[ahead] - levels[steps]) / (frames[ahead] - frames[steps])
        if slope <= LEAST_SLOPE * (levels[steps] - levels[0]) / max(frames[steps], 1):
            break
        steps += 1
    return steps if levels[steps] > LEAST_RISE else 0
