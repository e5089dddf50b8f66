"""The shots of one span, from its own frames. Those around it are decoded only if a transition may reach them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from av.video.frame import VideoFrame

from reelmill.models.shots.blends import may_be_blending
from reelmill.models.shots.transitions import between, transitions_in
from reelmill.tasks.decode.contract import Span, UnusableError
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.shots.glancing import Glancer, glances_of, rate_of
from reelmill.tasks.shots.pieces import Shot

EDGE_S = 0.3
MARGIN_S = 1
LONGEST_S = 30  # of a longer span, only the ends are read


@dataclass(frozen=True)
class Stretch[T]:
    """Frames in a row."""

    times: np.ndarray  # (frames + 1,), ending with the end of the last
    glances: np.ndarray
    pictures: list[T | None]  # of those that were painted

    def on_screen(self, time_s: float) -> T:
        """Of those that were painted, the last to start by then."""
        started = self.pictures[: max(1, int(self.times.searchsorted(time_s, "right")))]
        return next(picture for picture in reversed(started) if picture is not None)

    def shots(self) -> list[Shot]:
        frames = len(self.glances)
        found = transitions_in(self.glances, np.arange(frames), rate_of(self.times))
        return [Shot(float(self.times[start]), float(self.times[end])) for start, end, _ in between(found, frames)]


def read_stretch[T](
    reader: SpanReader, span: Span, paint: Callable[[VideoFrame, float, float], T | None]
) -> Stretch[T]:
    """`paint` is told when each frame starts and ends."""
    glancer = Glancer()
    frames = [
        (start_s, glancer.sample(frame), paint(frame, start_s, end_s))
        for (start_s, frame), (end_s, _) in pairwise(chain(reader.between([span]), [(span[1], None)]))
        if frame
    ]
    if not frames:
        raise UnusableError("unreadable", "the chosen clips cannot be decoded; check that the video plays")
    times, samples, pictures = zip(*frames, strict=True)
    return Stretch(np.array([*times, max(span[1], times[-1])]), glances_of(samples), list(pictures))


def shots_of(reader: SpanReader, stretch: Stretch[Any], duration_s: float) -> list[Shot]:
    """The first and last end where the frames that were read do."""
    start_s, end_s = stretch.times[[0, -1]].tolist()
    edge = max(3, round(EDGE_S * rate_of(stretch.times)))
    if start_s > 0 and may_be_blending(stretch.glances[:edge]):
        stretch = joined(_glanced(reader, max(start_s - MARGIN_S, 0), start_s), stretch)
    if end_s < duration_s and may_be_blending(stretch.glances[-edge:]):
        stretch = joined(stretch, _glanced(reader, end_s, min(end_s + MARGIN_S, duration_s)))
    return stretch.shots()


def find_shots_around(
    path: str, duration_s: float, spans: Sequence[Span], *, tick: Callable[[], None] = lambda: None
) -> list[list[Shot]]:
    """For each span."""
    with SpanReader(path, duration_s, tick) as reader:
        return [_shots_in(reader, span, duration_s) for span in spans]


def _shots_in(reader: SpanReader, span: Span, duration_s: float) -> list[Shot]:
    start_s, end_s = span
    if end_s - start_s <= LONGEST_S:
        return shots_of(reader, _glanced(reader, start_s, end_s), duration_s)
    *head, opening = _shots_in(reader, (start_s, start_s + LONGEST_S / 4), duration_s)
    closing, *tail = _shots_in(reader, (end_s - LONGEST_S / 4, end_s), duration_s)
    return [*head, Shot(opening.start_s, closing.end_s), *tail]


def _glanced(reader: SpanReader, start_s: float, end_s: float) -> Stretch[Any]:
    return read_stretch(reader, (start_s, end_s), lambda *_: None)


def joined[T](first: Stretch[T], second: Stretch[T]) -> Stretch[T]:
    """The frame on screen where they meet may be in both."""
    own = int(first.times[:-1].searchsorted(second.times[0]))
    times = np.concatenate([first.times[:own], second.times])
    return Stretch(times, np.concatenate([first.glances[:own], second.glances]), first.pictures[:own] + second.pictures)
