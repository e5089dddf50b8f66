"""Importing this makes the checkout importable as `reelmill`, here and in child processes, if it is not installed."""

import atexit
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

if not importlib.util.find_spec("reelmill"):
    site = tempfile.TemporaryDirectory()
    atexit.register(site.cleanup)
    (package := Path(site.name, "reelmill")).mkdir()
    for source in [*(ROOT / "app").iterdir(), *(ROOT / name for name in ("data_catalog", "models", "tasks"))]:
        (package / source.name).symlink_to(source)
    sys.path.append(site.name)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), site.name]))
