"""What describes an encoder and its work. These load nothing, so any module may import them."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np

Option = str | int | float | bool
Lane = Callable[[Any], np.ndarray]  # (batch, pictures, side, side, 3) uint8 -> (batch, dim)


class ModelError(Exception):
    """A model cannot be had or run. The message gives the remedy."""


class UnmetNeedsError(ModelError):
    """Several things are missing, each with its remedy."""

    def __init__(self, heading: str, needs: Sequence[str]) -> None:
        super().__init__(heading, needs)
        self.lines = [f"{heading}:", *(f"({number}) {need}." for number, need in enumerate(needs, 1))]

    def __str__(self) -> str:
        return " ".join(self.lines)


@dataclass(frozen=True)
class EncoderId:
    family: str
    model: str  # a hub name, an absolute path, or the name of something in the catalog
    revision: str  # the hub's commit, or a hash of the files
    crops: int = 1
    pca: str | None = None  # a file, which the revision covers
    options: tuple[tuple[str, Option], ...] = ()  # a family's own settings, sorted
    package: str | None = field(default=None, compare=False)  # that brought the family, if it is not built in

    @property
    def is_trained(self) -> bool:
        """In a catalog, by `reelmill train`."""
        return self.family in ("w2vvpp", "guided-dvtg")

    @property
    def name(self) -> str:
        """The folder under `features/`. The revision covers preprocessing, which ships with the weights."""
        stem = re.sub(r"[^a-z0-9]+", "-", PurePath(self.model).name.lower())
        if self.family == "imported":
            return stem
        facts = [self.family, self.revision, *map(repr, self.options)]
        digest = hashlib.sha256(" ".join(facts).encode()).hexdigest()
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
    uncut: bool = False  # the scaled frame is handed over whole, for a GPU to cut

    def corners(self, height: int, width: int) -> list[tuple[int, int]]:
        """The top and left of the centre's crop, then of each corner's. Their mirror images follow them."""
        low = height - self.side
        right = width - self.side
        return [(round(low / 2), round(right / 2)), (0, 0), (0, right), (low, 0), (low, right)]


@dataclass(frozen=True)
class PictureModel:
    """A picture tower, loaded and ready. Each of `lanes` may be called from one thread at a time."""

    lanes: Sequence[Lane]
    batch_size: int
    device: str
    precision: str
    cuts_crops: bool = False  # its lanes also take a list of clips, each the uncut (1, height, width, 3)
    reference: Lane | None = None  # the CPU's answer, if there is a quicker way to it than loading the model there
