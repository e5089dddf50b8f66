"""A span's sound, to the sample, on the picture's clock. Gaps in the source become silence."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.video.stream import VideoStream

from reelmill.tasks.decode.container import open_video, packets
from reelmill.tasks.decode.seeking import SpanReader

LEAD_IN_S = 2  # a decoder needs the packets before, and sound may be stored this far from its picture
JITTER_S = 0.02  # a stamp that is less than this from where the samples have come to is only rounded
OTHER_RECORDING_S = 5
AAC_BITS_A_CHANNEL = 128_000
USUAL_RATE = 48_000
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}

Timed = tuple[float | None, av.AudioFrame]  # seconds from the start of the cut, if it has a stamp
Piece = tuple[int, np.ndarray]  # its first sample's place in the cut, and (channels, samples) float32
NO_MORE: Piece = sys.maxsize, np.zeros((0, 0), np.float32)


class Sound:
    """One track. If its channels are not for speakers, as a camera's eight microphones, each gets a track."""

    def __init__(
        self,
        output: OutputContainer,
        encoder: str,
        source: AudioStream,
        frames: Iterator[Timed],
        *,
        stereo: bool = False,
    ) -> None:
        """With `stereo`, it is mixed to two channels at the usual rate, which every browser plays."""
        own = source.codec_context
        rates = av.Codec(encoder, "w").audio_rates
        self._rate = own.sample_rate if not stereo and (not rates or own.sample_rate in rates) else USUAL_RATE
        self._channels = 2 if stereo else own.channels
        is_split = self._channels > 2 and (own.channels not in LAYOUTS or own.layout.name.endswith("channels"))
        self._layout = own.layout.name if is_split else LAYOUTS[self._channels]
        self._streams = []
        for layout in ["mono"] * own.channels if is_split else [self._layout]:
            stream = cast(AudioStream, output.add_stream(encoder, self._rate, layout=layout))
            if encoder in ("aac", "libopus"):
                stream.codec_context.bit_rate = min(AAC_BITS_A_CHANNEL, 4 * self._rate) * (
                    1 if is_split else self._channels
                )
            elif encoder == "flac":
                stream.codec_context.format = "s32"
            stream.metadata.update({"language": source.language} if source.language else {})
            self._streams.append(stream)
        self._pieces = self._placed(frames)
        self._held: Piece | None = None
        self._written = 0

    def packets_until(self, time_s: float) -> Iterator[av.Packet]:
        """`time_s` is in the cut."""
        wanted = round(time_s * self._rate)
        while self._written < wanted:
            place, samples = self._held = self._held or next(self._pieces, NO_MORE)
            if place > self._written:
                samples = np.zeros((self._channels, min(place, wanted, self._written + self._rate) - self._written))
            else:
                if place + samples.shape[1] <= wanted:
                    self._held = None
                samples = samples[:, self._written - place : wanted - place]
            if samples.size:
                yield from self._encoded(samples)

    def last_packets(self) -> Iterator[av.Packet]:
        for stream in self._streams:
            yield from stream.encode(None)

    def _encoded(self, samples: np.ndarray) -> Iterator[av.Packet]:
        for stream, own in zip(self._streams, np.split(samples, len(self._streams)), strict=True):
            frame = av.AudioFrame.from_ndarray(
                np.ascontiguousarray(own, np.float32), "fltp", stream.codec_context.layout.name
            )
            frame.sample_rate = self._rate
            frame.time_base = Fraction(1, self._rate)
            frame.pts = self._written
            yield from stream.encode(frame)
        self._written += samples.shape[1]

    def _placed(self, frames: Iterator[Timed]) -> Iterator[Piece]:
        resampler = av.AudioResampler()
        form = None
        next_s = 0.0
        place = 0
        for time_s, frame in frames:
            time_s = next_s if time_s is None else time_s
            if (
                form != (form := (frame.format.name, frame.layout.name, frame.sample_rate))
                or abs(time_s - next_s) > JITTER_S
            ):
                resampler = av.AudioResampler("fltp", self._layout, self._rate)
                place = round(time_s * self._rate)
                next_s = time_s
            next_s += frame.samples / frame.sample_rate
            frame.pts = None
            for resampled in resampler.resample(frame):
                yield place, resampled.to_ndarray()
                place += resampled.samples


def frames_from(path: str, index: int, reader: SpanReader, start_s: float, tick: Callable[[], None]) -> Iterator[Timed]:
    """Of one track, from a little before the cut to the file's end."""
    from_s = start_s - LEAD_IN_S
    with open_video(path) as (container, video):
        track = cast(AudioStream, container.streams[index])
        tick_s = float(track.time_base or 0)
        for packet, zero_s in _with_zeros(container, video, track, reader, from_s, tick):
            if packet.pts is None or (packet.pts + (packet.duration or math.inf)) * tick_s - zero_s >= from_s:
                with suppress(av.FFmpegError):  # a damaged packet is a gap
                    for frame in track.codec_context.decode(packet):
                        yield None if frame.pts is None else frame.pts * tick_s - zero_s - start_s, frame


def _with_zeros(
    container: InputContainer,
    video: VideoStream,
    track: AudioStream,
    reader: SpanReader,
    from_s: float,
    tick: Callable[[], None],
) -> Iterator[tuple[av.Packet, float]]:
    """The track's packets, each with the time on its clock at which the video starts.

    Where recordings were joined, that moves as far as the timeline has moved the picture.
    """
    tick_s = float(video.time_base or 0)
    zero_s = reader.zero_s
    timeline = reader.timeline
    if not timeline and from_s > 0:
        with suppress(av.FFmpegError):  # it is then read from the start
            container.seek(int((zero_s + from_s) / tick_s), stream=video)
    is_joined = timeline and container.format.flags & cast(int, Flags.ts_discont.value)
    times = iter(timeline.times if timeline and is_joined else ())
    first_lead_s = None
    moved_s = 0.0
    picture_s = 0.0
    for packet in packets(container, video, track):
        tick()
        if packet.stream_index == track.index:
            time_s = picture_s if packet.pts is None else float(packet.pts * packet.time_base) - zero_s - moved_s
            if not is_joined or time_s < picture_s + OTHER_RECORDING_S:
                yield packet, zero_s + moved_s
        elif timeline and not math.isnan(shown_s := next(times, math.nan)):
            picture_s = shown_s
            if (stamp := packet.pts if timeline.ordered else packet.dts) is not None:
                first_lead_s = stamp * tick_s - shown_s if first_lead_s is None else first_lead_s
                moved_s = stamp * tick_s - shown_s - first_lead_s
