"""Spreading one file's decoding over idle cores, where that is what everything else waits for.

One reader hands the packets to threads in stretches. These end only where a single decoder would be reset too, so the
frames are the same. FFmpeg, swscale and Pillow all release the GIL.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.tasks.decode import nvdec
from reelmill.tasks.decode.container import open_video
from reelmill.tasks.decode.contract import Clip
from reelmill.tasks.decode.decoder import Decoder
from reelmill.tasks.decode.frames import NumberedPacket, PyAvVideo, Timed, brings_parameters
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.timeline import TOLERANCE_S

ASK_EVERY_S = 0.5
TICK_EVERY_S = 0.25
HELD_UP_SHARE = 0.2  # of its time: a decoder that waits longer than this for the model is not the limit
WORTH_FROM_S = 1  # of work left for one decoder
CORES_TO_BEAT_NVDEC = 8  # an estimate
STRETCH_CLIPS = 4
STRETCHES_A_LANE = 2  # so that a slow one holds no other lane up
# Stretches are held in memory, so a file with next to no keyframes keeps its one decoder.
MOST_STRETCH_CLIPS = 128
MOST_STRETCH_BYTES = 128 * 1024**2

Paint = Callable[[Painter, Iterable[Timed]], Generator[Clip]]
Cores = Callable[[], int]  # how many this file may use now


class _OffPlanError(Exception):
    """A planned frame did not come out whole."""


@dataclass(frozen=True)
class _Stretch:
    wanted: np.ndarray  # packets' numbers, in display order
    packets: deque[NumberedPacket]  # that are still to decode
    setup: list[NumberedPacket]  # earlier packets, whose parameters these may need


def spread(
    video: PyAvVideo, alone: Callable[[int], Generator[Clip]], paint: Paint, first_clip: int, cores: Cores
) -> Iterator[Clip]:
    """As `alone(first_clip)`, which is one decoder's clips. That one also takes over at any damage."""
    fewest = 2 if video.gpu is None or video.timeline.codec not in nvdec.CODECS else CORES_TO_BEAT_NVDEC
    pace = _Pace()
    with closing(alone(first_clip)) as clips:
        for clip in clips:
            yield from pace.handing_over(clip)
            if pace.is_the_limit(clip) and video.plan is not None and cores() >= fewest:
                if (split := _Split(video, video.plan, clip.index + 1, paint)).can_share():
                    break
                yield from clips
        else:
            return
    done = clip.index
    try:
        for clip in split.clips(cores):
            yield clip
            done = clip.index
    except _OffPlanError:
        yield from (clip for clip in alone(done + 1) if clip.index > done)


class _Pace:
    def __init__(self) -> None:
        self._since = time.monotonic()
        self._held_up_s = 0.0
        self._clips = 0

    def handing_over(self, clip: Clip) -> Iterator[Clip]:
        began = time.monotonic()
        yield clip
        self._held_up_s += time.monotonic() - began
        self._clips += 1

    def is_the_limit(self, last: Clip) -> bool:
        """Judged only now and then."""
        if (took_s := time.monotonic() - self._since) < ASK_EVERY_S:
            return False
        left_s = (last.expected_clips - last.index - 1) * took_s / self._clips
        was_busy = self._held_up_s <= HELD_UP_SHARE * took_s
        self._since += took_s
        self._held_up_s = self._clips = 0
        return was_busy and left_s >= WORTH_FROM_S


