"""Whether a file was cut short, as far as its first and last bytes can tell."""

import io
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from av.container import InputContainer

from reelmill.tasks.decode import asf

HEAD_BYTES = 4096
TAIL_BYTES = 2**16 + 1024  # holds an Ogg page or a PES packet of any size
TS_PACKET_SIZES = (188, 192, 204)
MATROSKA_SEGMENT = bytes.fromhex("18538067")
MXF_HEADER_PARTITION = bytes.fromhex("060e2b34020501010d0102010102")


@dataclass(frozen=True)
class _Ends:
    container: InputContainer
    file: IO[bytes]
    size: int

    def read(self, offset: int, count: int) -> bytes:
        self.file.seek(max(0, offset))
        return self.file.read(count)

    def head(self) -> bytes:
        return self.read(0, HEAD_BYTES)

    def tail(self) -> bytes:
        return self.read(self.size - TAIL_BYTES, TAIL_BYTES)


def is_cut_short(container: InputContainer, file: IO[bytes]) -> bool:
    """`file` is the container's own, and is left where it stood."""
    check = CHECKS.get(container.format.name.split(",")[0])
    position = file.tell()
    try:
        return bool(check and check(_Ends(container, file, file.seek(0, io.SEEK_END))))
    finally:
        file.seek(position)


def _asf(ends: _Ends) -> bool:
    properties = asf.read_properties(ends.file)
    return bool(properties and ends.size < properties.data_end)


def _avi(ends: _Ends) -> bool:
    """A long file is a row of RIFF chunks. One that was written to a pipe has no sizes."""
    offset = 0
    while (head := ends.read(offset, 8)).startswith(b"RIFF") and head[4:] != b"\xff" * 4:
        offset += 8 + int.from_bytes(head[4:], "little")
        if offset > ends.size + 8:  # some writers count the chunk's own header
            return True
    return False


def _dv(ends: _Ends) -> bool:
    return ends.size % 120_000 != 0 and ends.size % 144_000 != 0  # a frame's bytes at 60 Hz and at 50 Hz


def _flv(ends: _Ends) -> bool:
    declared = ends.head().partition(b"\x00\x08filesize\x00")[2][:8]
    return len(declared) == 8 and ends.size < struct.unpack(">d", declared)[0] * 0.99  # tools that add tags miscount


def _gif(ends: _Ends) -> bool:
    tail = ends.tail().rstrip(b"\0\r\n ")
    return not tail.endswith(b"\0;")


def _matroska(ends: _Ends) -> bool:
    _, found, rest = (head := ends.head()).partition(MATROSKA_SEGMENT)
    if not found or not rest or not rest[0]:
        return False
    width = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * width) - 1  # as a live recording has it
    length = int.from_bytes(rest[:width]) & unknown
    return length != unknown and len(head) - len(rest) + width + length > ends.size


def _mov(ends: _Ends) -> bool:
    indexes = (stream.index_entries for stream in ends.container.streams if stream.type in ("video", "audio"))
    return any(index[len(index) - 1].pos + index[len(index) - 1].size > ends.size for index in indexes if len(index))


def _mxf(ends: _Ends) -> bool:
    pack = ends.head().partition(MXF_HEADER_PARTITION)[2][2:]
    length_width = 1 + (pack[0] - 128 if pack and pack[0] > 128 else 0)
    footer_offset = int.from_bytes(pack[length_width + 24 : length_width + 32])
    return footer_offset >= ends.size


def _ogg(ends: _Ends) -> bool:
    _, found, page = ends.tail().rpartition(b"OggS\0")
    if not found or len(page) < 22:
        return bool(found)
    is_last = page[0] & 4
    segments = page[21]
    return not is_last or len(page) < 22 + segments + sum(page[22 : 22 + segments])


def _program_stream(ends: _Ends) -> bool:
    """Its last packet says that it is longer than what is left."""
    tail = ends.tail()
    offset = tail.rfind(b"\0\0\1\xba")
    packet = re.compile(rb"\x00\x00\x01[\xbb-\xff](..)", re.DOTALL)
    found = packet.search(tail, offset, offset + 32) if offset >= 0 else None
    while found:
        offset = found.end() + int.from_bytes(found[1])
        found = packet.match(tail, offset)
    return offset > len(tail)


def _real_media(ends: _Ends) -> bool:
    offset = 0
    while len(head := ends.read(offset, 8)) == 8 and (length := int.from_bytes(head[4:])) >= 8:
        offset += length
        if head.startswith(b"DATA"):
            return offset > ends.size + 18  # FFmpeg counts the chunk's own header twice
    return False


def _transport_stream(ends: _Ends) -> bool:
    return all(ends.size % size for size in TS_PACKET_SIZES)


def _y4m(ends: _Ends) -> bool:
    pixels = ends.container.streams.video[0].codec_context.format
    planes = pixels.components if pixels else ()
    frame_size = len(b"FRAME\n") + sum(plane.width * plane.height * -(-plane.bits // 8) for plane in planes)
    _, _, frames = (head := ends.head()).partition(b"\n")
    return frames.startswith(b"FRAME\n") and (ends.size - len(head) + len(frames)) % frame_size != 0


CHECKS: dict[str, Callable[[_Ends], bool]] = {
    "asf": _asf,
    "avi": _avi,
    "dv": _dv,
    "flv": _flv,
    "gif": _gif,
    "matroska": _matroska,
    "mov": _mov,
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
    "mxf": _mxf,
    "ogg": _ogg,
    "rm": _real_media,
    "yuv4mpegpipe": _y4m,
}
