"""Reading a file that a user names."""

import io
import json
from collections.abc import Iterator

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import filesystem, normalise

MAX_BYTES = 1024**3


def read_bytes(path: str, limit: int = MAX_BYTES) -> bytes:
    fs, inner = filesystem(normalise(path))
    try:
        if (fs.size(inner) or 0) > limit:
            raise InputError(f"{path}: it is over the limit of {limit // 1024**2} MiB for such a file; split it")
        with fs.open(inner) as file:
            return bytes(file.read(limit))
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror or 'not found'}); check the path") from error


def read_text(path: str, limit: int = MAX_BYTES) -> str:
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from error


def numbered_lines(path: str) -> Iterator[tuple[int, str]]:
    """As an editor counts them: a form feed or U+2028 inside a caption ends no line."""
    return enumerate(io.StringIO(read_text(path), newline=None), 1)
