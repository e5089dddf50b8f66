"""A span as a small MP4 with stereo sound, for a browser that cannot play the original."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer

from reelmill.data_catalog.timecode import exact_rate
from reelmill.tasks.decode.container import sound_tracks
from reelmill.tasks.decode.contract import Span, is_image
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.decode.timeline import frame_rate
from reelmill.tasks.export.cut_sound import USUAL_RATE, Sound, frames_from
from reelmill.tasks.thumbnails.render import FORMATS, INDEX_FIRST, h264_packets, mp4_of, painting
from reelmill.tasks.thumbnails.trimming import Trimmer, frame_number

FEWEST_FPS = 20
MOST_FPS = 31
AAC_SAMPLES = 1024  # in a packet
SPARE_PACKETS = 4  # each overlaps its neighbours, and the encoder takes a few to settle
# The stamps are written as they are, and not moved to start from zero.
FRAGMENTED = {
    "movflags": "frag_keyframe+empty_moov+default_base_moof+frag_discont",
    "use_editlist": "0",
    "avoid_negative_ts": "disabled",
}

Tick = Callable[[], None]


def excerpt(path: str, duration_s: float, span: Span, *, tick: Tick) -> bytes:
    """A file of its own, whose clock starts at zero."""
    with SpanReader(path, duration_s, tick) as reader:
        rate = _rate(path, reader)
        pictures = Trimmer(reader, duration_s, float(rate), painting(reader.painter, "mp4")).whole(span).pictures
        start_s = float(frame_number(span[0], float(rate)) / rate)
        shown = start_s, float(start_s + len(pictures) / rate)
        return mp4_of(
            lambda output: [*h264_packets(output, iter(pictures), rate), *_sound(output, path, reader, shown, tick)],
            INDEX_FIRST,
        )


def segment(path: str, duration_s: float, span: Span, *, tick: Tick) -> bytes:
    """Fragmented, and on the video's own clock, for Media Source Extensions.

    Frames and packets of sound lie on one grid for the whole video, so neighbours meet with no gap or overlap.
    """
    with SpanReader(path, duration_s, tick) as reader:
        rate = _rate(path, reader)
        pictures = Trimmer(reader, duration_s, float(rate), painting(reader.painter, "mp4")).whole(span).pictures
        first = frame_number(span[0], float(rate))
        return mp4_of(
            lambda output: [
                *h264_packets(output, iter(pictures), rate, first, bf="0"),  # or each would start with a delay
                *_sound_on_the_grid(output, path, reader, span, tick),
            ],
            FRAGMENTED,
        )


def segment_type(*, has_sound: bool) -> str:
    return f'video/mp4; codecs="avc1.64001f{", mp4a.40.2" * has_sound}"'


def _rate(path: str, reader: SpanReader) -> Fraction:
    """The source's, or a multiple or a whole part of it, so that motion stays even."""
    rate = exact_rate((not is_image(path) and frame_rate(reader.container, reader.stream)) or FORMATS["mp4"][1])
    return rate * math.ceil(FEWEST_FPS / rate) if rate < FEWEST_FPS else rate / math.ceil(rate / MOST_FPS)


def _sound(output: OutputContainer, path: str, reader: SpanReader, span: Span, tick: Tick) -> Iterator[av.Packet]:
    for track in [] if is_image(path) else sound_tracks(reader.container)[:1]:
        sound = Sound(output, "aac", track, frames_from(path, track.index, reader, span[0], tick), stereo=True)
        yield from sound.packets_until(span[1] - span[0])
        yield from sound.last_packets()


def _sound_on_the_grid(
    output: OutputContainer, path: str, reader: SpanReader, span: Span, tick: Tick
) -> Iterator[av.Packet]:
    """More is encoded at both ends and dropped. An encoder fades in and out, which would click at each join."""
    first, end = (math.ceil(time_s * USUAL_RATE / AAC_SAMPLES) * AAC_SAMPLES for time_s in span)
    end = max(end, first + AAC_SAMPLES)
    spare = SPARE_PACKETS * AAC_SAMPLES
    for packet in _sound(output, path, reader, ((first - spare) / USUAL_RATE, (end + spare) / USUAL_RATE), tick):
        if first <= (place := cast(int, packet.pts) + first - spare) < end:
            packet.pts = packet.dts = place
            yield packet
