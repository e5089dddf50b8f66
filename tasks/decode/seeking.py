"""The frames of a few spans of a video, at a cost that does not grow with its length where the format allows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import cast

import av
from av.format import Flags
from av.video.frame import VideoFrame

from reelmill.tasks.decode.container import open_video, packets
from reelmill.tasks.decode.contract import Span, is_image
from reelmill.tasks.decode.decoder import Decoder
from reelmill.tasks.decode.display import Display
from reelmill.tasks.decode.frames import SKIPS_SAFELY, PyAvVideo, Timed
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.still import read_still
from reelmill.tasks.decode.timeline import TOLERANCE_S, Timeline

SEEKABLE = {"mov", "matroska", "mpegts", "mxf", "flv", "nut", "ivf"}  # in AVI, for one, timestamps are shuffled
STEPS_BACK_S = (0, 1, 4, 16, 64)  # a keyframe may lean on frames before it
CLOCK_AGREES_S = 1
SKIPS_UNTIL_S = 1  # before a span, so that the frame on screen as it starts is not among the skipped


class _CannotSeekError(Exception):
    pass


class SpanReader(ExitStack):
    def __init__(self, path: str, duration_s: float, tick: Callable[[], None] = lambda: None) -> None:
        """`duration_s` is the catalog's. If a joinable file's clock disagrees with it, that clock jumps."""
        super().__init__()
        self._path = path
        self._tick = tick
        self._scanned: PyAvVideo | None = None
        self._still = read_still(path)[0] if is_image(path) else None
        if self._still:
            self.painter = Painter(self._still, 1)
            return
        self.container, self.stream = container, stream = self.enter_context(open_video(path))
        stream.codec_context.thread_count = 0
        stream.codec_context.thread_type = "AUTO"
        self._decoder = Decoder(stream)
        display = Display.of(container, stream)
        may_jump = container.format.flags & cast(int, Flags.ts_discont.value)
        jumps = may_jump and abs((stream.duration or 0) * float(stream.time_base or 0) - duration_s) > CLOCK_AGREES_S
        seekable = container.format.name.split(",")[0] in SEEKABLE and not jumps
        first = next(self._decoded(None), None)
        stamp = None if first is None or container.format.name == "avi" else first.pts
        self.zero_s = float(((stream.start_time or 0) if stamp is None else stamp) * (stream.time_base or 0))
        self.timeline: Timeline | None = None  # only where the file's own stamps cannot be sought by
        if not seekable or first is None or first.pts is None:
            self._scanned = PyAvVideo(path, tick)
            self.timeline = self._scanned.timeline
            first = self._scanned.first_frame
        self.first_frame = first
        self._zero = first.pts or 0
        display.refuse_dolby_only(first)
        self.painter = Painter.of(first, display)

    def between(self, spans: Sequence[Span]) -> Iterator[Timed]:
        """For ascending spans: every frame that starts in one, and the one on screen as each starts."""
        if self._still:
            yield 0.0, self._still
            return
        last_s = -float("inf")
        left = _merged(spans)
        with suppress(_CannotSeekError):
            while left and not self._scanned:
                for time_s, frame in self._sought(*left[0]):
                    if time_s > last_s:
                        yield (last_s := time_s), frame
                left.pop(0)
        if left:
            self._scanned = self._scanned or PyAvVideo(self._path, self._tick)
            yield from (timed for timed in self._scanned.between(left) if timed[0] > last_s)

    def _sought(self, start_s: float, end_s: float) -> Iterator[Timed]:
        tick_s = float(self.stream.time_base or 1)
        for back_s in STEPS_BACK_S:
            try:
                self.container.seek(self._zero + int((start_s - back_s) / tick_s), stream=self.stream)
            except av.FFmpegError as error:
                raise _CannotSeekError from error
            self._decoder.codec.flush_buffers()
            on_screen = None
            started = False
            for frame in self._decoded(self._zero + (start_s - SKIPS_UNTIL_S) / tick_s):
                if frame.pts is None:
                    raise _CannotSeekError
                if (time_s := (frame.pts - self._zero) * tick_s) <= start_s + TOLERANCE_S:
                    on_screen = time_s, frame
                    continue
                if not started and (on_screen is None or on_screen[1].is_corrupt):
                    break
                if on_screen and not started:
                    yield on_screen
                started = True
                if time_s >= end_s - TOLERANCE_S:
                    return
                yield time_s, frame
            else:
                if on_screen:
                    yield from () if started else (on_screen,)
                    return
        raise _CannotSeekError

    def _decoded(self, skip_before: float | None) -> Iterator[VideoFrame]:
        """From where the container stands. Frames before `skip_before` that nothing leans on are left out."""
        codec = self._decoder.codec
        steady = codec.codec.canonical_name in SKIPS_SAFELY and skip_before is not None
        for packet in packets(self.container, self.stream):
            self._tick()
            if steady:
                ends = (packet.pts or 0) + (packet.duration or float("inf"))
                codec.skip_frame = "NONREF" if ends < cast(float, skip_before) else "DEFAULT"
            yield from self._decoder.frames(packet)
        yield from self._decoder.frames(None)


def _merged(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start_s, end_s in spans:
        touches = merged and start_s <= merged[-1][1] + TOLERANCE_S
        merged.append((merged.pop()[0] if touches else start_s, end_s))
    return merged
