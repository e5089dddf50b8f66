"""Opening a video file safely, and reading its packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

import av
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from reelmill.tasks.decode.contract import MAX_PIXELS, UnusableError

# FFmpeg will show these as video: text files, playlists that name other files, and still images.
NOT_VIDEO_FORMATS = {"tty", "concat", "hls", "dash", "image2", "bin", "xbin", "adf", "idf"}
REMOTE_BLOCK_BYTES = 4 * 1024**2
TOO_LARGE = f"its frames pass the limit of {MAX_PIXELS:,} pixels; scale it down"


def open_file(path: str) -> IO[bytes]:
    if "://" not in path:
        return open(path, "rb")
    from reelmill.data_catalog.location import filesystem

    fs, inner = filesystem(path)
    return cast(IO[bytes], fs.open(inner, block_size=REMOTE_BLOCK_BYTES))


@contextmanager
def open_video(path: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_file(path) as file:
        try:
            # With no protocol allowed, a playlist in disguise cannot make FFmpeg open a file or a URL.
            container = av.open(
                file,
                "r",
                metadata_errors="replace",
                container_options={"protocol_whitelist": "none"},
                options={"max_pixels": str(MAX_PIXELS)},
            )
        except (av.FFmpegError, OSError) as error:
            file.seek(0)
            raise UnusableError("unreadable", _why_unreadable(file.read(12))) from error
        with container:
            yield container, _main_stream(container)


def packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    """Up to the end, or to damage that the demuxer cannot get past."""
    try:
        yield from (packet for packet in container.demux(*streams) if packet.size)
    except av.FFmpegError:
        return


def _main_stream(container: InputContainer) -> VideoStream:
    if container.format.name in NOT_VIDEO_FORMATS or container.format.name.endswith("_pipe"):
        raise UnusableError("unreadable", "it holds text or a still image, not video; move it out of the source")
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise UnusableError("no_video", "it has no video stream; move it out of the source")
    streams = [s for s in streams if s.codec_context is not None]
    if not streams:
        raise UnusableError("unsupported", "FFmpeg has no decoder for its codec; convert it to H.264")
    stream = max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))
    if stream.width * stream.height > MAX_PIXELS:
        raise UnusableError("too_large", TOO_LARGE)
    # Threads would hide truncation, and the other cores are busy with other videos.
    stream.codec_context.thread_count = 1
    return stream


def _why_unreadable(start: bytes) -> str:
    if start[4:8] == b"ftyp":
        return "the file ends before its index (no moov box), or that is damaged; copy it again"
    return "it is damaged, or in no video format that FFmpeg knows; copy it again"
