"""Judging clips by their vectors, with no training."""

import numpy as np

VERSION = 3  # raise it when the choice changes, so that stored thumbnails are made again
HUB_SHARPNESS = 60
STANDING_OUT = 0.5
LEAST_MATCH = 0.018
SAMPLE_CLIPS = 512
ALREADY_SHOWN = 0.002


def hubness(cosines: np.ndarray) -> np.ndarray:
    """(clips, sentences) -> what each clip gets from the usual sentences that suit it best."""
    odds = np.exp(HUB_SHARPNESS * cosines, dtype=np.float64)
    usual: np.ndarray = odds.mean(axis=1)
    return np.log(usual) / HUB_SHARPNESS


def has_match(merits: np.ndarray) -> bool:
    """Whether the best clip suits a sentence well, or at least far better than the rest of its video does."""
    return bool(merits.max() + STANDING_OUT * (merits.max() - np.median(merits)) > LEAST_MATCH)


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
