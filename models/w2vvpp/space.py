"""A trained W2VV++ at work. Only a GRU or RoBERTa brings in torch.

With PCA (section 4.1), both sides go through the same steps: unit length, centring, projection, unit length.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from reelmill.models.vectors import Pca, unit
from reelmill.models.w2vvpp import hubness
from reelmill.models.w2vvpp.text import bag_of_words, mean_word_vectors
from reelmill.models.words import Vocabulary, telling_words

SENTENCES_AT_ONCE = 128

Encode = Callable[[Sequence[str]], np.ndarray]


class W2vvSpace:
    def __init__(self, arrays: Mapping[str, np.ndarray], siglip: Callable[..., np.ndarray] | None = None) -> None:
        """`siglip` encodes sentences for a model that has that part."""
        self._arrays = arrays
        self._siglip = siglip
        named = {name.removesuffix("_words"): array for name, array in arrays.items() if name.endswith("_words")}
        self._vocabularies = {part: Vocabulary.unpacked(array) for part, array in named.items()}

    @property
    def bag_words(self) -> list[str]:
        return self._vocabularies["bow"].words if "bow" in self._vocabularies else []

    @property
    def keeps_scale(self) -> bool:
        """Whether its cosines spread as those of the pretrained space that it adapts."""
        return bool(self._arrays["adapts"].all()) and "pca_axes" not in self._arrays

    def with_pca(self, pca: Pca) -> "W2vvSpace":
        return W2vvSpace({**self._arrays, **pca_arrays(pca)}, self._siglip)

    def project(self, features: np.ndarray) -> np.ndarray:
        """(clips, features) -> (clips, dim)."""
        clips = self._finished(features @ self._arrays["video"] + self._arrays["video_bias"])
        return hubness.held_back(self._arrays, clips) if "hub_bank" in self._arrays else clips

    def encode_sentences(self, sentences: Sequence[str], **options: bool) -> np.ndarray:
        """`options` are for SigLIP."""
        arrays = self._arrays
        parts = [np.zeros((len(sentences), 0), np.float32)]
        if "w2v" in self._vocabularies:
            parts.append(mean_word_vectors(self._vocabularies["w2v"], arrays["w2v"], sentences))
        if self._siglip:
            parts.append(self._siglip(sentences, **options))
        parts += [read(sentences) for read in self._readers]
        total = np.hstack(parts) @ arrays["text"] + arrays["text_bias"]
        if "bow" in self._vocabularies:
            total += np.stack(
                [arrays["bow"][bag_of_words(self._vocabularies["bow"], s)].sum(axis=0) for s in sentences]
            )
        return self._finished(total) * np.array([self.understands(s) for s in sentences])[:, None]

    def understands(self, sentence: str) -> bool:
        if self._siglip or "readers.bert.config_json" in self._arrays:  # these spell out any word
            return True
        return any(word in known for word in telling_words(sentence) for known in self._vocabularies.values())

    def _finished(self, x: np.ndarray) -> np.ndarray:
        return self.reduced(unit(x if self._arrays["adapts"].all() else np.tanh(x)))

    def reduced(self, x: np.ndarray) -> np.ndarray:
        return unit(Pca(self._arrays["pca_mean"], self._arrays["pca_axes"])(x)) if "pca_axes" in self._arrays else x

    @functools.cached_property
    def _readers(self) -> list[Encode]:
        arrays = self._arrays
        readers = list[Any]()
        if "readers.bert.config_json" in arrays:
            from reelmill.models.roberta import Roberta

            readers.append(Roberta.stored(arrays, "readers.bert."))
        if "gru" in self._vocabularies:
            from reelmill.models.layers import load_arrays
            from reelmill.models.w2vvpp.network import Gru

            sizes = (arrays[f"readers.gru.cell.weight_{kind}_l0"].shape[1] for kind in ("ih", "hh"))
            load_arrays(gru := Gru(self._vocabularies["gru"], *sizes), arrays, "readers.gru.")
            readers.append(gru.eval())
        return [functools.partial(read_frozen, reader) for reader in readers]


def pca_arrays(pca: Pca) -> dict[str, np.ndarray]:
    return {"pca_mean": pca.mean, "pca_axes": pca.axes}


def read_frozen(reader: Any, sentences: Sequence[str]) -> np.ndarray:
    """Sentences of like length go together, which saves most of the padding."""
    import torch

    from reelmill.models.w2vvpp.network import read_sentences

    order = np.argsort([len(s) for s in sentences])
    vectors = np.empty((len(sentences), reader.dim), np.float32)
    with torch.no_grad():
        for rows in np.array_split(order, -(-len(order) // SENTENCES_AT_ONCE)):
            vectors[rows] = read_sentences(reader, [sentences[row] for row in rows.tolist()]).cpu().numpy()
    return vectors