class _Split:
    def __init__(self, video: PyAvVideo, plan: np.ndarray, first_clip: int, paint: Paint) -> None:
        self._video = video
        self._paint = paint
        times = video.timeline.times
        self._wanted = wanted = plan[times[plan] >= first_clip * CLIP_SECONDS - TOLERANCE_S]
        self._clips = (times[wanted] + TOLERANCE_S) // CLIP_SECONDS
        self._feed = video.runs_to(wanted)
        self._keep = np.isin(np.arange(len(times)), wanted)
        self._starts = self._cuts() if len(wanted) else []
        # The last packet of each stretch.
        self._ends = np.maximum.reduceat(wanted, self._starts)

    def can_share(self) -> bool:
        if len(self._starts) < 2:
            return False
        clips = np.diff(np.searchsorted(np.unique(self._clips), [*self._clips[self._starts], np.inf]))
        sizes = np.diff(np.cumsum(self._video.timeline.sizes * self._feed)[self._ends], prepend=0)
        return bool(clips.max() <= MOST_STRETCH_CLIPS and sizes.max() <= MOST_STRETCH_BYTES)

    def clips(self, cores: Cores) -> Iterator[Clip]:
        """A lane is added each time that the next stretch is not ready, so none is added for a slow model."""
        lanes: list[_Lane] = []
        running: deque[tuple[_Stretch, Future[list[Clip]]]] = deque()
        width = most = 2
        asked_at = time.monotonic()
        with ExitStack() as opened, closing(self._stretches()) as stretches:
            while True:
                for stretch in islice(stretches, max(0, STRETCHES_A_LANE * width - len(running))):
                    if len(lanes) < width:
                        lanes.append(opened.enter_context(_Lane(self._video, self._paint, self._feed, self._keep)))
                    running.append((stretch, min(lanes[:width], key=_Lane.backlog).submit(stretch)))
                if not running:
                    return
                if time.monotonic() - asked_at >= ASK_EVERY_S:
                    most = cores()
                    asked_at = time.monotonic()
                stretch, clips = running.popleft()
                width = min(width + (not clips.done()), most)
                left = len(stretch.packets)
                while not wait([clips], TICK_EVERY_S).done:
                    if left > (left := len(stretch.packets)):  # a lane that hangs must not pass for a slow one
                        self._video.tick()
                yield from clips.result()

    def _cuts(self) -> list[int]:
        """Where in the wanted packets each stretch starts: at a new clip, after a gap in what the decoder is fed."""
        runs = np.cumsum(~self._feed)[self._wanted]
        earliest_after = np.minimum.accumulate(runs[::-1])[::-1]
        is_apart = np.maximum.accumulate(runs)[:-1] < earliest_after[1:]
        may_start = np.flatnonzero(is_apart & (np.diff(self._clips) > 0)) + 1
        is_due = np.diff((self._clips[may_start] - self._clips[0]) // STRETCH_CLIPS, prepend=0) > 0
        return [0, *may_start[is_due].tolist()]

    def _stretches(self) -> Generator[_Stretch]:
        feed = self._feed.copy()
        feed[0] = True  # some encoders say how to read a stream only in its first packet
        coming = zip(np.split(self._wanted, self._starts[1:]), self._ends, strict=True)
        setup: list[NumberedPacket] = []
        with open_video(self._video.path) as (container, stream):
            fed = self._video.packets_to_feed(container, stream, feed)
            for wanted, end in coming:
                stretch = _Stretch(wanted, deque(), setup)
                for number, packet in fed:
                    stretch.packets.append((number, packet))
                    if not number or brings_parameters(packet):
                        setup = [*setup[:1], (number, packet)]
                    if number == end:
                        break
                yield stretch


class _Lane(ExitStack):
    """A thread with a decoder of its own. It takes its stretches in the file's order."""

    def __init__(self, video: PyAvVideo, paint: Paint, feed: np.ndarray, keep: np.ndarray) -> None:
        super().__init__()
        self._video = video
        self._paint = paint
        self._feed = feed
        self._keep = keep
        self._decoder = Decoder(self.enter_context(open_video(video.path))[1])
        self._painter = Painter.of(video.first_frame, video.display)
        self._thread = ThreadPoolExecutor(1, "reelmill-lane")
        self.callback(self._thread.shutdown, cancel_futures=True)
        self._reached = -1
        self._given = self._finished = 0

    def backlog(self) -> int:
        return self._given - self._finished

    def submit(self, stretch: _Stretch) -> Future[list[Clip]]:
        self._given += 1
        return self._thread.submit(self._clips, stretch)

    def _clips(self, stretch: _Stretch) -> list[Clip]:
        for number, packet in stretch.setup:
            if number > self._reached:
                self._decoder.frames(packet)
                self._decoder.frames(None)
                self._decoder.codec.flush_buffers()
        self._reached = stretch.wanted.max()
        clips = list(self._paint(self._painter, self._as_planned(stretch)))
        self._finished += 1
        return clips

    def _as_planned(self, stretch: _Stretch) -> Iterator[Timed]:
        fed = (stretch.packets.popleft() for _ in range(len(stretch.packets)))
        frames = self._video.frames_from(self._decoder, fed, self._feed, self._keep)
        for number, frame in zip_longest(stretch.wanted, frames):
            if frame is None or frame.pts != number or frame.is_corrupt:
                raise _OffPlanError
            yield float(self._video.timeline.times[number]), frame
