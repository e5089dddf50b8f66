"""FFmpeg's log, which tells some things that PyAV has no other way to ask."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av.logging
from av.container import InputContainer

Log = list[tuple[int, str, str]]

_level_lock = threading.Lock()  # the level is the process's, and a server reads videos in several threads


@contextmanager
def errors() -> Iterator[Log]:
    with _level_lock:
        level = _swap_level(av.logging.ERROR)
    try:
        with av.logging.Capture(local=False) as log:
            yield log
    finally:
        with _level_lock:
            av.logging.set_level(level)


def description(container: InputContainer) -> str:
    """What `ffmpeg -i` prints."""
    with _level_lock:
        level = _swap_level(av.logging.INFO)
        try:
            return str(container.dumps_format())
        finally:
            av.logging.set_level(level)


def _swap_level(level: int) -> int | None:
    before = av.logging.get_level()
    av.logging.set_level(level)
    av.logging.set_skip_repeated(False)
    return before
