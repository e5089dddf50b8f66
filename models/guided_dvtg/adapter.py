"""A linear map that moves sentences towards the pictures that an archive's own captions describe.

It is a ridge estimate of the cross term in a Gaussian model's log likelihood ratio, so it takes no training.
"""

from dataclasses import dataclass

import numpy as np

from reelmill.models.vectors import evenly, unit

RIDGE = 4  # in mean variances
STRENGTHS = (0, 6, 24)
FOLDS = 4
RIVALS = 1000
MOST_PAIRS = 50_000


@dataclass(frozen=True)
class Adapter:
    mean: np.ndarray  # (dim,) of the sentences
    shift: np.ndarray  # (dim, dim)

    def __call__(self, sentences: np.ndarray, strength: float = 1) -> np.ndarray:
        return unit(sentences + strength * (sentences - self.mean) @ self.shift)


def fit_adapter(sentences: np.ndarray, pictures: np.ndarray, videos: np.ndarray) -> tuple[Adapter | None, np.ndarray]:
    """For rows that belong together. Also gives each sentence as moved by a map that never saw its video.

    There is no adapter unless those find their pictures better than the sentences as they were.
    """
    folds = [videos % FOLDS == fold for fold in range(FOLDS)]
    if not all(fold.any() for fold in folds):
        return None, sentences
    moved = np.empty((len(STRENGTHS), *sentences.shape), np.float32)
    for fold in folds:
        adapter = _fitted(sentences[~fold], pictures[~fold])
        moved[:, fold] = [adapter(sentences[fold], strength) for strength in STRENGTHS]
    best = int(np.argmax([sum(_found(each[fold], pictures[fold]) for fold in folds) for each in moved]))
    if not best:
        return None, sentences
    adapter = _fitted(sentences, pictures)
    return Adapter(adapter.mean, STRENGTHS[best] * adapter.shift), moved[best]


def _fitted(sentences: np.ndarray, pictures: np.ndarray) -> Adapter:
    said, seen = (evenly(rows, MOST_PAIRS) - rows.mean(axis=0) for rows in (sentences, pictures))
    variances = [np.mean(rows**2) + 1e-9 for rows in (said, seen)]
    of_said, of_seen = (
        rows.T @ rows / len(rows) + RIDGE * variance * np.eye(rows.shape[1], dtype=np.float32)
        for rows, variance in zip((said, seen), variances, strict=True)
    )
    shift = np.linalg.solve(of_seen, np.linalg.solve(of_said, said.T @ seen / len(said)).T).T
    return Adapter(sentences.mean(axis=0), (np.sqrt(np.prod(variances)) * shift).astype(np.float32))


def _found(sentences: np.ndarray, pictures: np.ndarray) -> float:
    """The mean reciprocal rank of each sentence's own picture."""
    cosines = evenly(sentences, RIVALS) @ evenly(pictures, RIVALS).T
    cosines -= cosines.mean(axis=0)
    return float(np.mean(1 / (1 + (cosines > cosines.diagonal()[:, None] + 1e-6).sum(axis=1))))
