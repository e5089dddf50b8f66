"""Temporal queries (section 4.2.1): score(i) = s1(i) * max of s2(i + c) for c = 1..x, where s = 1 + cosine.

In a longer chain, s2 is itself such a score. A video's last clip has no successor, and is multiplied by 1.
"""

from collections.abc import Sequence

import numpy as np

CONTEXT = 5


def chain(steps: np.ndarray, clips_after: np.ndarray, context: int, required: Sequence[bool]) -> np.ndarray:
    """(steps, clips) values of s, and how many clips follow each in its video -> (clips,).

    A step that is `required`, such as a spoken word, cannot be met by the end of the video.
    """
    score = steps[-1]
    for number in range(len(steps) - 2, -1, -1):
        best = np.where(clips_after == 0, np.float32(not any(required[number + 1 :])), np.float32(0))
        for ahead in range(1, min(context, len(score) - 1) + 1):
            np.maximum(best[:-ahead], score[ahead:] * (clips_after[:-ahead] >= ahead), out=best[:-ahead])
        score = steps[number] * best
    return np.asarray(score)
