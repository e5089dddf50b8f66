"""Bringing a source file within a decoder's reach, and naming its content."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from reelmill.data_catalog.location import download, is_url
from reelmill.tasks.ingest.stalls import Tick, with_stall_timeout

ID_LENGTH = 32
BLOCK_BYTES = 1024**2


@contextmanager
def local_copy(path: str) -> Iterator[str]:
    if not is_url(path):
        yield path
        return
    folder = tempfile.mkdtemp(prefix="reelmill-")
    try:
        copy = f"{folder}/video{PurePath(path).suffix}"
        download(path, copy)
        yield copy
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def content_id(local_path: str) -> str:
    """The start of what `sha256sum` prints."""

    def read(tick: Tick) -> str:
        digest = hashlib.sha256()
        with open(local_path, "rb") as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
                tick()
        return digest.hexdigest()[:ID_LENGTH]

    return with_stall_timeout(local_path, read)
