"""Temporal queries (section 4.2.1): score(i) = s1(i) * max of s2(i + c) for c = 1..x, where s = 1 + cosine.

In a longer chain, s2 is itself such a score. A video's last clip has no successor, and is multiplied by 1.
"""

from collections.abc import Sequence

import numpy as np

CONTEXT = 10  # the paper tried up to 5; see the simulation in docs/benchmarks.md


def chain(steps: np.ndarray, clips_after: np.ndarray, context: int, required: Sequence[bool]) -> np.ndarray:
    """(steps, clips) values of s, and how many clips follow each in its video -> (clips,).

    A step that is `required`, such as a spoken word, cannot be met by the end of the video.
    """
    score = steps[-1]
    for number in range(len(steps) - 2, -1, -1):
        best = np.zeros_like(score)
        reach = 1
        np.multiply(score[1:], clips_after[:-1] > 0, out=best[:-1])
        while reach < context:  # each pass doubles how far ahead `best` has looked
            ahead = min(reach, context - reach)
            np.maximum(best[:-ahead], best[ahead:] * (clips_after[:-ahead] >= ahead), out=best[:-ahead])
            reach += ahead
        best[clips_after == 0] = not any(required[number + 1 :])
        score = steps[number] * best
    return np.asarray(score)
