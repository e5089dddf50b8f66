"""A video's sound, as raw 16-bit samples on the video's own clock."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from reelmill.tasks.decode.container import only_packets_of, open_video, start_s
from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.timeline import JUMP_FORWARD_S

GAP_S = 0.2
SILENT_PEAK = 100  # of 32,768
RESAMPLE_EVERY_S = 1  # a call for each frame would cost more than its work
RESAMPLING = {"filter_size": "16"}  # half of FFmpeg's default, which is meant for music


@dataclass(frozen=True)
class SoundFile:
    path: str
    track: str  # as FFmpeg names it: a:0
    language: str | None  # its tag
    channels: int  # interleaved


def write_sound(
    path: str, duration_s: float, target: str, rate: int, *, tick: Callable[[], None] = lambda: None
) -> int:
    """In mono, of the main track, or else of the first that is not silent, as cameras leave some of theirs.

    Returns how many samples there are: none if the file has no sound.
    """
    for file in _write(path, duration_s, target, rate, "mono", tick):
        if np.memmap(file.path, np.int16, "r").max() > SILENT_PEAK:
            os.replace(file.path, target)
            return os.path.getsize(target) // 2
    return 0


def write_sound_tracks(
    path: str, duration_s: float, target: str, rate: int, *, tick: Callable[[], None] = lambda: None
) -> list[SoundFile]:
    """Every channel of every track, the main track first. The files' paths start with `target`."""
    return _write(path, duration_s, target, rate, None, tick)


def _write(
    path: str, duration_s: float, target: str, rate: int, layout: str | None, tick: Callable[[], None]
) -> list[SoundFile]:
    if is_image(path):
        return []
    with open_video(path) as (container, video), ExitStack() as stack:
        streams = _main_first(container)
        may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        recorders = {}
        for stream in streams:
            out = stack.enter_context(open(f"{target}-{stream.index}", "wb"))
            recorders[stream.index] = _Recorder(out, rate, layout, start_s(video), duration_s, may_jump)
        for packet in only_packets_of(container, streams):
            tick()
            with suppress(av.FFmpegError):  # a damaged packet is a gap
                recorders[packet.stream_index].take(packet)
        numbers = [stream.index for stream in container.streams.audio]
        return [
            SoundFile(f"{target}-{s.index}", f"a:{numbers.index(s.index)}", s.language, recorders[s.index].channels)
            for s in streams
            if recorders[s.index].finish()
        ]


def _main_first(container: InputContainer) -> Sequence[av.AudioStream]:
    main = container.streams.best("audio")
    known = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return sorted(known, key=lambda stream: main is None or stream.index != main.index)


class _Recorder:
    """One track. Its rate and channels may change on the way, as in a broadcast; the first layout is kept."""

    def __init__(
        self, out: IO[bytes], rate: int, layout: str | None, zero_s: float, duration_s: float, may_jump: bool
    ) -> None:
        self._out = out
        self._rate = rate
        self._layout = av.AudioLayout(layout) if layout else None
        self._zero_s = zero_s
        self._duration_s = duration_s
        self._may_jump = may_jump
        self._form: object = None
        self._waiting = av.AudioFifo()
        self._resampler = av.AudioResampler()
        self._reached_s = 0.0

    @property
    def channels(self) -> int:
        return self._layout.nb_channels if self._layout else 1

    def take(self, packet: av.Packet) -> None:
        if self._reached_s > self._duration_s:
            return
        for frame in packet.decode():
            assert isinstance(frame, av.AudioFrame)
            self._layout = self._layout or frame.layout
            stamp_s = frame.time
            late_s = 0 if stamp_s is None else stamp_s - self._zero_s - self._reached_s
            if self._may_jump and abs(late_s) > JUMP_FORWARD_S / 10 and self._reached_s:  # recordings were joined here
                self._zero_s += late_s
            elif late_s > GAP_S:
                self._flush()
                self._reached_s += min(late_s, self._duration_s)
                self._out.seek(self._bytes_in(self._reached_s))
            elif late_s < -GAP_S:
                continue
            self._add(frame)

    def finish(self) -> bool:
        """Whether it has any samples."""
        with suppress(av.FFmpegError):
            self._flush()
        return self._out.truncate(min(self._out.tell(), self._bytes_in(self._duration_s))) > 0

    def _add(self, frame: av.AudioFrame) -> None:
        if self._form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            self._flush()
            self._form = form
            self._waiting = av.AudioFifo()
            self._resampler = av.AudioResampler("s16", self._layout, self._rate, options=RESAMPLING)
        frame.pts = None
        self._waiting.write(frame)
        self._reached_s += frame.samples / frame.sample_rate
        if self._waiting.samples >= RESAMPLE_EVERY_S * frame.sample_rate:
            self._flush()

    def _flush(self) -> None:
        if frame := self._waiting.read():
            for resampled in self._resampler.resample(frame):
                self._out.write(resampled.to_ndarray().tobytes())

    def _bytes_in(self, seconds: float) -> int:
        return 2 * self.channels * int(self._rate * seconds)
