"""Choosing a thumbnail's clips in a joint picture and text space, with no training."""

import numpy as np

VERSION = 2  # raise it when the choice changes, so that stored thumbnails are made again
NEIGHBOURS = 4
LIKENESS_SCALE = 0.15
MARGIN = 0.035
COST_OF_A_JUMP = 0.02
FAR_BEHIND = 0.06
SAME_SET_LEVELS = 12
SAMPLE_CLIPS = 512
ALREADY_SHOWN = 0.002


def for_sentence(
    vectors: np.ndarray, sentence: np.ndarray, allowed: np.ndarray, most: int, scale: float = 1
) -> np.ndarray:
    """(clips, dim) and (dim,) -> the allowed clips that match about as well as the best does, best first.

    One frame is a noisy witness, so each clip's cosine is first averaged with those of nearby clips, as far as
    they look alike. A clip far from the best must match more closely, since a preview should hang together.
    """
    cosines = vectors @ sentence / scale
    total = cosines.copy()
    weight = np.ones(len(vectors))
    for step in range(1, min(NEIGHBOURS + 1, len(vectors))):
        alike = np.exp((np.einsum("cd,cd->c", vectors[step:], vectors[:-step]) - 1) / LIKENESS_SCALE)
        for here, there in ((slice(step, None), slice(-step)), (slice(-step), slice(step, None))):
            total[here] += alike * cosines[there]
            weight[here] += alike
    scores = np.where(allowed, total / weight, -np.inf)
    scores -= COST_OF_A_JUMP * (np.abs(np.arange(len(scores)) - scores.argmax()) > NEIGHBOURS)
    best = np.argsort(-scores, kind="stable")
    return best[scores[best] >= scores[best[0]] - MARGIN]


def lack_the_subject(cosines: np.ndarray, colours: np.ndarray, most: int) -> np.ndarray:
    """For clips in the order of choice. Likeness to a good clip is no merit in the empty road that the car has left."""
    best = cosines[:most].argmax()
    same_set = colours[best].any() & (
        np.median(np.abs(colours.astype(np.int16) - colours[best]), axis=1) <= SAME_SET_LEVELS
    )
    return np.asarray(same_set & (cosines[best] - cosines > FAR_BEHIND))


def representative(vectors: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Allowed clips such that every one is like one of them (greedy facility location), best first."""
    sample = np.flatnonzero(allowed)
    sample = sample[np.unique(np.linspace(0, len(sample) - 1, SAMPLE_CLIPS).round().astype(int))]
    likeness = vectors[sample] @ vectors[sample].T
    chosen: list[np.intp] = []
    covered = np.full(len(sample), -1.0)
    while len(chosen) < most:
        gains = np.maximum(likeness - covered, 0).mean(axis=1)
        if gains.max() < ALREADY_SHOWN:
            break
        chosen.append(gains.argmax())
        covered = np.maximum(covered, likeness[chosen[-1]])
    return sample[chosen]
