"""Remembering that files matched their checksums, so that a load need not read them all again.

A receipt is an empty file. Its name covers each file's size and times, the change time among them, which no
program can set back. So any write to a file voids its receipts.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reelmill.models.cache import cache_folder, writable_folder
from reelmill.models.encoders.contract import ModelError

FOLDER = "receipts"


def receipt_for(files: Iterable[Path]) -> str:
    """Take it before the files are read, so that it does not cover a write made meanwhile."""
    statuses = [(file.name, file.stat()) for file in files]
    facts = [(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def exists(receipt: str) -> bool:
    with suppress(OSError, ModelError):
        return os.path.exists(cache_folder() / FOLDER / receipt) or (writable_folder(FOLDER) / receipt).exists()
    return False


def keep(receipt: str) -> None:
    with suppress(OSError, ModelError):  # without it, the next load only takes longer
        (writable_folder(FOLDER) / receipt).touch()


def checksum(path: Path) -> str:
    """SHA-256. The file is flushed too: a power cut could else undo what was read, and leave its times as they are."""
    with path.open("rb") as file:
        with suppress(OSError):  # some read-only file systems refuse
            os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()
