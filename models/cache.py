"""Where this machine keeps what it can make again: converted models, sentence vectors, remote indexes."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

GRAPH_VERSION = 3  # raise it when a conversion changes, so that its results are made again
CONTENTS = ".contents"


def cache_folder() -> Path:
    return Path(os.environ.get("REELMILL_CACHE") or platformdirs.user_cache_dir("reelmill"))


def made_once(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled."""
    if not _is_whole(folder := cache_folder() / f"graphs-{GRAPH_VERSION}" / name):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / CONTENTS).write_text(repr(_contents(folder)))
    return folder


def _is_whole(folder: Path) -> bool:
    """A crash may have cut it short, or a cleaner of old files taken some."""
    try:
        return (folder / CONTENTS).read_text() == repr(_contents(folder))
    except FileNotFoundError:
        return False


def _contents(folder: Path) -> list[tuple[str, int]]:
    return sorted((file.name, file.stat().st_size) for file in folder.glob("[!.]*"))
