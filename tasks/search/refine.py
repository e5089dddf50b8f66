"""The exact best items, found from estimates of all and the exact scores of a few.

The best estimates are scored exactly. How far those estimates were out then says how much deeper to look, so data
that the codes suit badly costs time and not results.
"""

from collections.abc import Callable

import numpy as np

from reelmill.tasks.search.top_k import LOWEST, Cap, TopK

FIRST_BATCH = 1500
SHORTLIST = 16  # batches
# Of the estimates' error. At the end of a long list a rare miss matters less, and each deviation doubles the work.
DEVIATIONS = 3.5
LONG_LIST = 500
DEVIATIONS_IF_LONG = 2.5
SAMPLE_STRIDE = 97


def best_exactly(
    estimates: np.ndarray,
    exact: Callable[[np.ndarray], np.ndarray],
    top: int,
    caps: list[Cap],
    first_batch: int = FIRST_BATCH,
) -> tuple[np.ndarray, np.ndarray]:
    """Items and their scores, best first. -inf bars an item.

    `estimates` is used up. `exact` is given ascending items.
    """
    best = TopK(top, caps)
    batch = max(first_batch, 2 * top)
    reach = SHORTLIST * batch
    bottom = -LOWEST
    waiting = np.empty(0, int)
    guesses = np.empty(0, np.float32)
    errors = np.empty(0, np.float32)
    margin = 0.0
    while True:
        if len(hopeful := np.flatnonzero(best.could_add(waiting, guesses, margin))):
            fresh = hopeful[guesses[hopeful] >= _threshold(guesses[hopeful], batch)]
            fresh = fresh[np.argsort(waiting[fresh], kind="stable")]
            scores = exact(waiting[fresh])
            if (allowed := np.isfinite(scores)).any():
                errors = np.append(errors, (scores - guesses[fresh])[allowed])
                deviations = DEVIATIONS if top < LONG_LIST else DEVIATIONS_IF_LONG
                margin = float(errors.mean() + deviations * errors.std()) + 1e-6
                allowed &= scores >= best.lowest
                best.add(waiting[fresh[allowed]], scores[allowed])
            guesses[fresh] = -np.inf
            batch *= 3
        elif bottom > (floor := best.floor(margin)):  # few passes over all the estimates: each takes a shortlist
            bottom = max(floor, _threshold(estimates, reach))
            reach *= 8
            more = np.flatnonzero(estimates >= bottom)
            waiting = np.append(waiting, more)
            guesses = np.append(guesses, estimates[more])
            estimates[more] = -np.inf
        else:
            return best.items, best.scores


def _threshold(values: np.ndarray, count: int) -> np.float32:
    """About `count` values are at least this. Of very many, a sample tells."""
    stride = SAMPLE_STRIDE if count > 100 * SAMPLE_STRIDE else 1
    place = len(sample := values[::stride]) - count // stride
    return max(np.partition(sample, place)[place], LOWEST) if place > 0 else LOWEST
