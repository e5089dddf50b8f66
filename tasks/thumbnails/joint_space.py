"""How well pictures suit a sentence, in a space that holds both."""

import functools
from dataclasses import dataclass

import numpy as np

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.store import Store
from reelmill.models import zero_shot
from reelmill.models.usual_sentences import USUAL_SENTENCES
from reelmill.tasks.search import spaces


@dataclass(frozen=True)
class JointSpace:
    """Its facts are looked up on use, so that a run with nothing to choose loads no model."""

    store: Store
    settings: EncoderSettings

    @functools.cached_property
    def scale(self) -> float:
        return spaces.cosine_scale(self.store, self.settings)

    def has_match(self, merits: np.ndarray) -> bool | None:
        """None in a space that was learnt from nothing, where no level of merit is known to mean a match."""
        is_learnt = (
            self.settings.is_trained
            and not spaces.trained(self.store, spaces.identity_of(self.settings))[1].keeps_scale
        )
        return None if is_learnt else zero_shot.has_match(merits)

    def cosines(self, vectors: np.ndarray, sentence: np.ndarray) -> np.ndarray:
        """Spread as SigLIP's are."""
        return np.asarray(vectors @ sentence / self.scale)

    def hubness(self, vectors: np.ndarray) -> np.ndarray:
        """What each picture would get from just any sentence."""
        usual = _usual(self.store, self.settings)
        return zero_shot.hubness(self.cosines(vectors, usual.T)) if len(usual) else np.zeros(len(vectors))

    def merits(self, vectors: np.ndarray, sentence: np.ndarray) -> np.ndarray:
        return np.asarray(self.cosines(vectors, sentence) - self.hubness(vectors))


@functools.lru_cache(4)
def _usual(store: Store, settings: EncoderSettings) -> np.ndarray:
    vectors = spaces.encode_texts(store, spaces.identity_of(settings), USUAL_SENTENCES)
    return np.asarray(vectors[vectors.any(axis=1)], np.float32)
