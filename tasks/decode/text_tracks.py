"""The subtitle tracks inside a video file. Those that are pictures, as on discs, are passed over."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import av
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream

from reelmill.data_catalog.languages import language_code
from reelmill.tasks.decode.container import only_packets_of, open_tracks, start_s
from reelmill.tasks.decode.contract import UnusableError, is_image
from reelmill.tasks.decode.cues import Cue, decoded, tidied
from reelmill.tasks.decode.ttml import is_ttml, read_ttml
from reelmill.tasks.decode.watched import watched_file

BLOCK_BYTES = 1024**2  # of a remote file. Most have no subtitles, which the first block tells.
FORCED = re.compile(r"(?<!non.)(?<!not )\b(forced|foreign|signs)\b", re.IGNORECASE)


@dataclass(frozen=True)
class TextTrack:
    name: str  # as FFmpeg names it, such as s:0, or a file's name
    language: str | None
    is_forced: bool  # it is only for foreign dialogue and signs
    cues: list[Cue]


def read_text_tracks(path: str, *, tick: Callable[[], None] = lambda: None) -> list[TextTrack]:
    """No picture is decoded. A file that is no video any more has none."""
    with suppress(UnusableError):
        return [] if is_image(path) else _read(path, tick)
    return []


def _read(path: str, tick: Callable[[], None]) -> list[TextTrack]:
    with watched_file(path, tick, BLOCK_BYTES) as file, open_tracks(file) as (container, video, _):
        streams = {f"s:{number}": s for number, s in enumerate(container.streams.subtitles) if _may_be_text(s)}
        cues = {stream.index: list[Cue]() for stream in streams.values()}
        for packet in only_packets_of(container, list(streams.values())):
            with suppress(av.FFmpegError, UnusableError):  # a damaged packet costs its own lines
                cues[packet.stream_index] += _cues_of(packet, start_s(video))
        return [
            TextTrack(name, language_code(stream.language), _is_forced(stream), tidied(cues[stream.index]))
            for name, stream in streams.items()
        ]


def _may_be_text(stream: SubtitleStream) -> bool:
    return stream.codec_context is None or bool(stream.codec_context.codec.text_sub)


def _cues_of(packet: av.Packet, zero_s: float) -> list[Cue]:
    if packet.stream and packet.stream.codec_context is not None:
        return list(decoded(packet, zero_s))
    text = bytes(packet).decode(errors="replace")
    return [Cue(c.start_s - zero_s, c.end_s - zero_s, c.text) for c in read_ttml(text)[0]] if is_ttml(text) else []


def _is_forced(stream: SubtitleStream) -> bool:
    titles = (stream.metadata.get(key, "") for key in ("title", "name", "handler_name"))
    return bool(stream.disposition & Disposition.forced) or any(map(FORCED.search, titles))
