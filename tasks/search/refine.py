"""The exact best items, found from estimates of all and the exact scores of a few.

The best estimates are scored exactly. How far those estimates were out then says how much deeper to look, so data
that the codes suit badly costs time and not results.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

FIRST_BATCH = 1500
DEVIATIONS = 3.5
SAMPLE_STRIDE = 37


@dataclass(frozen=True)
class Cap:
    group_of: np.ndarray  # (items,)
    most: int


def best_exactly(
    estimates: np.ndarray, exact: Callable[[np.ndarray], np.ndarray], top: int, caps: list[Cap]
) -> tuple[np.ndarray, np.ndarray]:
    """Items and their scores, best first. -inf bars an item.

    `estimates` is used up. `exact` is given ascending items.
    """
    items, scores, errors = np.empty(0, int), np.empty(0, np.float32), np.empty(0, np.float32)
    fresh = _highest(estimates, max(FIRST_BATCH, 3 * top // 2))
    best = items
    while len(fresh):
        found = exact(fresh)
        errors = np.append(errors, (found - estimates[fresh])[kept := np.isfinite(found)])
        items, scores = np.append(items, fresh[kept]), np.append(scores, found[kept])
        estimates[fresh] = -np.inf
        if len(errors):
            margin = np.float32(errors.mean() + DEVIATIONS * errors.std() + 1e-6)
            best = np.lexsort((items, -scores))
            floors = []
            for cap in caps:
                place = _places(cap.group_of[items[best]])
                floors.append((cap, best[place == cap.most - 1]))
                best = best[place < cap.most]
            best = best[:top]
        if len(best) == top:
            fresh = np.flatnonzero(estimates >= scores[best[-1]] - margin)
        else:
            fresh = np.flatnonzero(estimates > -np.inf)
        for cap, last in floors if len(errors) else ():  # in a full group, an item must beat the last that counts
            floor = np.full(cap.group_of[-1] + 1, -np.inf, np.float32)
            floor[cap.group_of[items[last]]] = scores[last] - margin
            fresh = fresh[estimates[fresh] >= floor[cap.group_of[fresh]]]
        fresh = fresh[_highest(estimates[fresh], max(FIRST_BATCH, 4 * len(items)))]
    return items[best], scores[best]


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """About the `count` highest that are not -inf, ascending by place. A sample gives the threshold."""
    stride = SAMPLE_STRIDE if len(values) > 20 * count else 1
    sample, lowest = values[::stride], np.finfo(np.float32).min
    place = len(sample) - count // stride - 1
    return np.flatnonzero(values >= (max(np.partition(sample, place)[place], lowest) if place > 0 else lowest))


def _places(groups: np.ndarray) -> np.ndarray:
    """How many of its own group come before each."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
