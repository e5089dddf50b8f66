"""A trained thumbnail model at work."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from reelmill.models.guided_dvtg.fcsn import Fcsn
from reelmill.models.guided_dvtg.joint import Joint
from reelmill.models.guided_dvtg.sentence import WordVectors
from reelmill.models.layers import load_arrays
from reelmill.models.words import Vocabulary

SENTENCES_AT_ONCE = 64
USUAL_TRUTH = 5  # an annotator marks no more clips than this, however long the video


class Picker:
    def __init__(self, variant: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        sizes = arrays["sizes"].tolist()
        self.network = Joint(*sizes) if variant == "joint" else Fcsn(variant, int(sizes[0]), int(sizes[1]), sizes[2])
        load_arrays(self.network.eval().requires_grad_(False), arrays)

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """For the paper's variants. The joint one takes its space's own vectors."""
        starts = range(0, len(sentences), SENTENCES_AT_ONCE)
        with torch.no_grad():
            parts = [encode(self.network, self._words, sentences[n : n + SENTENCES_AT_ONCE]) for n in starts]
        return np.asarray(torch.cat(parts).numpy())

    def rank(self, clips: np.ndarray, sentence: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
        with torch.inference_mode():
            mask = torch.ones(1, len(clips), dtype=torch.bool)
            scores = self.network(torch.from_numpy(clips)[None], mask, torch.from_numpy(sentence)[None])
        return best_clips(scores[0].numpy(), allowed, most if self.network.chooses_count else None)

    @functools.cached_property
    def _words(self) -> torch.nn.Module | None:
        if "bert.config_json" in self._arrays:
            from reelmill.models.roberta import Roberta

            return Roberta.stored(self._arrays, "bert.")
        if "w2v" in self._arrays:
            return WordVectors(Vocabulary.unpacked(self._arrays["w2v_words"]), self._arrays["w2v"])
        return None


def encode(network: Fcsn, words: torch.nn.Module | None, sentences: Sequence[str]) -> torch.Tensor:
    device = network.centre.device
    if words is None:  # a sentence-blind variant
        return torch.ones(len(sentences), 1, device=device)
    with torch.no_grad():
        vectors, mask = words(sentences)
    return network.read(vectors.to(device), mask.to(device))


def best_clips(scores: np.ndarray, allowed: np.ndarray, most: int | None) -> np.ndarray:
    """(clips, 2) -> the allowed clips, best first. With `most`, only as many as give the highest expected F1."""
    odds = (scores[:, 1] - scores[:, 0])[allowed]
    order = np.argsort(-odds, kind="stable")
    if most:
        chances = (1 + np.tanh(odds[order] / 2)) / 2
        found = np.cumsum(chances[:most])
        order = order[: 1 + np.argmax(found / (np.arange(1, len(found) + 1) + min(chances.sum(), USUAL_TRUTH)))]
    return np.flatnonzero(allowed)[order]
