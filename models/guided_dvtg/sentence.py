"""The sentence encoder (equations 1 and 2): self-attention over word vectors, then their mean."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from reelmill.models.layers import masked_mean, padded
from reelmill.models.words import Vocabulary, words_of

MAX_WORDS = 256


class WordVectors(nn.Module):
    """Fixed vectors, such as GloVe's. Like RoBERTa, it gives (batch, words, dim) and a mask."""

    def __init__(self, vocabulary: Vocabulary, table: np.ndarray) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._table = table
        self.dim = table.shape[1]

    def forward(self, sentences: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        numbers = (self._vocabulary.numbers(words_of(sentence))[:MAX_WORDS] for sentence in sentences)
        return padded([self._table[rows].astype(np.float32) for rows in numbers], torch.device("cpu"))


class SelfAttention(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.f1, self.f2, self.h = (nn.Linear(dim, out, bias=False) for out in (max(dim // 8, 1),) * 2 + (dim,))

    def forward(self, words: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """(batch, words, dim) -> z, (batch, dim). It is zero for a sentence with no word."""
        attention = (self.f2(words) @ self.f1(words).mT).masked_fill(~mask[:, None], -1e9).softmax(dim=2)
        return masked_mean(attention @ self.h(words), mask)
