"""A span's picture, encoded anew with the source's size, shape, depth, colours and fields."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from typing import cast

import av
import numpy as np
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.frame import PictureType, VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from av.video.stream import VideoStream

from reelmill.data_catalog.timecode import SAME_TIME_S
from reelmill.tasks.decode.contract import Span, UnusableError
from reelmill.tasks.decode.frames import Timed
from reelmill.tasks.decode.picture import Orientation
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.export.cut_clock import CutClock

OPTIONS = {
    "libx264": {"crf": "15", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "18", "b": "0", "cpu-used": "5", "row-mt": "1"},
}


def frames_in(reader: SpanReader, span: Span, rate: Fraction) -> Iterator[Timed]:
    """Those that start in the span. If none starts within a frame's time, the one held on screen comes first."""
    start_s, end_s = span
    frames = reader.between([(max(0, start_s - SAME_TIME_S), max(end_s - SAME_TIME_S, start_s))])
    if (first := next(frames, None)) is None:
        raise UnusableError("unreadable", "that span cannot be decoded; check that the video plays")
    if first[0] >= start_s - SAME_TIME_S:
        return chain([first], frames)
    second = next(frames, None)
    if second and second[0] <= start_s + 1 / rate + SAME_TIME_S:
        return chain([second], frames)
    return chain([(start_s, first[1])], [second] if second else [], frames)


def end_of(last_s: float, end_s: float, rate: Fraction) -> float:
    """When the last frame ends: after its usual time, or, if it is held for longer, with the span."""
    return last_s + 1 / rate if last_s + 1 / rate >= end_s - SAME_TIME_S else end_s


class EncodedPicture:
    def __init__(self, output: OutputContainer, encoder: str, reader: SpanReader, span: Span, rate: Fraction) -> None:
        self._frames = frames_in(reader, span, rate)
        self._first = next(self._frames)
        self._visible = reader.painter.visible
        self._scaler = VideoReformatter()
        self.clock = CutClock(rate, self._first[0])
        self.end_s = span[1]  # exact once the packets have all been given
        self.frames = 0
        self.stream = cast(VideoStream, output.add_stream(encoder, rate, OPTIONS[encoder]))
        self._describe(reader, self._first[1])

    def packets(self) -> Iterator[av.Packet]:
        durations: dict[int, int] = {}
        time_s, frame = self._first
        for next_s, coming in chain(self._frames, [(None, None)]):
            if next_s is None:
                next_s = self.end_s = end_of(time_s, self.end_s, self.clock.rate)
            pts = self.clock.ticks(time_s)
            if (duration := self.clock.ticks(next_s) - pts) > 0:  # or two frames have one time
                durations[pts] = duration
                self.frames += 1
                yield from self._encoded(self._converted(frame, pts, duration), durations)
            time_s = next_s
            frame = coming or frame
        yield from self._encoded(None, durations)

    def _encoded(self, frame: VideoFrame | None, durations: dict[int, int]) -> Iterator[av.Packet]:
        for packet in self.stream.encode(frame):
            packet.duration = durations.pop(cast(int, packet.pts), None)
            yield packet

    def _converted(self, frame: VideoFrame, pts: int, duration: int) -> VideoFrame:
        codec = self.stream.codec_context
        visible = self._visible(frame)
        matrix = {"dst_colorspace": Colorspace.ITU709, "dst_color_range": ColorRange.MPEG} if _is_rgb(visible) else {}
        frame = self._scaler.reformat(visible, codec.width, codec.height, codec.pix_fmt, **matrix)
        frame.pts = pts
        frame.time_base = self.clock.time_base
        frame.duration = duration
        frame.pict_type = PictureType.NONE
        return frame

    def _describe(self, reader: SpanReader, first: VideoFrame) -> None:
        visible = reader.painter.visible(first)
        codec = self.stream.codec_context
        codec.width = visible.width
        codec.height = visible.height
        codec.pix_fmt = _h264_format(visible) if codec.name == "libx264" else "yuv420p"
        codec.time_base = self.stream.time_base = self.clock.time_base
        codec.thread_type = "FRAME"
        codec.colorspace = Colorspace.ITU709 if _is_rgb(visible) else first.colorspace
        codec.color_range = ColorRange.MPEG if _is_rgb(visible) else first.color_range
        codec.color_primaries = first.color_primaries
        codec.color_trc = first.color_trc
        if first.interlaced_frame and codec.name == "libx264" and visible.height % 4 == 0:
            codec.flags |= Flags.interlaced_dct | Flags.interlaced_me
        shown = reader.painter.size_of(first)[Orientation.of(reader.first_frame).transpose]
        aspect = Fraction(shown, visible.width)
        stated = reader.stream.sample_aspect_ratio
        if stated and round(float(stated) * visible.width) == shown:
            aspect = Fraction(stated.numerator, stated.denominator)
        codec.sample_aspect_ratio = aspect
        if (matrix := reader.first_frame.side_data.get("DISPLAYMATRIX")) is not None:
            self.stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())


def _is_rgb(frame: VideoFrame) -> bool:
    return frame.format.is_rgb or frame.format.has_palette


def _h264_format(frame: VideoFrame) -> str:
    """The frame's own, where the encoder takes it. Chroma at half size needs even sides."""
    accepted = [each.name for each in av.Codec("libx264", "w").video_formats or ()]
    is_even = frame.width % 2 == frame.height % 2 == 0
    if is_even and frame.format.name in accepted and frame.format.name.startswith("yuv"):
        return frame.format.name
    return ("yuv420p" if is_even else "yuv444p") + "10le" * (frame.format.components[0].bits > 8)
