"""Telling how far a step has come within a video, from the rows that it yields."""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Real

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.tasks.steps.contract import Row, Step
from reelmill.tasks.steps.video import Video

REPORT_EVERY_S = 1
NEARLY_DONE = 0.99

# It is given the step, the video's id, the share that is done, and the seconds since the last call.
pace_listener: ContextVar[Callable[[str, str, float, float], None]] = ContextVar("reelmill_pace_listener")


def paced_rows(step: Step, video: Video) -> Iterator[Row]:
    report = pace_listener.get(lambda *_: None)
    told_at = time.monotonic()
    told_share = 0.0
    for row in step.process(video) or ():
        yield row
        now = time.monotonic()
        if now - told_at >= REPORT_EVERY_S and (share := _share_reached(row, video)) > told_share:
            report(step.name, video.id, share, now - told_at)
            told_at = now
            told_share = share
    report(step.name, video.id, 1, time.monotonic() - told_at)


def _share_reached(row: Row, video: Video) -> float:
    """A plain float, since Dask sends none of NumPy's."""
    match row:
        case {"end_s": Real() as end_s}:
            reached_s = float(end_s)
        case {"clip": Real() as clip}:
            reached_s = float(clip) * CLIP_SECONDS
        case _:
            return 0
    return min(reached_s / max(video.duration_s, CLIP_SECONDS), NEARLY_DONE)
