"""Keeping the best of scores that come a block at a time."""

import numpy as np

from reelmill.data_catalog.errors import InputError

MAX_TOP = 100_000


def check_top(top: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"top is {top}; give a number from 1 to {MAX_TOP:,}")


class Leaders:
    """The best candidates so far for one query, by number. Of two that tie, the one met first stays ahead."""

    def __init__(self, top: int) -> None:
        check_top(top)
        self._top, self._scores, self._numbers = top, np.empty(0, np.float32), np.empty(0, np.int64)

    def contenders(self, scores: np.ndarray) -> np.ndarray:
        """The rows of `scores` that could get in."""
        rows = np.flatnonzero(scores > (self._scores[-1] if len(self._scores) == self._top else -np.inf))
        return rows[np.argsort(-scores[rows], kind="stable")[: self._top]]

    def admit(self, scores: np.ndarray, numbers: np.ndarray) -> None:
        scores, numbers = np.append(self._scores, scores), np.append(self._numbers, numbers.astype(np.int64))
        order = np.argsort(-scores, kind="stable")[: self._top]
        self._scores, self._numbers = scores[order], numbers[order]

    def standings(self) -> list[tuple[float, int]]:
        return list(zip(self._scores.astype(float).round(6).tolist(), self._numbers.tolist(), strict=True))
