"""The contract between reelmill and a family of encoders. It is public, as `reelmill.Encoder`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from reelmill.models.encoders import contract
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.runtime import hub


class Encoder:
    """A family of models that turn pictures, and perhaps sentences, into unit vectors.

    The class is imported to check a recipe, so its module imports an inference library only inside methods.
    """

    View = contract.View
    PictureModel = contract.PictureModel

    extra: ClassVar[str | None] = None  # of reelmill, without which it cannot run
    settings: ClassVar[tuple[str, ...]] = ()  # what it takes: `crops`, `pca`, and the keys under `options`
    cosine_scale: ClassVar[float] = 1  # how widely a sentence's cosines to pictures spread, as a multiple of SigLIP's
    shares_stills: ClassVar[bool] = False  # whether pictures that differ only by noise may share a vector
    rounds_in_bulk: ClassVar[bool] = False  # whether `encode_sentences` takes `in_bulk=True`, to be faster and rougher

    view: contract.View  # what it is shown of a clip: one picture, several crops, or a run of frames

    def __init__(self, identity: EncoderId) -> None:
        self.identity = identity

    @classmethod
    def recognises(cls, identity: EncoderId) -> bool:
        """Whether a recipe that names this model and no family means this one. The revision may be a branch."""
        return False

    @classmethod
    def pin(cls, identity: EncoderId) -> EncoderId:
        """With a revision that changes whenever the vectors would. It is given the recipe's, or else `main`."""
        return replace(identity, revision=hub.current_revision(identity.model, identity.revision, identity.pca))

    @classmethod
    def reads_text(cls, identity: EncoderId) -> bool:
        """Whether this model puts sentences in the same space as pictures."""
        return cls.encode_sentences is not Encoder.encode_sentences

    def picture_model(self, *, threads: int, device: str, exact: bool) -> contract.PictureModel:
        """Loaded once for each device of a worker: "cpu", or "cuda:0" and so on. `exact` forbids rounding below fp32.

        A GPU on which this raises, or on which the model disagrees with the CPU's, is left alone.
        """
        raise NotImplementedError

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, dim), with zeros for a sentence of which the model knows no word. Any thread may call it."""
        raise NotImplementedError
