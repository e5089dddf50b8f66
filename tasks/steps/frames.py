"""One decoding for all the steps that need frames. Each size waits in a file, as JPEGs that lose next to nothing."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np
from av.video.frame import VideoFrame
from PIL import Image

from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.frames import PyAvVideo, Timed
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.references import skippable
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.decode.still import read_still
from reelmill.tasks.decode.timeline import TOLERANCE_S
from reelmill.tasks.steps.contract import Frames

HEADER = struct.Struct("dI")  # a frame's time, and its length in bytes


def write_frames(path: str, duration_s: float, targets: Mapping[Frames, str], *, tick: Callable[[], None]) -> int:
    """Returns how many were written."""
    if is_image(path):
        frame = read_still(path)[0]
        return _write(Painter(frame, 1), [(0.0, frame)], targets, 0)
    if all(wanted.every_s for wanted in targets):  # then most frames need no decoding
        video = PyAvVideo(path, tick)
        frames = video.sampled(_periods(targets))
        return _write(Painter.of(video.first_frame, video.display), frames, targets, duration_s)
    with SpanReader(path, duration_s, tick) as reader:
        return _write(reader.painter, reader.between([(0, duration_s)]), targets, duration_s)


def skim_and_write[T](
    path: str,
    duration_s: float,
    targets: Mapping[Frames, str],
    function: Callable[..., T],
    *arguments: Any,
    tick: Callable[[], None],
) -> tuple[T, bool]:
    """What the function gives, and whether its pass has written the frames too. It sees the same ones as alone."""
    written = False

    class Shared(PyAvVideo):
        def skim(self, close: np.ndarray) -> Iterator[Timed]:
            nonlocal written
            times = self.timeline.times
            if all(wanted.every_s for wanted in targets):
                needed = self.packets_sampled(_periods(targets))
            else:
                needed = (times >= 0) & (times < duration_s - TOLERANCE_S)
            left = set(times[needed].tolist())
            unasked = set(times[skippable(path, self.timeline, needed & ~close, tick)].tolist())
            with _frame_files(Painter.of(self.first_frame, self.display), targets, duration_s) as files:
                for time_s, frame in super().skim(close | needed):
                    for file in files if time_s in left else ():
                        file.offer(time_s, frame)
                    left.discard(time_s)
                    if time_s not in unasked:
                        yield time_s, frame
            written = True

    return function(path, *arguments, tick=tick, reader=Shared), written


def read_frames(target: str) -> Iterator[tuple[float, Image.Image]]:
    with open(target, "rb") as file:
        while header := file.read(HEADER.size):
            time_s, length = HEADER.unpack(header)
            yield time_s, Image.open(io.BytesIO(file.read(length)))


def _write(painter: Painter, frames: Iterable[Timed], targets: Mapping[Frames, str], duration_s: float) -> int:
    with _frame_files(painter, targets, duration_s) as files:
        for time_s, frame in frames:
            for file in files:
                file.offer(time_s, frame)
    return sum(file.written for file in files)


@contextmanager
def _frame_files(painter: Painter, targets: Mapping[Frames, str], duration_s: float) -> Iterator["list[_FrameFile]"]:
    with ExitStack() as stack:
        files = [_FrameFile(wanted, stack.enter_context(open(to, "wb")), painter) for wanted, to in targets.items()]
        yield files
        for file in files:
            file.finish(duration_s)


def _periods(targets: Iterable[Frames]) -> set[tuple[float, float]]:
    return {(wanted.every_s, wanted.from_s) for wanted in targets}


class _FrameFile:
    def __init__(self, wanted: Frames, file: IO[bytes], painter: Painter) -> None:
        self.written = 0
        self._wanted = wanted
        self._file = file
        self._painter = painter
        self._period = -1.0
        self._passed_over: VideoFrame | None = None

    def offer(self, time_s: float, frame: VideoFrame) -> None:
        """A screen recording may have no frame for minutes. Its last one then stands for the first empty period."""
        every_s = self._wanted.every_s
        period = (time_s + TOLERANCE_S - self._wanted.from_s) // every_s if every_s else self._period + 1
        if self._passed_over and period > self._period + 1:
            self._write(self._next_period_s, self._passed_over)
        self._passed_over = frame if period <= self._period else None
        if period > self._period:
            self._period = period
            self._write(time_s, frame)

    def finish(self, duration_s: float) -> None:
        if self._passed_over and (not self.written or self._next_period_s + self._wanted.every_s / 2 <= duration_s):
            self._write(min(self._next_period_s, duration_s), self._passed_over)

    @property
    def _next_period_s(self) -> float:
        return self._wanted.from_s + (self._period + 1) * self._wanted.every_s

    def _write(self, time_s: float, frame: VideoFrame) -> None:
        picture = Image.fromarray(self._painter.paint(frame, *self._painter.fitted(frame, self._wanted.side)))
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        self._file.write(HEADER.pack(time_s, jpeg.tell()) + jpeg.getvalue())
        self.written += 1
