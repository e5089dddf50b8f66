"""Which of a file's video tracks hold footage, and which one to read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from reelmill.tasks.decode.contract import UnusableError

NOT_FOOTAGE = Disposition.timed_thumbnails | Disposition.still_image
# Either is enough, once a track has shown the fewest frames.
SAMPLE_FRAMES = 250
SAMPLE_BYTES = 2 * 1024**2
FEWEST_FRAMES = 12
LOWEST_FPS = 4
SHARE_OF_BUSIEST = 1 / 4
# A frame that only says "as before" takes about this many bytes.
REPEAT_BYTES = 24
REPEAT_BYTES_A_PIXEL = 1 / 20_000


@dataclass(frozen=True)
class Choice:
    track: int  # among all the video streams, as in FFmpeg's `0:v:N`
    tracks: int  # how many hold footage
    is_only: bool  # there was nothing to choose from


@dataclass(frozen=True)
class _Track:
    stream: VideoStream
    count: int
    frames: np.ndarray  # (some of the frames, 3): time stamp, bytes, and whether it is a keyframe

    def is_footage(self, most_frames: int) -> bool:
        """Not a photo or a strip of thumbnails: it keeps up with the busiest track, or has a video's rate."""
        count = self.count
        if count >= min(most_frames, max(2, most_frames * SHARE_OF_BUSIEST)):
            return True
        if count < FEWEST_FRAMES:
            return False
        return bool(count - 1 >= LOWEST_FPS * np.ptp(self.frames[:, 0]) * float(self.stream.time_base or 1))

    def moves(self) -> bool:
        """False for one picture that is repeated at a video's rate."""
        sizes = self.frames[self.frames[:, 2] == 0, 1]
        repeat_bytes = REPEAT_BYTES + REPEAT_BYTES_A_PIXEL * pixels_of(self.stream)
        return not len(sizes) or bool(np.quantile(sizes, 0.8) > repeat_bytes)


def candidates(container: InputContainer) -> list[VideoStream]:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise UnusableError("no_video", "it has no video stream; move it out of the source")
    streams = [s for s in streams if s.codec_context is not None]
    if not streams:
        raise UnusableError("unsupported", "FFmpeg has no decoder for its codec; convert it to H.264")
    return streams


def prominence(stream: VideoStream) -> tuple[bool, int]:
    return bool(stream.disposition & Disposition.default), pixels_of(stream)


def pixels_of(stream: VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def choose(streams: Sequence[VideoStream], packets: Iterable[av.Packet]) -> tuple[VideoStream, int]:
    """The track to read, and how many hold footage. `packets` are read only where the header lists no frames."""
    streams = [s for s in streams if not s.disposition & NOT_FOOTAGE] or streams
    is_listed = all(0 < s.frames <= len(s.index_entries) and s.container.format.name.startswith("mov") for s in streams)
    tracks = list(map(_listed, streams)) if is_listed else _sampled(streams, packets)
    most_frames = max(track.count for track in tracks)
    footage = [track for track in tracks if track.is_footage(most_frames)]
    return max(footage, key=lambda track: (track.moves(), prominence(track.stream))).stream, len(footage)


def _listed(stream: VideoStream) -> _Track:
    index = stream.index_entries
    entries = (index[int(number)] for number in np.linspace(0, len(index) - 1, min(len(index), SAMPLE_FRAMES)))
    return _Track(stream, len(index), np.array([(e.timestamp, e.size, e.is_keyframe) for e in entries]))


def _sampled(streams: Sequence[VideoStream], packets: Iterable[av.Packet]) -> list[_Track]:
    rows = {stream.index: list[tuple[int, int, bool]]() for stream in streams}
    size = 0
    for packet in packets:
        if (its_rows := rows.get(packet.stream_index)) is None:
            continue
        its_rows.append((packet.pts or packet.dts or 0, packet.size, packet.is_keyframe))
        size += packet.size
        if len(its_rows) >= (FEWEST_FRAMES if size > SAMPLE_BYTES else SAMPLE_FRAMES):
            break
    return [_Track(s, len(rows[s.index]), np.array(rows[s.index]).reshape(-1, 3)) for s in streams]
