"""Where this machine keeps what it can make again: converted graphs, sentence vectors, remote indexes."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("REELMILL_CACHE") or platformdirs.user_cache_dir("reelmill"))
