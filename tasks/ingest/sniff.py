"""Telling source code from video, where the two share a suffix."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, compress

from reelmill.data_catalog.location import is_url
from reelmill.tasks.ingest.discover import first_bytes
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.ingest.stalls import Tick, with_stall_timeout

SHARED_SUFFIXES = (".ts", ".mts", ".mod", ".nut")  # TypeScript, Qt's translations, go.mod, Squirrel
MAX_TEXT_BYTES = 64 * 1024**2  # a larger file is taken for video, unread
SNIFFED_BYTES = 1024
REQUESTS_AT_ONCE = 32
MIN_ASCII_SHARE = 0.05  # erased flash memory, or a stream that is read as UTF-16, has next to none
CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def text_files(files: Sequence[SourceFile]) -> set[str]:
    """The paths of those that hold text under a suffix that text shares. One that cannot be read is not among them."""
    doubtful = [file for file in files if file.path.lower().endswith(SHARED_SUFFIXES) and file.size <= MAX_TEXT_BYTES]
    remote = [file for file in doubtful if is_url(file.path)]
    local = [file for file in doubtful if not is_url(file.path)]
    found: set[str] = set()
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for some in batched(remote, 4 * REQUESTS_AT_ONCE):  # Python's exit waits for all that is queued
            found.update(file.path for file in compress(some, pool.map(_holds_text, some)))

    def read_local(tick: Tick) -> None:
        for file in local:
            if _holds_text(file):
                found.add(file.path)
            tick()

    if local:
        with_stall_timeout(local[0].source, read_local)
    return found


def _holds_text(file: SourceFile) -> bool:
    if not file.size:
        return file.path.endswith(SHARED_SUFFIXES)  # cameras write capitals, so an empty 00001.MTS is a failed copy
    if not (start := first_bytes(file, SNIFFED_BYTES)):
        return False
    text = start.decode(json.detect_encoding(start), errors="replace")
    return not CONTROL.search(text) and len(text.encode("ascii", errors="ignore")) >= MIN_ASCII_SHARE * len(text)
