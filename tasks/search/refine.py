"""The exact best items, found from estimates of all and the exact scores of a few.

The best estimates are scored exactly. How far those estimates were out then says how much deeper to look, so data
that the codes suit badly costs time and not results.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

FIRST_BATCH = 1500
SHORTLIST = 16  # batches
# Of the estimates' error. At the end of a long list a rare miss matters less, and each deviation doubles the work.
DEVIATIONS, LONG_LIST, DEVIATIONS_IF_LONG = 3.5, 500, 2.5
SAMPLE_STRIDE = 97
LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Cap:
    group_of: np.ndarray  # (items,)
    most: int


def best_exactly(
    estimates: np.ndarray,
    exact: Callable[[np.ndarray], np.ndarray],
    top: int,
    caps: list[Cap],
    first_batch: int = FIRST_BATCH,
) -> tuple[np.ndarray, np.ndarray]:
    """Items and their scores, best first. -inf bars an item.

    `estimates` is used up. `exact` is given ascending items.
    """
    standings, batch = _Standings(top, caps), max(first_batch, 2 * top)
    waiting, guesses, bottom, reach = np.empty(0, int), np.empty(0, np.float32), -LOWEST, SHORTLIST * batch
    while True:
        if len(hopeful := np.flatnonzero(standings.could_admit(waiting, guesses))):
            fresh = hopeful[guesses[hopeful] >= _threshold(guesses[hopeful], batch)]
            fresh = fresh[np.argsort(waiting[fresh], kind="stable")]
            standings.admit(waiting[fresh], exact(waiting[fresh]), guesses[fresh])
            guesses[fresh], batch = -np.inf, 3 * batch
        elif bottom > max(standings.floor, LOWEST):  # few passes over all the estimates: each takes a shortlist
            bottom, reach = max(standings.floor, _threshold(estimates, reach)), 8 * reach
            more = np.flatnonzero(estimates >= bottom)
            waiting, guesses = np.append(waiting, more), np.append(guesses, estimates[more])
            estimates[more] = -np.inf
        else:
            return standings.items, standings.scores


class _Standings:
    def __init__(self, top: int, caps: list[Cap]) -> None:
        self._top, self._caps, self._errors = top, caps, np.empty(0, np.float32)
        self.items, self.scores = np.empty(0, int), np.empty(0, np.float32)
        self.floor = LOWEST  # for an estimate
        self._contenders = self.items, self.scores
        self._full_groups: list[tuple[Cap, np.ndarray, np.ndarray]] = []  # each with its own floor

    def admit(self, items: np.ndarray, scores: np.ndarray, estimates: np.ndarray) -> None:
        if not (allowed := np.isfinite(scores)).any():
            return
        self._errors = errors = np.append(self._errors, (scores - estimates)[allowed])
        margin = errors.mean() + (DEVIATIONS if self._top < LONG_LIST else DEVIATIONS_IF_LONG) * errors.std() + 1e-6
        allowed &= scores >= (self.scores[-1] if len(self.scores) == self._top else LOWEST)
        items, scores = np.append(self._contenders[0], items[allowed]), np.append(self._contenders[1], scores[allowed])
        best, self._full_groups = np.lexsort((items, -scores)), []
        for cap in self._caps:
            place = _places(groups := cap.group_of[items[best]])
            last = np.flatnonzero(place == cap.most - 1)
            last = last[np.argsort(groups[last])]
            self._full_groups += [(cap, groups[last], scores[best[last]] - margin)] if len(last) else []
            best = best[place < cap.most]
        self.items, self.scores = items[best[: self._top]], scores[best[: self._top]]
        self._contenders = (items, scores) if self._caps else (self.items, self.scores)
        if len(best) >= self._top:
            self.floor = np.float32(self.scores[-1] - margin)

    def could_admit(self, items: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        could = estimates >= self.floor
        for cap, full, floors in self._full_groups:
            groups = cap.group_of[items[could]]
            at = np.minimum(np.searchsorted(full, groups), len(full) - 1)
            could[could] = (full[at] != groups) | (estimates[could] >= floors[at])
        return np.asarray(could)


def _threshold(values: np.ndarray, count: int) -> np.float32:
    """About `count` values are at least this. Of very many, a sample tells."""
    stride = SAMPLE_STRIDE if count > 100 * SAMPLE_STRIDE else 1
    place = len(sample := values[::stride]) - count // stride
    return max(np.partition(sample, place)[place], LOWEST) if place > 0 else LOWEST


def _places(groups: np.ndarray) -> np.ndarray:
    """How many of its own group come before each."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
