"""Where this machine keeps what it can make again: converted models, sentence vectors, remote indexes."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

GRAPH_VERSION = 3  # raise it when a conversion changes, so that its results are made again


def cache_folder() -> Path:
    return Path(os.environ.get("REELMILL_CACHE") or platformdirs.user_cache_dir("reelmill"))


def made_once(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled. It is there whole or not at all."""
    if not (folder := cache_folder() / f"graphs-{GRAPH_VERSION}" / name).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                shutil.rmtree(unfinished := Path(f"{folder}.part"), ignore_errors=True)
                unfinished.mkdir()
                fill(unfinished)
                unfinished.replace(folder)
    return folder
