"""F1 = 2 |P & A| / (|P| + |A|) and IoU = |P & A| / |P | A|, for predicted clips P and an annotator's clips A.

A prediction scores its best match among the annotators.
"""

from collections.abc import Sequence, Set

import numpy as np

MEASURES = ("F1", "IoU")


def best_overlap(predicted: Set[int], choices: Sequence[Set[int]]) -> tuple[float, float]:
    iou = max((len(predicted & choice) / len(predicted | choice) for choice in choices if choice), default=0.0)
    return 2 * iou / (1 + iou), iou  # F1 rises with IoU, so one annotator is the best by both


def per_query(tries: Sequence[Sequence[Set[int]]], choices: Sequence[Sequence[Set[int]]]) -> dict[str, np.ndarray]:
    """Each query has one prediction, or several draws of a random one, which are averaged."""
    scores = [
        np.mean([best_overlap(p, truth) for p in drawn], axis=0) for drawn, truth in zip(tries, choices, strict=True)
    ]
    return dict(zip(MEASURES, np.array(scores).T, strict=True))
