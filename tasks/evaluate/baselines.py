"""Thumbnails chosen without seeing the video. A method that does not beat these has shown nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set

import numpy as np

from reelmill.data_catalog.annotations import MAX_CLIPS

RANDOM_DRAWS = 20

Tries = list[list[set[int]]]  # for each query, one or more predictions


def content_free(lengths: Sequence[int], seed: int) -> dict[str, Tries]:
    random = np.random.default_rng(seed)
    return {
        "random": [
            [set(random.choice(n, min(MAX_CLIPS, n), replace=False).tolist()) for _ in range(RANDOM_DRAWS)]
            for n in lengths
        ],
        "first-5": [[set(range(min(MAX_CLIPS, n)))] for n in lengths],
    }


def position_prior(lengths: Sequence[int], training: Iterable[tuple[int, Sequence[Set[int]]]]) -> Tries:
    """The positions most often chosen in training segments of about the same length.

    Lengths one clip either way count too: many lengths are rare, and alone would make the baseline too weak.
    """
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    for length, choices in training:
        for similar in (length - 1, length, length + 1):
            counts[similar].update(clip for choice in choices for clip in choice)

    def best(length: int) -> set[int]:
        votes = counts[min(counts, key=lambda known: (abs(known - length), known))]
        return set(sorted(range(length), key=lambda clip: -votes[clip])[:MAX_CLIPS])

    by_length = {length: best(length) for length in set(lengths)}
    return [[by_length[length]] for length in lengths]
