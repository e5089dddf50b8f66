"""A trained thumbnail model at work."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from reelmill.models.expected_f1 import how_many
from reelmill.models.guided_dvtg.adapter import Adapter
from reelmill.models.guided_dvtg.fcsn import Fcsn
from reelmill.models.guided_dvtg.joint import Joint
from reelmill.models.guided_dvtg.sentence import WordVectors
from reelmill.models.layers import load_arrays
from reelmill.models.words import Vocabulary

SENTENCES_AT_ONCE = 64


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

    def odds(self, clips: np.ndarray, sentence: np.ndarray) -> np.ndarray:
        """For each clip, the logarithm of the odds that it belongs in the thumbnail."""
        if "adapter.shift" in self._arrays:
            sentence = Adapter(self._arrays["adapter.mean"], self._arrays["adapter.shift"])(sentence[None])[0]
        with torch.inference_mode():
            mask = torch.ones(1, len(clips), dtype=torch.bool)
            scores = self.network(torch.from_numpy(clips)[None], mask, torch.from_numpy(sentence)[None])
        return np.asarray(scores[0].diff()[:, 0].numpy())

    @functools.cached_property
    def _words(self) -> torch.nn.Module | None:
        if "bert.config_json" in self._arrays:
            from reelmill.models.roberta import Roberta

            return Roberta.stored(self._arrays, "bert.")
        if "w2v" in self._arrays:
            return WordVectors(Vocabulary.unpacked(self._arrays["w2v_words"]), self._arrays["w2v"])
        return None


def best_clips(network: Fcsn | Joint, odds: np.ndarray, most: int) -> list[int]:
    """Best first. The joint variant may take fewer."""
    best = np.argsort(-odds, kind="stable")[:most]
    return list(best[: how_many(odds, best) if network.chooses_count else most].tolist())


def encode(network: Fcsn, words: torch.nn.Module | None, sentences: Sequence[str]) -> torch.Tensor:
    device = network.centre.device
    if words is None:  # a sentence-blind variant
        return torch.ones(len(sentences), 1, device=device)
    with torch.no_grad():
        vectors, mask = words(sentences)
    return network.read(vectors.to(device), mask.to(device))
