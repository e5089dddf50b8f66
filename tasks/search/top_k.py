"""Keeping the best of scores that come a block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelmill.data_catalog.errors import InputError

MAX_TOP = 100_000
LOWEST = np.finfo(np.float32).min


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"top is {top}; give a number from 1 to {MAX_TOP:,}")


@dataclass(frozen=True)
class Cap:
    group_of: np.ndarray  # (items,)
    most: int


class TopK:
    """The best items so far, by number and best first. Of two that tie, the lower number is ahead."""

    def __init__(self, top: int, caps: Sequence[Cap] = ()) -> None:
        self._top = top
        self._caps = caps
        self.items = np.empty(0, np.int64)
        self.scores = np.empty(0, np.float32)
        self.lowest = LOWEST  # that can still get in
        self._highest_item = -1
        self._kept = self.items, self.scores  # with caps, an item that is out may come back
        self._full_groups: list[tuple[Cap, np.ndarray, np.ndarray]] = []  # each with its own lowest score

    def best_rows(self, scores: np.ndarray) -> np.ndarray:
        """Those that could get in, of items that come after all earlier ones. It disregards the caps."""
        rows = np.flatnonzero(scores > self.lowest)
        return rows[np.argsort(-scores[rows], kind="stable")[: self._top]]

    def could_add(self, items: np.ndarray, scores: np.ndarray, margin: float) -> np.ndarray:
        """(items,) bool, if each one's true score may be up to `margin` higher."""
        could = scores >= self.floor(margin)
        for cap, full, lowest in self._full_groups:
            groups = cap.group_of[items[could]]
            at = np.minimum(np.searchsorted(full, groups), len(full) - 1)
            could[could] = (full[at] != groups) | (scores[could] >= lowest[at] - margin)
        return np.asarray(could)

    def floor(self, margin: float) -> np.float32:
        return np.float32(self.lowest - margin) if len(self.items) == self._top else LOWEST

    def add(self, items: np.ndarray, scores: np.ndarray) -> None:
        """Items that tie are given in ascending order."""
        if not len(items):
            return
        come_after = items.min() > self._highest_item
        self._highest_item = max(self._highest_item, int(items.max()))
        items = np.concatenate([self._kept[0], items], dtype=np.int64, casting="unsafe")
        scores = np.concatenate([self._kept[1], scores])
        order = np.argsort(-scores, kind="stable") if come_after else np.lexsort((items, -scores))
        best = self._within_caps(items, scores, order)[: self._top]
        self.items = items[best]
        self.scores = scores[best]
        self._kept = (items[order], scores[order]) if self._caps else (self.items, self.scores)
        if len(best) == self._top:
            self.lowest = self.scores[-1]

    def ranked(self) -> list[tuple[float, int]]:
        return list(zip(self.scores.astype(float).round(6).tolist(), self.items.tolist(), strict=True))

    def _within_caps(self, items: np.ndarray, scores: np.ndarray, order: np.ndarray) -> np.ndarray:
        self._full_groups = []
        for cap in self._caps:
            place = _places(groups := cap.group_of[items[order]])
            if len(last := np.flatnonzero(place == cap.most - 1)):
                last = last[np.argsort(groups[last])]
                self._full_groups.append((cap, groups[last], scores[order[last]]))
            order = order[place < cap.most]
        return order


def _places(groups: np.ndarray) -> np.ndarray:
    """How many of its own group come before each."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def best_of_each(items: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item once and in ascending order, with its highest score."""
    order = np.argsort(items, kind="stable")
    firsts = np.flatnonzero(np.diff(items[order], prepend=-1))
    return items[order[firsts]], np.maximum.reduceat(scores[order], firsts)
