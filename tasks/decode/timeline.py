"""When each packet's frame is shown, worked out from the packets because headers mislead."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.video.stream import VideoStream

from reelmill.data_catalog.constants import CLIP_SECONDS, MAX_HOURS
from reelmill.models.vectors import starts_of
from reelmill.tasks.decode import ffmpeg_log
from reelmill.tasks.decode.container import packets
from reelmill.tasks.decode.contract import MAX_FRAMES, UnusableError

TOLERANCE_S = 1e-4  # float error, far below any time base's tick
SLIVER_S = 0.05  # a last frame that outstays its clip by less than this starts no new one
# In a joinable format, a step past these is a join.
JUMP_BACK_S = 1
JUMP_FORWARD_S = 10
LONGEST_LAST_FRAME_S = 3600
HIGHEST_FPS = 1000  # from here up, a header gives its clock's rate rather than the frames'
TOO_LONG = f"it runs past the limit of {MAX_HOURS} hours or {MAX_FRAMES:,} frames; split it"


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray  # (packets,) seconds, in file order; NaN for a packet that is decoded but not shown
    keyframes: np.ndarray  # (packets,) bool
    end_s: float
    # False where timestamps tell nothing of display order: the decoder's n-th frame then has the n-th time.
    ordered: bool
    codec: str
    truncated: bool
    timecode: str | None
    sizes: np.ndarray  # (packets,) bytes

    def from_zero(self, first_s: float) -> "Timeline":
        times = self.times - first_s
        times[times < -TOLERANCE_S] = np.nan
        if self.end_s - first_s > MAX_HOURS * 3600:
            raise UnusableError("too_long", TOO_LONG)
        return replace(self, times=times, end_s=self.end_s - first_s)

    @property
    def clips(self) -> int:
        return max(clip_at(np.nanmax(self.times)) + 1, math.ceil((self.end_s - SLIVER_S) / CLIP_SECONDS))


def clip_at(time_s: float) -> int:
    return int((time_s + TOLERANCE_S) // CLIP_SECONDS)


def frame_rate(container: InputContainer, stream: VideoStream) -> float | None:
    """From the headers alone. Where the rate varies, it is the mean in MP4 and MOV, and the nominal one elsewhere."""
    rates = [stream.average_rate, stream.guessed_rate]
    if container.format.name == "avi" or container.format.flags & cast(int, Flags.no_timestamps.value):
        rates.reverse()  # AVI's own counts empty chunks, and a raw stream's is a default
    return next((float(rate) for rate in rates if rate and 0 < rate < HIGHEST_FPS), None)


def scan(container: InputContainer, stream: VideoStream, tick: Callable[[], None]) -> Timeline:
    """Read every packet and decode none. `tick` is called now and then, as a sign of life."""
    with ffmpeg_log.errors() as log:
        rows = array("d")
        count = 0
        last_corrupt = {}
        cut_short = False
        for packet in packets(container):
            last_corrupt[packet.stream_index] = packet.is_corrupt
            if packet.stream_index == stream.index:
                pts, dts = (math.nan if stamp is None else stamp for stamp in (packet.pts, packet.dts))
                rows.extend((pts, dts, packet.duration or 0, packet.is_keyframe + 2 * packet.is_discard, packet.size))
                count += 1
                if count > MAX_FRAMES:
                    raise UnusableError("too_long", TOO_LONG)
                if count % 256 == 0:
                    tick()
                    cut_short |= _reports_early_end(log)
        if not count:
            raise UnusableError("unreadable", "its video stream has no frames; copy it again")
        timeline = _timeline(container, stream, np.frombuffer(rows).reshape(-1, 5))
        cut_short |= _reports_early_end(log) or any(last_corrupt.values())
        return replace(timeline, truncated=cut_short or _short_of_header(container, stream, timeline))


def _timeline(container: InputContainer, stream: VideoStream, rows: np.ndarray) -> Timeline:
    tick_s = float(stream.time_base or 1)
    pts, dts, durations = rows[:, :3].T * tick_s
    flags = rows[:, 3].astype(np.uint8)
    frame_s = 1 / float(stream.guessed_rate or 25)
    ordered = not np.isnan(pts).any()
    if container.format.name == "avi":
        times = dts.copy()
        ordered = stream.codec_context.codec.intra_only
        if stream.codec_context.has_b_frames and len(times) > 1:
            times[0] = times[1] - frame_s  # empty chunks here stand for the encoder's delay, not for a pause
    elif ordered:
        times = pts
    else:
        times = _fill_gaps(dts, np.where(durations > 0, durations, frame_s))
    if container.format.flags & cast(int, Flags.ts_discont.value):
        clock = dts if ordered and not np.isnan(dts).all() else times
        times = _close_jumps(times, clock, frame_s)
    times = np.where(flags & 2, np.nan, times)
    if np.isnan(times).all():
        raise UnusableError("unreadable", "its edit list shows no frame; export it again")
    last = np.nanargmax(times)
    last_s = durations[last] if 0 < durations[last] < LONGEST_LAST_FRAME_S else frame_s
    tags = [container.metadata, *(other.metadata for other in container.streams)]
    timecode = next((value for t in tags for key, value in t.items() if key.lower() == "timecode"), None)
    if timecode:  # PyAV keeps bytes that are not UTF-8 as surrogates, which Parquet cannot hold
        timecode = timecode.encode(errors="surrogateescape").decode(errors="replace")
    codec = stream.codec_context.codec.canonical_name
    return Timeline(
        times, flags & 1 > 0, float(times[last] + last_s), ordered, codec, False, timecode, rows[:, 4].copy()
    )


def _fill_gaps(stamps: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """A packet without a stamp follows on from the one before."""
    elapsed = starts_of(durations)
    known = ~np.isnan(stamps)
    if not known.any():
        return elapsed
    anchor = np.maximum.accumulate(np.where(known, np.arange(len(stamps)), known.argmax()))
    return stamps[anchor] + elapsed - elapsed[anchor]


def _close_jumps(times: np.ndarray, clock: np.ndarray, frame_s: float) -> np.ndarray:
    """Where recordings were joined, make each start as the one before ends."""
    steps = np.diff(_fill_gaps(clock, np.full(len(clock), frame_s)))
    usual_s = float(np.median(steps)) if len(steps) > 1 else frame_s
    back_s = 0 if clock is not times else JUMP_BACK_S  # decoding stamps never go back; display stamps do
    joins = np.flatnonzero((steps < -back_s - TOLERANCE_S) | (steps > max(JUMP_FORWARD_S, 2 * usual_s))) + 1
    parts = np.split(times, joins)
    for index in range(1, len(parts)):
        parts[index] = parts[index] - parts[index].min() + parts[index - 1].max() + usual_s
    return np.concatenate(parts)


def _reports_early_end(log: ffmpeg_log.Log) -> bool:
    found = any("ended prematurely" in text or "partial file" in text for _, _, text in log)
    log.clear()
    return found


def _short_of_header(container: InputContainer, stream: VideoStream, timeline: Timeline) -> bool:
    """Only in formats whose headers count frames exactly. Matroska's duration, for one, is often wrong."""
    length_s = timeline.end_s - float(np.nanmin(timeline.times))
    match container.format.name.split(",")[0]:
        case "mov":
            return len(timeline.times) < len(stream.index_entries)
        case "avi":
            return length_s < stream.frames * float(stream.time_base or 0) - 1
        case "mxf" | "ivf":
            return length_s < (stream.duration or 0) * float(stream.time_base or 0) - 1
    return False
