"""The frames of a thumbnail's best piece that are fit for a poster."""

from collections.abc import Callable, Sequence

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image

from reelmill.models.flaws import passing_flaws
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.shots.pieces import distance
from reelmill.tasks.thumbnails.selection import Selection
from reelmill.tasks.thumbnails.trimming import Trimmer

SIDE = 1280
JUDGED_SIDE = 640
FRAMES = 32
HIGHEST_RATE = 12
EDGE_S = 0.2  # the faint ends of a dissolve are hard to place
CANDIDATES = 5
FIT_SHARE = 0.75  # of the best frame's quality
BAR_LEVEL = 24
BAR_SHARE = 0.9  # a logo may stand in a bar
EDGE_SHARE = 0.3
LEAST_KEPT = 0.28  # of a side: an upright phone's picture in a wide frame has 0.32


def candidates(
    path: str, duration_s: float, selection: Selection, *, tick: Callable[[], None] = lambda: None
) -> list[tuple[float, Image.Image]]:
    """A few from all over the piece, each with its time, and the sharpest first."""
    run = selection.runs[0]
    rate = min(HIGHEST_RATE, FRAMES / max(run.span[1] - run.span[0], 1))
    with SpanReader(path, duration_s, tick) as reader:

        def paint(frame: VideoFrame) -> VideoFrame:
            return VideoFrame.from_ndarray(reader.painter.paint(frame, *reader.painter.fitted(frame, SIDE)), "rgb24")

        pieces = Trimmer(reader, duration_s, rate, paint).pieces(selection, run)
    piece = min(pieces, key=lambda piece: distance(piece.span, run.seen_s[0]))
    edge = min(int(EDGE_S * rate + 0.5), (len(piece.pictures) - 1) // 2)
    start_s, end_s = piece.span
    times = [start_s + (end_s - start_s) * (n + 0.5) / len(piece.pictures) for n in range(len(piece.pictures))]
    frames = list(zip(times, piece.pictures, strict=True))[edge : len(times) - edge]
    distinct = {id(frame): (time_s, Image.fromarray(frame.to_ndarray())) for time_s, frame in reversed(frames)}
    timed = sorted(distinct.values(), key=lambda each: each[0])
    quality = _quality([picture for _, picture in timed])
    fit = np.flatnonzero(quality >= FIT_SHARE * quality.max())
    best = [group[quality[group].argmax()] for group in np.array_split(fit, min(CANDIDATES, len(fit)))]
    return [timed[place] for place in sorted(best, key=lambda place: -quality[place])]


def frames_at(
    path: str, duration_s: float, spans: Sequence[Span], side: int, *, tick: Callable[[], None] = lambda: None
) -> list[Image.Image]:
    """The one on screen as each span starts."""
    with SpanReader(path, duration_s, tick) as reader:
        frames = (frame for span in spans for _, frame in list(reader.between([span]))[:1])
        return [Image.fromarray(reader.painter.paint(f, *reader.painter.fitted(f, side))) for f in frames]


def without_bars(picture: Image.Image) -> Image.Image:
    is_black = np.asarray(picture).max(axis=2) <= BAR_LEVEL
    top, bottom = _between_bars(is_black.mean(axis=1))
    left, right = _between_bars(is_black[top:bottom].mean(axis=0))
    return picture.crop((left, top, right, bottom))


def _between_bars(black_shares: np.ndarray) -> tuple[int, int]:
    """Bars come as a pair of about one width, and end at a straight edge. A night sky or a title card does not."""
    lines = len(black_shares)
    lit = np.flatnonzero(black_shares < BAR_SHARE)
    if len(lit) and lit[0] and lit[-1] - lit[0] > LEAST_KEPT * lines:
        soft = 1 + lines // 300  # scaling blurs the edge
        first, last = lit[[0, -1]] + [soft, -soft]
        is_pair = abs(lit[0] - (lines - 1 - lit[-1])) <= 0.03 * lines
        if is_pair and black_shares[[first, last]].min() < 1 - EDGE_SHARE:
            return int(first), int(last) + 1
    return 0, lines


def _quality(pictures: Sequence[Image.Image]) -> np.ndarray:
    """Blur, dimness and glare all weaken a picture's edges."""
    factor = max(1, max(pictures[0].size) // JUDGED_SIDE)
    size = [max(2, side // factor) for side in pictures[0].size]
    greys = np.stack([np.asarray(picture.convert("L").resize(size, Image.Resampling.BOX)) for picture in pictures])
    edges = [sum(np.diff(grey.astype(np.float32), axis=axis).std() for axis in (0, 1)) for grey in greys]
    burnt = (greys > 250).mean(axis=(1, 2))
    return np.asarray(edges * (1 - burnt) * np.where(passing_flaws(greys[:, ::8, ::8]), 0.1, 1))
