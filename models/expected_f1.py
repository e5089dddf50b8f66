"""How many clips a thumbnail should have."""

from collections.abc import Sequence

import numpy as np

USUAL_TRUTH = 5  # an annotator marks no more clips than this, however long the video
LEAST_SHARE = 0.3  # of the best clip's chance


def as_chances(odds: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def how_many(odds: np.ndarray, ranked: Sequence[int] | np.ndarray) -> int:
    """Of the ranked clips, for the highest expected F1. `odds` are the logarithms of every clip's."""
    chances = as_chances(odds)
    likely = chances[ranked]
    found = np.cumsum(likely[likely >= LEAST_SHARE * likely[0]])
    truth = min(float(chances.sum()), USUAL_TRUTH)
    scores = found / np.arange(1 + truth, len(found) + 0.5 + truth)
    return 1 + int(scores.argmax())
