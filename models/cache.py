"""Where this machine keeps what it can make again: converted models, sentence vectors, remote indexes."""

import os
import stat
import tempfile
from pathlib import Path

import platformdirs

from reelmill.models.encoders.contract import ModelError


def cache_folder() -> Path:
    return Path(os.environ.get("REELMILL_CACHE") or platformdirs.user_cache_dir("reelmill"))


def writable_folder(name: str) -> Path:
    """That folder of the cache. If the cache is read-only, one among this user's temporary files stands in."""
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = _temporary_cache() / name
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _temporary_cache() -> Path:
    """It has a fixed name, so that the next process does not convert again."""
    remedy = "set REELMILL_CACHE to a folder that you can write to"
    try:
        folder = Path(tempfile.gettempdir(), f"reelmill-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ModelError(f"{cache_folder()}: neither this nor a temporary folder can be written; {remedy}") from error
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise ModelError(f"{cache_folder()}: it cannot be written, and other users could change {folder}; {remedy}")
    return folder
