"""What the rest of reelmill needs from an encoder."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Protocol

import numpy as np


class ModelError(Exception):
    """A model cannot be had or run. The message gives the remedy."""


@dataclass(frozen=True)
class EncoderId:
    family: str
    model: str  # a hub name or an absolute folder
    revision: str  # the hub's commit, or a hash of the folder's files

    @property
    def name(self) -> str:
        """The folder under `features/`. The revision covers preprocessing, which ships with the weights."""
        digest = hashlib.sha256(f"{self.family} {self.revision}".encode()).hexdigest()
        return f"{re.sub(r'[^a-z0-9]+', '-', PurePath(self.model).name.lower())}-{digest[:8]}"


@dataclass(frozen=True)
class PictureModel:
    """A picture tower, loaded and ready. Each of `lanes` may be called from one thread at a time."""

    lanes: Sequence[Callable[[np.ndarray], np.ndarray]]  # (batch, side, side, 3) uint8 -> (batch, dim)
    batch_size: int
    device: str
    precision: str


class Encoder(Protocol):
    side: int  # pictures are squashed to side x side

    def picture_model(self, *, threads: int, gpu: bool, exact: bool) -> PictureModel: ...

    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """Unit vectors, (sentences, dim)."""
