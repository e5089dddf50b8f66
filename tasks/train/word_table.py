"""The word vectors that a model keeps: the commonest, and those of its captions."""

import functools
import threading

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.word_vectors import read_word_vectors
from reelmill.models.words import Vocabulary, words_of
from reelmill.tasks.train.examples import Splits
from reelmill.tasks.train.word_files import located, stamp_of

_reading = threading.Lock()


def word_table(name: str, splits: Splits) -> tuple[Vocabulary, np.ndarray]:
    """(words, dim) float16."""
    with _reading:
        wanted = frozenset(word for sentence in splits.sentences() for word in words_of(sentence))
        return _read(name, wanted, *stamp_of(name))


@functools.lru_cache(1)  # an ablation asks for the same gigabytes again and again
def _read(name: str, wanted: frozenset[str], *stamp: object) -> tuple[Vocabulary, np.ndarray]:
    words, vectors = read_word_vectors(located(name), wanted)
    if wanted.isdisjoint(words):
        raise InputError(f"{name}: it has no word of the captions; give vectors of their language")
    return Vocabulary(words), vectors.astype(np.float16)
