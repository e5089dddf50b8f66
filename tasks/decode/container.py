"""Opening a video file safely, and reading its packets."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Stream
from av.video.stream import VideoStream

from reelmill.tasks.decode.contract import MAX_PIXELS, UnusableError
from reelmill.tasks.decode.tracks import Choice, candidates, choose, pixels_of

# FFmpeg will show these as video: text files, playlists that name other files, and still images.
NOT_VIDEO_FORMATS = {"tty", "concat", "hls", "dash", "image2", "bin", "xbin", "adf", "idf"}
# These have no list of their tracks, so the picture may start after FFmpeg has stopped looking for one.
OPEN_ENDED_FORMATS = {"mpegts", "mpeg", "flv"}
LONG_PROBE = {"probesize": str(128 * 1024**2), "analyzeduration": str(3600 * 10**6), "scan_all_pmts": "1"}
FOLLOW_TRACKS = {"merge_pmt_versions": "1"}  # in a transport stream, a track may move to another PID
REMOTE_BLOCK_BYTES = 4 * 1024**2
TOO_LARGE = f"its frames pass the limit of {MAX_PIXELS:,} pixels; scale it down"

# Options for transport streams are given before the format is known.
warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=__name__)


def open_file(path: str, block_bytes: int = REMOTE_BLOCK_BYTES) -> IO[bytes]:
    if "://" not in path:
        return open(path, "rb")
    from reelmill.data_catalog.location import filesystem

    fs, inner = filesystem(path)
    return cast(IO[bytes], fs.open(inner, block_size=block_bytes))


@contextmanager
def open_video(path: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    with open_file(path) as file, open_tracks(file) as (container, stream, _):
        yield container, stream


@contextmanager
def open_tracks(file: IO[bytes]) -> Iterator[tuple[InputContainer, VideoStream, Choice]]:
    """The container at its start, and the track to read."""
    with ExitStack() as stack:
        options: dict[str, str] = {}

        def open_anew() -> InputContainer:
            stack.close()
            return stack.enter_context(open_container(file, options))

        container = open_anew()
        if container.format.name in OPEN_ENDED_FORMATS and not _shows_a_picture(container):
            options = LONG_PROBE
            container = open_anew()
        streams = candidates(container)
        stream, tracks = choose(streams, packets(container)) if len(streams) > 1 else (streams[0], 1)
        choice = Choice([s.index for s in container.streams.video].index(stream.index), tracks, len(streams) == 1)
        if not choice.is_only:  # choosing may have used up packets
            container = open_anew()
            stream = container.streams.video[choice.track]
        if pixels_of(stream) > MAX_PIXELS:
            raise UnusableError("too_large", TOO_LARGE)
        # Threads would hide truncation, and the other cores are busy with other videos.
        stream.codec_context.thread_count = 1
        yield container, stream, choice


def packets(container: InputContainer, *streams: Stream) -> Iterator[av.Packet]:
    """Up to the end, or to damage that the demuxer cannot get past."""
    filled = (packet for packet in container.demux(*streams) if packet.size)
    try:
        yield from _in_file_order(filled) if container.format.name == "mpegts" else filled
    except (av.FFmpegError, IndexError):  # after the last packet, PyAV trips over tracks that appeared mid-file
        return


def only_packets_of(container: InputContainer, streams: Sequence[Stream]) -> Iterator[av.Packet]:
    """Where the format has an index, the other streams' bytes are not even read."""
    for stream in container.streams:
        if all(stream.index != wanted.index for wanted in streams):
            stream.discard = Discard.all
    return packets(container, *streams) if streams else iter(())


def start_s(stream: Stream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def open_container(file: IO[bytes], options: dict[str, str]) -> InputContainer:
    file.seek(0)
    try:
        # With no protocol allowed, a playlist in disguise cannot make FFmpeg open a file or a URL.
        container = av.open(
            file,
            "r",
            container_options={"protocol_whitelist": "none", **FOLLOW_TRACKS, **options},
            options={"max_pixels": str(MAX_PIXELS)},
        )
    except (av.FFmpegError, OSError) as error:
        file.seek(0)
        raise UnusableError("unreadable", _why_unreadable(file.read(12))) from error
    if container.format.name in NOT_VIDEO_FORMATS or container.format.name.endswith("_pipe"):
        container.close()
        raise UnusableError("unreadable", "it holds text or a still image, not video; move it out of the source")
    return container


def _in_file_order(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Where a track moved to another PID, FFmpeg holds the old one's last packet back until the file ends."""
    reached: dict[int, int] = {}
    for packet in packets:
        if (position := packet.pos) is not None:
            if position < reached.get(packet.stream_index, 0):
                continue
            reached[packet.stream_index] = position
        yield packet


def _shows_a_picture(container: InputContainer) -> bool:
    return any(stream.codec_context is not None and stream.codec_context.width for stream in container.streams.video)


def _why_unreadable(start: bytes) -> str:
    if start[4:8] == b"ftyp":
        return "the file ends before its index (no moov box), or that is damaged; copy it again"
    return "it is damaged, or in no video format that FFmpeg knows; copy it again"


def sound_tracks(container: InputContainer) -> list[AudioStream]:
    decodable = (track for track in container.streams.audio if track.codec_context is not None)
    return [track for track in decodable if track.codec_context.channels and track.codec_context.sample_rate]
