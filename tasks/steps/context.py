"""What a step is given to load its model with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import open_store
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.search.spaces import encode_queries


@dataclass(frozen=True)
class StepContext:
    catalog: str  # its path or URL, for reading only
    device: str  # "cpu", or a GPU such as "cuda:0" if the step wants one
    space: EncoderId | None  # of `Video.vectors`, if the step needs those
    is_trial: bool = False  # of a GPU, or by `reelmill doctor`, so no part of loading may be put off

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, dim) unit vectors, in the space of `Video.vectors`."""
        if self.space is None:
            raise InputError('it embeds sentences without asking for vectors; add "vectors" to its `needs`')
        return np.asarray(encode_queries(open_store(self.catalog), self.space, sentences), np.float32)
