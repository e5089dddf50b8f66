"""Encoding a training's sentences beforehand, with progress, and only as many as `max_minutes` leaves time for."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np

from reelmill.data_catalog.training_settings import Training
from reelmill.tasks.train.examples import Splits
from reelmill.tasks.train.job import TrainingContext

SENTENCES_AT_ONCE = 1024
UNDER_A_LIMIT = 256
MOST_PARTS = 100  # each looks through the whole cache of sentences
ENCODING_SHARE = 0.5  # of the time limit


def encoded_in_time(
    splits: Splits, encoders: Sequence[Callable[[list[str]], np.ndarray]], settings: Training, context: TrainingContext
) -> tuple[Splits, np.ndarray]:
    """The splits that are left, and the encoders' vectors side by side: training's sentences, then validation's.

    The sentences go in a random order that keeps the two splits in proportion, so that what is left is a fair sample.
    """
    examples = [*splits.train, *splits.validation]
    if not encoders:
        return splits, np.zeros((len(examples), 0), np.float32)
    random = np.random.default_rng(0)
    places = np.concatenate([random.permutation(len(part)) / len(part) for part in (splits.train, splits.validation)])
    order = np.argsort(places, kind="stable")
    until = context.began + 60 * ENCODING_SHARE * (settings.max_minutes or math.inf)
    parts: list[np.ndarray] = []
    done = 0
    at_once = UNDER_A_LIMIT if settings.max_minutes else SENTENCES_AT_ONCE
    context.count("sentences", 0, len(order))
    for rows in np.array_split(order, min(MOST_PARTS, math.ceil(len(order) / at_once))):
        if context.is_cancelled():
            raise CancelledError
        if parts and time.monotonic() > until:
            break
        parts.append(np.hstack([encode([examples[row].caption.text for row in rows.tolist()]) for encode in encoders]))
        done += len(rows)
        context.count("sentences", done, len(order))
    kept = np.sort(order[:done]).tolist()
    train = [examples[row] for row in kept if row < len(splits.train)]
    validation = [examples[row] for row in kept[len(train) :]]
    return replace(splits, train=train, validation=validation), np.concatenate(parts)[np.argsort(order[:done])]
