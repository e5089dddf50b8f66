"""A span's picture as the source's own packets, where those give exactly its frames."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from reelmill.data_catalog.timecode import SAME_TIME_S
from reelmill.tasks.decode.container import open_video, packets
from reelmill.tasks.decode.contract import Span
from reelmill.tasks.decode.decoder import Decoder
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.export.cut_clock import CutClock
from reelmill.tasks.export.cut_picture import end_of

REORDERED_AT_MOST = 32  # packets between one and another that is shown before it
APPLES_HEVC = "hvc1"  # QuickTime plays no other tag, and FFmpeg would write hev1
SEEK_BACK_S = 2  # a transport stream has no index, and is sought by the times of decoding


@dataclass(frozen=True)
class Run:
    """Packets that follow one another in the file."""

    seek_to: int
    skipped: int  # packets after the seek
    times: np.ndarray  # (packets,) seconds, in file order


def copyable_run(
    path: str, reader: SpanReader, span: Span, rate: Fraction, codecs: Collection[str], tick: Callable[[], None]
) -> Run | None:
    """The span's packets must be one run from a keyframe. No frame of the span then leans on one outside it."""
    if reader.timeline or reader.stream.codec_context.codec.canonical_name not in codecs:
        return None
    start_s, end_s = (time_s - SAME_TIME_S for time_s in span)
    with open_video(path) as (container, stream):
        tick_s = float(stream.time_base or 1)
        zero = reader.first_frame.pts or 0
        seek_to = zero + int((start_s - SEEK_BACK_S) / tick_s)
        places: list[int] = []
        times = []
        beyond = 0
        try:
            for place, packet in enumerate(_packets_from(container, stream, seek_to, zero)):
                tick()
                if packet.pts is None or packet.has_sidedata("new_extradata"):
                    return None
                time_s = (packet.pts - zero) * tick_s
                if start_s <= time_s < end_s:
                    if packet.is_corrupt or packet.is_discard or not (places or packet.is_keyframe):
                        return None
                    places.append(place)
                    times.append(time_s)
                elif (beyond := beyond + (time_s >= end_s)) > REORDERED_AT_MOST:
                    break
        except av.FFmpegError:
            return None
    is_one_run = places and places[-1] - places[0] == len(places) - 1 and len(set(times)) == len(times)
    if not (is_one_run and times[0] == min(times) <= span[0] + 1 / rate + SAME_TIME_S):
        return None
    run = Run(seek_to, places[0], np.array(times))
    return run if _starts_cleanly(path, run, reader) else None


class CopiedPicture:
    def __init__(self, output: OutputContainer, path: str, reader: SpanReader, run: Run, span: Span, rate: Fraction):
        self._packets = _packets_of(path, run, reader)
        self.clock = CutClock(rate, float(run.times[0]))
        self.end_s = end_of(float(run.times.max()), span[1], rate)
        self.frames = len(run.times)
        self._pts = np.array([self.clock.ticks(time_s) for time_s in run.times.tolist()])
        self.stream = output.add_stream_from_template(reader.stream, opaque=True, framerate=rate)
        self.stream.time_base = self.clock.time_base
        if aspect := reader.stream.sample_aspect_ratio:  # the container's, which overrides the bitstream's
            self.stream.codec_context.sample_aspect_ratio = aspect
        if reader.stream.codec_context.codec_tag == APPLES_HEVC and output.format.name != "matroska":
            self.stream.codec_context.codec_tag = APPLES_HEVC

    def packets(self) -> Iterator[av.Packet]:
        """Decoding times are made anew, since Matroska stores none."""
        shown = np.sort(self._pts)
        dts = shown - (shown - self._pts).max()
        durations = np.diff(shown, append=self.clock.ticks(self.end_s))[np.searchsorted(shown, self._pts)]
        for packet, stamps in zip(self._packets, np.c_[self._pts, dts, durations].tolist(), strict=True):
            packet.stream = self.stream
            packet.time_base = self.clock.time_base
            packet.pts, packet.dts, packet.duration = stamps
            yield packet


def _packets_from(container: InputContainer, stream: VideoStream, seek_to: int, zero: int) -> Iterator[av.Packet]:
    if seek_to > zero:
        container.seek(seek_to, stream=stream)
    return packets(container, stream)


def _packets_of(path: str, run: Run, reader: SpanReader) -> Iterator[av.Packet]:
    with open_video(path) as (container, stream):
        found = _packets_from(container, stream, run.seek_to, reader.first_frame.pts or 0)
        yield from islice(found, run.skipped, run.skipped + len(run.times))


def _starts_cleanly(path: str, run: Run, reader: SpanReader) -> bool:
    """A container's keyframe may be only a point from which the picture heals, or have another size than the header."""
    with open_video(path) as (_, stream):
        size = stream.codec_context.width, stream.codec_context.height
        decoder = Decoder(stream)
        frames = [*decoder.frames(next(_packets_of(path, run, reader))), *decoder.frames(None)]
    return [(f.pict_type, f.is_corrupt, f.width, f.height) for f in frames] == [(PictureType.I, False, *size)]
