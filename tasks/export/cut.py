"""Cutting a span out of a video, with its sound."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.timecode import Timecode, exact_rate
from reelmill.tasks.decode.container import sound_tracks
from reelmill.tasks.decode.contract import Span, is_image
from reelmill.tasks.decode.seeking import SpanReader
from reelmill.tasks.decode.timeline import frame_rate
from reelmill.tasks.export.cut_copy import CopiedPicture, copyable_run
from reelmill.tasks.export.cut_picture import EncodedPicture
from reelmill.tasks.export.cut_sound import Sound, frames_from
from reelmill.tasks.export.events import check_span
from reelmill.tasks.export.files import check_out, written_whole
from reelmill.tasks.ingest.originals import from_original

UNSTATED_FPS = 25


@dataclass(frozen=True)
class Format:
    muxer: str
    picture: str  # the encoders
    sound: str
    holds: tuple[str, ...]  # the codecs that can be copied into it


_MPEG = ("h264", "hevc", "mpeg4")
_STUDIO = ("prores", "dnxhd", "dvvideo", "mjpeg", "mpeg2video")
FORMATS = {
    ".mp4": Format("mp4", "libx264", "aac", (*_MPEG, "av1", "vp9")),
    ".mov": Format("mov", "libx264", "pcm_s24le", (*_MPEG, *_STUDIO)),
    ".mkv": Format("matroska", "libx264", "flac", (*_MPEG, *_STUDIO, "av1", "vp8", "vp9", "ffv1")),
    ".webm": Format("webm", "libvpx-vp9", "libopus", ("av1", "vp8", "vp9")),
}


def cut(store: Store, video_id: str, span: Span, out: Path, apart: Limits | None = None) -> dict[str, Any]:
    """It holds the frames that start in the span. With `apart`, the work is done in a decoder process."""
    check_out(store, out, FORMATS)
    videos = store.find("videos", "video_id", [video_id]).to_pylist()
    if not videos:
        raise InputError(f"{video_id}: no such video in {store.url}; it may have been removed")
    video = videos[0]
    if is_image(video["path"]):
        raise InputError(f"{video['path']}: this is a picture, and has no span to cut; copy the file")
    check_span(video, *span)
    span = span[0], min(span[1], video["duration_s"])
    facts = video["duration_s"], video["timecode"], span, FORMATS[out.suffix.lower()]
    with written_whole(out) as staged:
        made = from_original(store, video_id, apart, write_cut, *facts, str(staged))
    return {"video_id": video_id, "path": video["path"], **made, "out": str(out)}


def write_cut(
    path: str,
    duration_s: float,
    tag: str | None,
    span: Span,
    form: Format,
    target: str,
    *,
    tick: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """`duration_s` and the timecode's `tag` are the catalog's."""
    options = {"movflags": "+faststart"} if form.muxer in ("mp4", "mov") else {}
    with SpanReader(path, duration_s, tick) as reader, av.open(target, "w", form.muxer, options) as output:
        fps = frame_rate(reader.container, reader.stream) or UNSTATED_FPS
        rate = exact_rate(fps)
        run = copyable_run(path, reader, span, rate, form.holds, tick)
        picture = (
            CopiedPicture(output, path, reader, run, span, rate)
            if run
            else EncodedPicture(output, form.picture, reader, span, rate)
        )
        start_s = picture.clock.start_s
        timecode = Timecode.of(tag, fps)
        label = timecode.label(timecode.frame_at(start_s))
        if tag:
            output.metadata["timecode"] = label
        sounds = [
            Sound(output, form.sound, track, frames_from(path, track.index, reader, start_s, tick))
            for track in sound_tracks(reader.container)
        ]
        for packet in picture.packets():
            reached_s = float((packet.dts or 0) * picture.clock.time_base)
            output.mux([packet, *(heard for sound in sounds for heard in sound.packets_until(reached_s))])
            tick()
        for sound in sounds:
            output.mux([*sound.packets_until(picture.end_s - start_s), *sound.last_packets()])
    times = {"start_s": round(start_s, 6), "end_s": round(picture.end_s, 6)}
    return {**times, "timecode": label, "frames": picture.frames, "copied": bool(run), "sound_tracks": len(sounds)}
