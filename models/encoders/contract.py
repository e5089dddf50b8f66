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
    model: str  # a hub name, an absolute path, or the name of something in the catalog
    revision: str  # the hub's commit, or a hash of the files
    crops: int = 1
    pca: str | None = None  # a file, which the revision covers

    @property
    def name(self) -> str:
        """The folder under `features/`. The revision covers preprocessing, which ships with the weights."""
        stem = re.sub(r"[^a-z0-9]+", "-", PurePath(self.model).name.lower())
        if self.family == "imported":
            return stem
        digest = hashlib.sha256(f"{self.family} {self.revision}".encode()).hexdigest()
        return f"{stem}-{digest[:8]}" + (f"-{self.crops}crops" if self.crops > 1 else "")


@dataclass(frozen=True)
class View:
    """What an encoder is shown of a clip: squares that are cut from a scaled frame."""

    side: int
    scaled_to: int = 0  # the frame's shorter side, if that is more than `side`
    squash: bool = True  # the longer side is scaled to the same length
    bicubic: bool = False
    crops: int = 1
    frames: int = 1


@dataclass(frozen=True)
class PictureModel:
    """A picture tower, loaded and ready. Each of `lanes` may be called from one thread at a time."""

    lanes: Sequence[Callable[[np.ndarray], np.ndarray]]  # (batch, pictures, side, side, 3) uint8 -> (batch, dim)
    batch_size: int
    device: str
    precision: str


class Encoder(Protocol):
    view: View
    shares_stills: bool

    def picture_model(self, *, threads: int, gpu: bool, exact: bool) -> PictureModel: ...


class TextEncoder(Protocol):
    def encode_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """Unit vectors, (sentences, dim). Zeros for a sentence of which the model knows no word."""
