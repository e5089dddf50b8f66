"""Frames from decord, for recipes that ask for it. It misreads many awkward files that PyAV reads rightly."""

from collections.abc import Iterator

import numpy as np
from av.video.frame import VideoFrame

from reelmill.tasks.decode import alpha, matrices
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.decode.frames import PyAvVideo, Timed
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.timeline import TOLERANCE_S, Timeline, clip_at


def can_read(video: PyAvVideo, painter: Painter) -> bool:
    """decord chooses a track of its own, and knows nothing of crops, alpha or rare matrices."""
    frame = video.first_frame
    is_special = painter.crops(frame) or alpha.has_channel(frame) or matrices.is_refused(frame)
    return video.choice.is_only and not is_special


def one_a_clip(path: str, timeline: Timeline) -> Iterator[Timed]:
    """Each clip's first frame. decord turns it upright, but leaves pixel aspect and HDR as they are."""
    import decord

    times = np.sort(timeline.times[timeline.times >= -TOLERANCE_S])
    try:
        reader = decord.VideoReader(path, num_threads=1)
        if len(reader) != len(times):
            raise RuntimeError(f"it counts {len(reader)} frames of {len(times)}")
        for number in np.unique([clip_at(time_s) for time_s in times], return_index=True)[1]:
            yield float(times[number]), VideoFrame.from_ndarray(reader[int(number)].asnumpy(), "rgb24")
    except (RuntimeError, decord.DECORDError) as error:
        raise UnusableError("unreadable", "decord cannot read it; use `decoder: pyav` in the recipe") from error
