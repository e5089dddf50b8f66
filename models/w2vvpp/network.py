"""W2VV++ as it is trained (section 3.1): text encoders side by side, and one layer on each side.

    text = tanh(W [bow; w2v; gru; bert] + b)        video = tanh(V (features - their mean) + c)

It departs from the paper in two ways that leave the function as it is: the bag of words looks up rows of W
in place of multiplying by it, and the features are centred, which `c` absorbs when the model is stored.

Over a joint space such as SigLIP's, each side instead starts as the identity and has no tanh, so training begins
at the zero-shot scores.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from reelmill.models.layers import Dropout, masked_mean, padded
from reelmill.models.words import Vocabulary, words_of

MARGIN = 0.2
DROPOUT = 0.2
GRU_UNITS = 1024
GRU_EMBEDDING = 500
GRU_MAX_WORDS = 256
TEMPERATURE = 0.07
ADAPTING_TEMPERATURES = {"softmax": 0.008, "symmetric": 0.012}


class Gru(nn.Module):
    def __init__(self, vocabulary: Vocabulary, embedding_dim: int, units: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.dim = units
        self.embedding = nn.Embedding(len(vocabulary) + 1, embedding_dim)  # the last row is for unknown words
        self.cell = nn.GRU(embedding_dim, units, batch_first=True)

    def forward(self, sentences: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        numbers = [
            self.vocabulary.numbers(words_of(s)[:GRU_MAX_WORDS] or [""], len(self.vocabulary)) for s in sentences
        ]
        words, mask = padded(numbers, self.embedding.weight.device)
        lengths = mask.sum(dim=1).cpu()
        rnn = nn.utils.rnn
        packed = rnn.pack_padded_sequence(self.embedding(words), lengths, batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(self.cell(packed)[0], batch_first=True)[0], mask


def read_sentences(reader: nn.Module, sentences: Sequence[str]) -> torch.Tensor:
    """The mean of a GRU's or RoBERTa's token vectors, (sentences, dim)."""
    return masked_mean(*reader(sentences))


class W2vvpp(nn.Module):
    def __init__(
        self, *, words: int, fixed_dim: int, readers: dict[str, nn.Module], feature_dim: int, dim: int, adapts: bool
    ) -> None:
        """`fixed_dim` is the width of the text vectors that are not trained."""
        super().__init__()
        self.adapts = adapts
        self.readers = nn.ModuleDict(readers)
        dense_dim = fixed_dim + sum(reader.dim for reader in readers.values())
        dim = feature_dim if adapts else dim

        def xavier(rows: int, fan_in: int) -> nn.Parameter:
            bound = math.sqrt(6 / (fan_in + dim))
            return nn.Parameter(torch.eye(rows, dim) if adapts else torch.empty(rows, dim).uniform_(-bound, bound))

        self.bow = xavier(words, words + dense_dim)
        self.text = xavier(dense_dim, words + dense_dim)
        self.video = xavier(feature_dim, feature_dim)
        self.text_bias = nn.Parameter(torch.zeros(dim))
        self.video_bias = nn.Parameter(torch.zeros(dim))
        self.dropout = Dropout(0 if adapts else DROPOUT)
        self.feature_dropout = Dropout(0)

    def encode_text(self, sentences: Sequence[str], bags: Sequence[np.ndarray], fixed: torch.Tensor) -> torch.Tensor:
        dense = torch.cat([fixed, *(read_sentences(reader, sentences) for reader in self.readers.values())], dim=1)
        total = torch.addmm(self.text_bias, dense, self.text)
        if len(self.bow):
            # The gradient is then one row for each distinct word of the batch.
            words, places = (
                torch.tensor(a).to(total.device) for a in np.unique(np.concatenate(bags), return_inverse=True)
            )
            offsets = torch.tensor(np.cumsum([0, *map(len, bags[:-1])])).to(total.device)
            rows = functional.embedding(words, self.bow, sparse=True)
            total = total + functional.embedding_bag(places, rows, offsets, mode="sum")
        return self._finished(total)

    def encode_video(self, features: torch.Tensor) -> torch.Tensor:
        return self._finished(torch.addmm(self.video_bias, self.feature_dropout(features), self.video))

    def loss(self, texts: torch.Tensor, videos: torch.Tensor, same_video: torch.Tensor, kind: str) -> torch.Tensor:
        """Row i of each is a pair. Where `same_video` (batch, batch) holds, j is no negative for i."""
        cosines = texts @ videos.T
        negatives = cosines.masked_fill(same_video, -math.inf)
        if kind == "margin":
            return (MARGIN + negatives.max(dim=1).values - cosines.diagonal()).clamp(min=0).sum()
        temperature = ADAPTING_TEMPERATURES[kind] if self.adapts else TEMPERATURE
        logits = torch.diagonal_scatter(negatives, cosines.diagonal()) / temperature
        loss = -logits.log_softmax(dim=1).diagonal().sum()
        return loss - logits.log_softmax(dim=0).diagonal().sum() if kind == "symmetric" else loss

    def _finished(self, x: torch.Tensor) -> torch.Tensor:
        return functional.normalize(x if self.adapts else self.dropout(x).tanh(), dim=1)
