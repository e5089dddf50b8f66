"""The text encoders that have nothing to learn, in numpy: the bag of words, and the mean of word vectors."""

from collections.abc import Sequence

import numpy as np

from reelmill.models.words import Vocabulary, telling_words


def bag_of_words(vocabulary: Vocabulary, sentence: str) -> np.ndarray:
    """The words' numbers, each as often as it occurs."""
    return vocabulary.numbers(telling_words(sentence))


def mean_word_vectors(vocabulary: Vocabulary, table: np.ndarray, sentences: Sequence[str]) -> np.ndarray:
    """(sentences, dim): the mean over each sentence's distinct words."""
    distinct = (np.unique(bag_of_words(vocabulary, sentence)) for sentence in sentences)
    return np.stack([table[rows].sum(axis=0, dtype=np.float32) / np.float32(max(len(rows), 1)) for rows in distinct])
