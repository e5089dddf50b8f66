"""The token that a server asks for: the one given, or one that is made once and kept for the user."""

import logging
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from reelmill.data_catalog.errors import InputError

WELL_FORMED = re.compile(r"[A-Za-z0-9._~-]+")


def choose_token(given: str | None, *, no_token: bool) -> str | None:
    if given is None:
        return None if no_token else _kept_token()
    if no_token:
        raise InputError("a token is given, by --token or REELMILL_TOKEN, and so is --no-token; leave one out")
    if not WELL_FORMED.fullmatch(given):
        raise InputError("the token must be letters, digits, dots and hyphens; or give none, and one is made")
    return given


def _kept_token() -> str:
    """Not in the cache, which may be deleted, nor in the catalog, which others read."""
    file = Path(platformdirs.user_state_dir("reelmill")) / "token"
    fresh = secrets.token_urlsafe(24)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{file}.lock"):
            if kept := _still_secret(file):
                return kept
            file.unlink(missing_ok=True)
            with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
                new.write(f"{fresh}\n")
    except OSError as error:
        logging.getLogger(__name__).warning(
            "%s: cannot keep the token (%s), so it changes with each start; set REELMILL_TOKEN", file, error.strerror
        )
    return fresh


def _still_secret(file: Path) -> str | None:
    """None if the file is absent or damaged, or if others could read it."""
    with suppress(FileNotFoundError):
        status = file.stat()
        token = file.read_text(errors="replace").strip()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077 and WELL_FORMED.fullmatch(token):
            return token
    return None
