"""SOMHunter's Bayesian relevance feedback, in logarithms.

A text's score is exp(-42 (1 - cos) / 2). Each liked clip l multiplies clip i's score by
K(i, l) / (K(i, l) + the sum of K(i, o) over clips o that were shown and not liked), with K = exp(-(1 - cos) / sigma).
"""

import numpy as np

TEXT_SHARPNESS = 42 / 2
SIGMA = 0.25
MOST_PASSED_OVER = 64


def log_factor(vectors: np.ndarray, liked: np.ndarray, passed: np.ndarray, sigma: float) -> np.ndarray:
    """(clips, dim), (liked, dim) and (passed over, dim) -> (clips,)."""
    kernel = np.exp(
        (vectors @ np.vstack([liked, passed]).T - 1).astype(np.float64 if sigma < 0.05 else np.float32) / sigma
    )
    to_liked = kernel[:, : len(liked)]
    to_passed = kernel[:, len(liked) :].sum(axis=1, keepdims=True)
    return np.asarray(np.log(to_liked / (to_liked + to_passed)).sum(axis=1), np.float32)


def direction(liked: np.ndarray, passed: np.ndarray, sigma: float) -> np.ndarray:
    """The logarithm is near linear in a clip's vector. This is its slope, so one scan finds the candidates."""
    return np.asarray((liked - passed.mean(axis=0)).sum(axis=0) / sigma, np.float32)
