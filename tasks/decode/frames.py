"""Decoding as few frames as will give one for each clip, or every frame of some spans."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.tasks.decode import captured, nvdec
from reelmill.tasks.decode.container import open_file, open_tracks, open_video, packets
from reelmill.tasks.decode.contract import UnusableError
from reelmill.tasks.decode.decoder import Decoder
from reelmill.tasks.decode.display import Display
from reelmill.tasks.decode.endings import is_cut_short
from reelmill.tasks.decode.timeline import TOLERANCE_S, clip_at, frame_rate, scan

Timed = tuple[float, VideoFrame]
NumberedPacket = tuple[int, av.Packet]

# Leaving out frames that nothing refers to can be switched on and off mid-stream in these.
SKIPS_SAFELY = {"h264", "hevc", "mpeg2video", "mpeg1video"}
SKIMMING_THREADS = 8  # more than the cores, as the frames that are skipped leave many of them idle
NO_FRAME = "not one of its frames can be decoded; copy it again"


class PyAvVideo:
    def __init__(self, path: str, tick: Callable[[], None] = lambda: None, gpu: int | None = None) -> None:
        self.path = path
        self.tick = tick
        self.gpu = gpu
        self.plan: np.ndarray | None = None  # the packets that are being decoded for, in display order
        with open_file(path) as file, open_tracks(file) as (container, stream, self.choice):
            self.fps = frame_rate(container, stream)
            self.captured_at = captured.of_video(container, file)
            self.text_tracks = len(container.streams.subtitles)
            self._reorder_depth = stream.codec_context.reorder_depth
            cut_short = is_cut_short(container, file)
            self.display = Display.of(container, stream)
            self.timeline = scan(container, stream, tick)
            self.truncated = cut_short or self.timeline.truncated
        with closing(self._every_frame()) as frames:
            first = next(frames, None)
        if first is None:
            raise UnusableError("unreadable", NO_FRAME)
        self.display.refuse_dolby_only(first[1])
        self.timeline = self.timeline.from_zero(first[0])
        self.first_frame = first[1]

    def one_a_clip(self, first_clip: int = 0) -> Generator[Timed]:
        """A frame from each clip that has one, from the clip that is on screen as `first_clip` starts."""
        times = self.timeline.times
        next_clip = self._clip_on_screen(first_clip)
        if self.timeline.ordered:
            wanted = self._wanted(next_clip)
            with closing(self._wanted_frames(wanted)) as frames:
                for packet, frame in zip(wanted, frames, strict=False):
                    if frame.pts != packet or frame.is_corrupt:
                        break
                    next_clip = clip_at(times[packet]) + 1
                    yield float(times[packet]), frame
            if next_clip > clip_at(np.nanmax(times)):
                return
        # The plan cannot be made, or a keyframe was not what it claimed: decode the rest in full.
        for time_s, frame in self._every_frame():
            if clip_at(time_s) >= next_clip:
                next_clip = clip_at(time_s) + 1
                yield time_s, frame

    def between(self, spans: Sequence[tuple[float, float]]) -> Iterator[Timed]:
        """Every frame that starts in one of the spans, and the one on screen as each span starts."""
        times = self.timeline.times
        shown = np.zeros(len(self.timeline.times), bool)
        for start_s, end_s in spans:
            on_screen_s = np.nanmax(times[times <= start_s + TOLERANCE_S])
            shown |= (times >= on_screen_s) & (times < end_s - TOLERANCE_S)
        return self._frames_of(shown)

    def sampled(self, periods: Iterable[tuple[float, float]]) -> Iterator[Timed]:
        """For each length and offset of periods: every period's first frame, and its last if the next has none."""
        return self._frames_of(self.packets_sampled(periods))

    def packets_sampled(self, periods: Iterable[tuple[float, float]]) -> np.ndarray:
        times = self.timeline.times
        in_order = np.unique(times[times >= 0])
        chosen = np.zeros(len(in_order), bool)
        for period_s, offset_s in periods:
            steps = np.diff((in_order + TOLERANCE_S - offset_s) // period_s, prepend=-1, append=np.inf)
            chosen |= (steps[:-1] > 0) | (steps[1:] > 1)
        return np.isin(times, in_order[chosen])

    def runs(self, first_clip: int, length: int) -> tuple[Iterator[Timed], set[float]]:
        """Up to `length` frames in a row from each clip, and the times of those that `one_a_clip` would give."""
        times = self.timeline.times
        first_clip = self._clip_on_screen(first_clip)
        in_order = np.unique(times[times >= first_clip * CLIP_SECONDS - TOLERANCE_S])
        firsts = np.unique((in_order + TOLERANCE_S) // CLIP_SECONDS, return_index=True)[1]
        ends = np.append(firsts[1:], len(in_order))
        keys = times[self._wanted(first_clip)] if self.timeline.ordered else in_order[firsts]
        at_keys = np.searchsorted(in_order, keys)
        drawn_back = np.minimum(at_keys, ends - length)
        starts = np.maximum(firsts, drawn_back)
        chosen = np.minimum(starts[:, None] + np.arange(length), ends[:, None] - 1)
        return self._frames_of(np.isin(times, in_order[chosen])), set(keys.tolist())

    def skim(self, close: np.ndarray) -> Iterator[Timed]:
        """The frames of the packets marked `close`, and all that others refer to."""
        return self._every_frame(close)

    def _clip_on_screen(self, clip: int) -> int:
        times = self.timeline.times
        return clip_at(np.nanmax(times[times < (clip + 1) * CLIP_SECONDS - TOLERANCE_S]))

    def _frames_of(self, shown: np.ndarray) -> Iterator[Timed]:
        times = self.timeline.times
        pending = np.unique(times[shown])
        if self.timeline.ordered:
            wanted = np.flatnonzero(shown)[np.argsort(times[shown], kind="stable")]
            with closing(self._wanted_frames(wanted)) as frames:
                for frame in frames:
                    if not len(pending) or times[frame.pts] != pending[0]:
                        break
                    yield float(pending[0]), frame
                    pending = pending[1:]
        if len(pending):
            left = set(pending.tolist())
            in_reach = itertools.takewhile(lambda timed: timed[0] <= pending[-1], self._every_frame())
            yield from (timed for timed in in_reach if timed[0] in left)

    def _wanted(self, first_clip: int) -> np.ndarray:
        """Each clip's cheapest packet: a keyframe, or else the one that comes first in the file."""
        times = self.timeline.times
        shown = np.flatnonzero(times >= first_clip * CLIP_SECONDS - TOLERANCE_S)
        clips = (times[shown] + TOLERANCE_S) // CLIP_SECONDS
        order = np.lexsort((shown, ~self.timeline.keyframes[shown], clips))
        return shown[order[np.unique(clips[order], return_index=True)[1]]]

    def runs_to(self, wanted: np.ndarray) -> np.ndarray:
        """Which packets to decode: those from each wanted packet's keyframe up to it."""
        times = self.timeline.times
        keyframes = np.union1d([0], np.flatnonzero(self.timeline.keyframes))
        group = np.searchsorted(keyframes, wanted, side="right") - 1
        # In an open GOP, a frame shown before its keyframe leans on the GOP before.
        group -= (times[wanted] < times[keyframes[group]]) & (group > 0)
        edges = np.zeros(len(times) + 1, np.int32)
        np.add.at(edges, keyframes[group], 1)
        np.add.at(edges, wanted + 1, -1)
        return np.cumsum(edges[:-1]) > 0

    def _wanted_frames(self, wanted: np.ndarray) -> Generator[VideoFrame]:
        self.plan = wanted

        def decode(packets: np.ndarray, gpu: int | None) -> Generator[VideoFrame]:
            return self._decode(self.runs_to(packets), packets, gpu)

        # A GPU would hide damage in its own way.
        if self.gpu is None or self.truncated or self.timeline.codec not in nvdec.CODECS:
            return decode(wanted, None)
        return nvdec.fastest_frames(decode, wanted, self.gpu)

    def _every_frame(self, close: np.ndarray | None = None) -> Generator[Timed]:
        self.plan = None
        times = self.timeline.times
        if close is not None and not self.timeline.ordered:  # such frames are timed by counting them
            close = np.ones(len(times), bool)
        with closing(self._decode(np.ones(len(times), bool), close=close)) as frames:
            if self.timeline.ordered:
                timed = ((times[frame.pts], frame) for frame in frames if frame.pts is not None)
                yield from ((float(time_s), frame) for time_s, frame in timed if not np.isnan(time_s))
            else:
                in_order = np.sort(times[~np.isnan(times)])
                rank = -1
                for frame in frames:
                    # Packets that give no frame must not make every later frame early.
                    rank = max(rank + 1, (frame.pts or 0) - 2 * self._reorder_depth)
                    yield float(in_order[min(rank, len(in_order) - 1)]), frame

    def _decode(
        self,
        feed: np.ndarray,
        wanted: np.ndarray | None = None,
        gpu: int | None = None,
        close: np.ndarray | None = None,
    ) -> Generator[VideoFrame]:
        """The wanted frames (or all), each with its packet's number as its `pts`. `close` is as for `skim`."""
        keep = feed if wanted is None else np.isin(np.arange(len(feed)), wanted)
        with open_video(self.path) as (container, stream):
            decoder = Decoder(stream, gpu)
            codec = decoder.codec
            if close is not None:
                codec.thread_count = SKIMMING_THREADS
                codec.thread_type = "AUTO"
            yield from self.frames_from(decoder, self.packets_to_feed(container, stream, feed), feed, keep, close)

    def packets_to_feed(
        self, container: InputContainer, stream: VideoStream, feed: np.ndarray
    ) -> Iterator[NumberedPacket]:
        last = np.flatnonzero(feed)[-1]
        for number, packet in zip(range(last + 1), packets(container, stream), strict=False):
            self.tick()
            if feed[number] or brings_parameters(packet):
                packet.pts = packet.dts = number
                yield number, packet

    def frames_from(
        self,
        decoder: Decoder,
        fed: Iterable[NumberedPacket],
        feed: np.ndarray,
        keep: np.ndarray,
        close: np.ndarray | None = None,
    ) -> Iterator[VideoFrame]:
        """The decoder is reset at each gap in `feed`."""
        may_skip = self.timeline.codec in SKIPS_SAFELY
        codec = decoder.codec
        needed = keep if close is None else close

        def frames_of(packet: av.Packet | None) -> list[VideoFrame]:
            return [frame for frame in decoder.frames(packet) if frame.pts is None or keep[frame.pts]]

        for number, packet in fed:
            if may_skip:
                codec.skip_frame = "DEFAULT" if needed[number] else "NONREF"
            yield from frames_of(packet)
            if number + 1 == len(feed) or not feed[number + 1]:
                yield from frames_of(None)
                codec.flush_buffers()


def brings_parameters(packet: av.Packet) -> bool:
    """Where the size or the aspect changes, the frames after it need this packet."""
    return packet.is_keyframe and packet.has_sidedata("new_extradata")
