"""R@k = the share of queries whose right answer has rank k or better.

rank = 1 + the number of wrong candidates that score at least as high, so a tie never favours the right answer.
"""

import numpy as np

from reelmill.tasks.evaluate.scores import MEDIAN_RANK

CUTOFFS = (1, 5, 10, 20, 40)
TIE = 1e-6  # equal vectors can score this far apart, depending on where they stand in a matrix product


def rivals(scores: np.ndarray, right_scores: np.ndarray) -> np.ndarray:
    """(candidates, queries) and (queries,) -> how many candidates tie with or beat the right answer."""
    return np.count_nonzero(scores >= right_scores - TIE, axis=0)


def per_query(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """An absent answer has rank infinity."""
    return {**{f"R@{k}": (ranks <= k).astype(float) for k in CUTOFFS}, "MRR": 1 / ranks, MEDIAN_RANK: ranks}


def curve(ranks: np.ndarray, candidates: int) -> list[tuple[int, float]]:
    """Recall at every rank up to 10, then at ranks spread evenly on a log scale."""
    last = max(candidates, 1)
    points = np.unique([*np.geomspace(1, last, 60).round(), *range(1, 11), *CUTOFFS, 100, 1000])
    points = points[points <= last]
    recalls = np.searchsorted(np.sort(ranks), points, side="right") / len(ranks)
    return list(zip(points.astype(int).tolist(), recalls.tolist(), strict=True))
