"""For catalogs made by the first decoder: the facts that it did not store, and whether it read a file wrongly."""

import io
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import IO

from av.video.frame import VideoFrame

from reelmill.tasks.decode import alpha, captured, matrices, still
from reelmill.tasks.decode.container import FOLLOW_TRACKS, open_container, open_file, open_tracks, packets
from reelmill.tasks.decode.contract import UnusableError, is_image
from reelmill.tasks.decode.decoder import Decoder
from reelmill.tasks.decode.display import Display
from reelmill.tasks.decode.endings import is_cut_short
from reelmill.tasks.decode.frames import NO_FRAME, PyAvVideo
from reelmill.tasks.decode.picture import Painter
from reelmill.tasks.decode.timeline import frame_rate
from reelmill.tasks.decode.tracks import candidates, prominence
from reelmill.tasks.decode.watched import offline, watched_file

RANGE_BYTES = 64 * 1024
SMALL_IMAGE_BYTES = 512 * 1024  # such as a logo: only its pixels tell whether it was lost on white
MOST_PACKETS = 1000  # a capture may start long before its first keyframe


@dataclass(frozen=True)
class Header:
    fps: float | None = None
    captured_at: int | None = None
    track: int = 0
    tracks: int = 1
    was_misread: bool = False  # it must be encoded again
    truncated: bool = False  # False also where only the packets would tell


def read_header(path: str, *, tick: Callable[[], None] = lambda: None) -> Header:
    """Reads the headers and the first frame. Raises OSError if the file is offline, UnusableError if it is damaged."""
    with watched_file(path, tick, RANGE_BYTES) as file:
        return _image_header(file) if is_image(path) else _video_header(file)


def is_misread(path: str, *, tick: Callable[[], None] = lambda: None) -> bool:
    """As `Header.was_misread`, but from every clip's frame. It may read the whole file."""
    if is_image(path):
        with watched_file(path, tick, RANGE_BYTES) as file:
            return still.melts_into_white(file)
    if read_header(path, tick=tick).was_misread:
        return True
    try:
        video = PyAvVideo(path, tick)
        if _lost_a_moved_track(path, video, tick):
            return True
        painter = Painter.of(video.first_frame, video.display)
        with closing(video.one_a_clip()) as frames:
            return any(_was_painted_wrongly(painter, frame) for _, frame in frames)
    except OSError as error:
        raise offline(path, error) from error


def _image_header(file: IO[bytes]) -> Header:
    captured_at = still.captured_at(file)
    is_small = file.seek(0, io.SEEK_END) <= SMALL_IMAGE_BYTES
    file.seek(0)
    is_jpeg = file.read(2) == b"\xff\xd8"
    return Header(captured_at=captured_at, was_misread=is_small and not is_jpeg and still.melts_into_white(file))


def _video_header(file: IO[bytes]) -> Header:
    with open_tracks(file) as (container, stream, choice):
        fps = frame_rate(container, stream)
        captured_at = captured.of_video(container, file)
        truncated = is_cut_short(container, file)
        display = Display.of(container, stream)
        decoder = Decoder(stream)
        fed = islice(packets(container, stream), MOST_PACKETS)
        first = next((frame for packet in fed for frame in decoder.frames(packet)), None)
        if (first := first or next(iter(decoder.frames(None)), None)) is None:
            raise UnusableError("unreadable", NO_FRAME)
        was_misread = (
            stream.index != max(candidates(container), key=prominence).index
            or display.dolby_only_profile(first) is not None
            or _was_painted_wrongly(Painter.of(first, display), first)
        )
        return Header(fps, captured_at, choice.track, choice.tracks, was_misread, truncated)


def _lost_a_moved_track(path: str, video: PyAvVideo, tick: Callable[[], None]) -> bool:
    with open_file(path) as file, open_container(file, dict.fromkeys(FOLLOW_TRACKS, "0")) as container:
        if container.format.name != "mpegts" or not container.streams.video:
            return False
        count = 0
        for _ in packets(container, max(candidates(container), key=prominence)):
            tick()
            count += 1
        return count < len(video.timeline.times)


def _was_painted_wrongly(painter: Painter, frame: VideoFrame) -> bool:
    is_reshaped = painter.crops(frame) or painter.size_of(frame) != (painter.width, painter.height)
    return is_reshaped or matrices.is_refused(frame) or alpha.is_transparent(frame)
