"""What a decoder is told of a thumbnail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelmill.tasks.decode.contract import Span
from reelmill.tasks.shots.pieces import Shot


@dataclass(frozen=True)
class Exit:
    """Beside a chosen clip stands one of the same set that lacks its subject. These are their colour grids."""

    chosen: np.ndarray
    beside: np.ndarray


@dataclass(frozen=True)
class Run:
    """Chosen clips in a row."""

    span: Span
    seen_s: Sequence[float]  # the times of their keyframes, the best first
    before: Exit | None = None
    after: Exit | None = None


@dataclass(frozen=True)
class Selection:
    runs: Sequence[Run]  # the best first
    segment: Span  # that nothing may leave
    shots: Sequence[Shot] = ()  # if the catalog has them
