"""Cutting a span of clips down to the shots that the model saw."""

from collections.abc import Sequence
from typing import NamedTuple

from reelmill.tasks.decode.contract import Span

HAIR_S = 1e-3  # far less than a frame, and more than two readings of one time may differ by


class Shot(NamedTuple):
    start_s: float
    end_s: float


def pieces_of(span: Span, seen_s: Sequence[float], shots: Sequence[Shot]) -> list[Span]:
    """The span's part of each shot that holds a time of `seen_s`. A time in a transition counts for the nearest."""
    parts = [(max(shot.start_s, span[0]), min(shot.end_s, span[1])) for shot in shots]
    parts = [(start_s, end_s) for start_s, end_s in parts if end_s - start_s > HAIR_S] or [span]
    return sorted({min(parts, key=lambda part: distance(part, time_s)) for time_s in seen_s} or parts)


def distance(span: Span, time_s: float) -> float:
    """Negative for a frame within the span."""
    return max(span[0] - time_s - HAIR_S, time_s + HAIR_S - span[1])
