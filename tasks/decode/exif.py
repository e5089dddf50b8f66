"""An image's EXIF, by reading little of the file. Pillow reads the whole of a PNG, WebP, AVIF or HEIC to find it."""

import io
import struct
from collections.abc import Iterator
from typing import IO

from PIL import Image

MOST_BYTES = 1024**2
PNG_TAIL_BYTES = 64 * 1024


def read_exif(file: IO[bytes]) -> Image.Exif:
    """Empty if there is none. It may read more of `file` when it is used."""
    file.seek(0)
    start = file.read(12)
    exif = Image.Exif()
    if start[8:] == b"WEBP":
        exif.load(_of_webp(file))
    elif start[4:8] == b"ftyp":
        exif.load(_of_heif(file))
    else:
        image = Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF", "GIF"))
        if image.format != "PNG":
            return image.getexif()
        exif.load(image.info.get("exif") or _after_png_pixels(file))
    return exif


def _after_png_pixels(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, io.SEEK_END) - PNG_TAIL_BYTES))
    _, found, rest = file.read().rpartition(b"eXIf")
    return rest if found else b""


def _of_webp(file: IO[bytes]) -> bytes:
    while len(head := file.read(8)) == 8:
        kind, size = struct.unpack("<4sI", head)
        if kind == b"EXIF":
            return file.read(min(size, MOST_BYTES))
        file.seek(size + size % 2, io.SEEK_CUR)
    return b""


def _of_heif(file: IO[bytes]) -> bytes:
    """ISO/IEC 14496-12: `iinf` names the item, and `iloc` says where it lies."""
    file.seek(0)
    size = next((size for kind, size in _boxes(file) if kind == b"meta"), 0)
    meta = io.BytesIO(file.read(min(size, MOST_BYTES))[4:])
    boxes = {kind: meta.read(size) for kind, size in _boxes(meta)}
    before, found, _ = boxes.get(b"iinf", b"").partition(b"\0\0Exif")
    if not found:
        return b""
    for item, is_inline, offset, length in _locations(boxes.get(b"iloc", b"")):
        if item == int.from_bytes(before[-2:]):
            holder = io.BytesIO(boxes.get(b"idat", b"")) if is_inline else file
            holder.seek(offset)
            data = holder.read(min(length, MOST_BYTES))
            return data[4 + int.from_bytes(data[:4]) :]
    return b""


def _boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each box's type and the size of its content, with `file` at that content."""
    while len(head := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", head)
        size = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8
        if size < 0:
            return
        end = file.tell() + size
        yield kind, size
        file.seek(end)


def _locations(iloc: bytes) -> Iterator[tuple[int, bool, int, int]]:
    """For each extent: its item, whether it lies in `idat`, its offset and its length."""
    box = io.BytesIO(iloc)

    def number(size: int) -> int:
        if len(data := box.read(size)) < size:
            raise ValueError("the iloc box ends early")
        return int.from_bytes(data)

    version = number(4) >> 24
    offset_size, length_size = divmod(number(1), 16)
    base_size, index_size = divmod(number(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(number(id_size)):
        item = number(id_size)
        is_inline = bool(version and number(2) % 16)
        number(2)  # the data reference
        base = number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            yield item, is_inline, base + number(offset_size), number(length_size)
