"""Which frames no other refers to, from their headers alone."""

from collections.abc import Callable
from contextlib import suppress

import av
import numpy as np

from reelmill.tasks.decode.container import open_video, packets
from reelmill.tasks.decode.frames import SKIPS_SAFELY
from reelmill.tasks.decode.timeline import Timeline

SLICES = {"h264": "1-5", "hevc": "0-31"}  # the types of NAL unit


def anchors(timeline: Timeline) -> np.ndarray:
    """The packets that are shown after all that precede them in the file. The others fill the gap before one."""
    times = np.nan_to_num(timeline.times, nan=-np.inf)
    return np.asarray(times >= np.maximum.accumulate(times))


def skippable(path: str, timeline: Timeline, among: np.ndarray, tick: Callable[[], None]) -> np.ndarray:
    """Those of these packets that a skim leaves out, unless it is asked for them."""
    found = np.zeros_like(among)
    if not (timeline.ordered and timeline.codec in SKIPS_SAFELY and among.any()):
        return found
    if timeline.codec not in SLICES:  # in MPEG-1 and MPEG-2, nothing refers to a B-frame
        return np.asarray(among & ~anchors(timeline))
    with open_video(path) as (container, stream):
        sieve = av.BitStreamFilterContext(f"filter_units=discard=nonref:pass_types={SLICES[timeline.codec]}", stream)
        for number, packet in zip(range(len(among)), packets(container, stream), strict=False):
            tick()
            if among[number] or packet.is_keyframe:  # which may bring parameters
                with suppress(av.FFmpegError):
                    found[number] = not sieve.filter(packet) and among[number]
    return found
