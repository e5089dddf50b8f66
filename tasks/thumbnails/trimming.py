"""From chosen clips to the pieces that are shown: each inside one shot, with its subject, and long enough to see."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from av.video.frame import VideoFrame

from reelmill.models import backdrops
from reelmill.tasks.decode.clips import palette
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.shots.nearby import Stretch, joined, read_stretch, shots_of
from reelmill.tasks.shots.pieces import HAIR_S, distance, pieces_of
from reelmill.tasks.thumbnails.selection import Exit, Run, Selection

SHORTEST_S = 1
LOOK_EVERY_S = 0.25  # for the subject

Paint = Callable[[VideoFrame], VideoFrame]


@dataclass(frozen=True)
class Piece:
    span: Span
    pictures: list[VideoFrame]  # at a steady rate

    @property
    def is_brief(self) -> bool:
        return self.span[1] - self.span[0] < SHORTEST_S - HAIR_S


class Trimmer:
    def __init__(self, reader: SpanReader, duration_s: float, rate: float, paint: Paint) -> None:
        self._reader = reader
        self._duration_s = duration_s
        self._rate = rate
        self._paint = paint

    def whole(self, span: Span) -> Piece:
        return self._piece(self._read(span), span)

    def pieces(self, selection: Selection, run: Run) -> list[Piece]:
        """Some are brief, if their shot is."""
        stretch = self._read(run.span)
        shots = selection.shots or shots_of(self._reader, stretch, self._duration_s)
        pieces = []
        for start_s, end_s in pieces_of(run.span, run.seen_s, shots):
            first_s, last_s = np.clip([min(run.seen_s), max(run.seen_s)], start_s, end_s).tolist()
            low_s = self._subject_ends(stretch, run.before, first_s, start_s)
            high_s = self._subject_ends(stretch, run.after, last_s, end_s)
            lacking_s = SHORTEST_S - (high_s - low_s)
            if lacking_s <= HAIR_S:
                pieces.append(self._piece(stretch, (low_s, high_s)))
                continue
            # Where the clips end, and neither the shot nor the subject does, there may be more of both.
            from_s = max(low_s - lacking_s, selection.segment[0]) if low_s <= run.span[0] + HAIR_S else start_s
            until_s = min(high_s + lacking_s, selection.segment[1]) if high_s >= run.span[1] - HAIR_S else end_s
            wider = stretch
            if from_s < run.span[0]:
                wider = joined(self._read((from_s, run.span[0])), wider)
            if until_s > run.span[1]:
                wider = joined(wider, self._read((run.span[1], until_s)))
            rooms = pieces_of((from_s, until_s), [], selection.shots or wider.shots())
            room = min(rooms, key=partial(distance, time_s=start_s))
            with_subject = (low_s if low_s > start_s else room[0], high_s if high_s < end_s else room[1])
            pieces.append(self._piece(wider, _lengthened(_lengthened((low_s, high_s), with_subject), room)))
        return pieces

    def _subject_ends(self, stretch: Stretch[VideoFrame], way_out: Exit | None, from_s: float, until_s: float) -> float:
        """Going from a keyframe towards `until_s`, the last time at which the subject is still there."""
        if way_out is None:
            return until_s
        instants = self._instants(min(from_s, until_s), max(from_s, until_s))[:: 1 if from_s < until_s else -1]
        for time_s in instants[:: math.ceil(LOOK_EVERY_S * self._rate)].tolist():
            colours = np.frombuffer(palette(stretch.on_screen(time_s).to_image()), np.uint8)
            if not backdrops.side_with(colours, way_out.chosen, way_out.beside):
                return from_s
            from_s = time_s
        return until_s

    def _read(self, span: Span) -> Stretch[VideoFrame]:
        def paint(frame: VideoFrame, start_s: float, end_s: float) -> VideoFrame | None:
            is_shown = start_s <= span[0] + HAIR_S or len(self._instants(start_s, end_s))
            return self._paint(frame) if is_shown else None

        return read_stretch(self._reader, span, paint)

    def _piece(self, stretch: Stretch[VideoFrame], span: Span) -> Piece:
        return Piece(span, list(map(stretch.on_screen, self._instants(*span).tolist() or [span[0]])))

    def _instants(self, start_s: float, end_s: float) -> np.ndarray:
        """The middles of the rendering's frames, on one grid for the whole video, so that few need painting."""
        first, end = (frame_number(time_s, self._rate) for time_s in (start_s, end_s))
        return (np.arange(first, end) + 0.5 + 2 * HAIR_S) / self._rate


def frame_number(time_s: float, rate: float) -> int:
    """The first of a rendering's frames whose middle is at this time, or after it."""
    return math.ceil(time_s * rate - 0.5 - HAIR_S)


def _lengthened(span: Span, room: Span) -> Span:
    if (lacking_s := SHORTEST_S - (span[1] - span[0])) <= 0:
        return span
    start_s = max(room[0], min(span[0] - lacking_s / 2, room[1] - SHORTEST_S))
    return start_s, min(room[1], start_s + SHORTEST_S)
