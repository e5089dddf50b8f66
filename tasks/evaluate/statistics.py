"""Confidence intervals and a paired test. Both are seeded.

Queries about one video succeed and fail together, so whole groups of queries are resampled, not single ones.
"""

from collections.abc import Iterator, Sequence

import numpy as np

RESAMPLES = 2000
FLIPS = 10_000
CELLS_AT_ONCE = 2_000_000


def interval(values: np.ndarray, groups: Sequence[str], *, median: bool = False) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean or median."""
    order = np.argsort(values)
    values = values[order]
    member = np.unique(groups, return_inverse=True)[1][order]
    count = int(member.max()) + 1
    random = np.random.default_rng(0)
    estimates = []
    for rows in _chunks(RESAMPLES, len(values) if median else count):
        drawn = random.integers(count, size=(rows, count))
        if median:
            times = np.bincount((drawn + count * np.arange(rows)[:, None]).ravel(), minlength=rows * count)
            below = np.cumsum(times.reshape(rows, count)[:, member], axis=1)
            middles = ((2 * below >= below[:, -1:]).argmax(axis=1), (2 * below > below[:, -1:]).argmax(axis=1))
            estimates.append((values[middles[0]] + values[middles[1]]) / 2)
        else:
            estimates.append(np.bincount(member, values)[drawn].sum(axis=1) / np.bincount(member)[drawn].sum(axis=1))
    low, high = np.quantile(np.concatenate(estimates), [0.025, 0.975], method="inverted_cdf")
    return float(low), float(high)


def paired_p(differences: np.ndarray, groups: Sequence[str]) -> float:
    """Fisher's randomisation test, two-sided: how often flipping signs at random gives so large a total."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], differences)
    sums = sums[sums != 0]
    random = np.random.default_rng(0)
    as_large = 0
    for rows in _chunks(FLIPS, len(sums)):
        totals = (2.0 * random.integers(2, size=(rows, len(sums)), dtype=np.int8) - 1) @ sums
        as_large += int(np.count_nonzero(np.abs(totals) >= abs(sums.sum()) - 1e-9))
    return float((as_large + 1) / (FLIPS + 1))


def _chunks(rows: int, width: int) -> Iterator[int]:
    step = max(1, CELLS_AT_ONCE // max(width, 1))
    return (min(step, rows - start) for start in range(0, rows, step))
