"""The catalog's log of which videos have changed, in any table.

A `Writer` leaves a note under `_changes/open` before it replaces a video's rows. As a run ends, the open notes are
sealed into one numbered file, and the run's record keeps that number. What changed after the run is in the files with
higher numbers and in the open notes. A crash can leave a note of a change that never came, but no change without one.
"""

import gzip
import json
import uuid
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock

CHANGES = "_changes"
OPEN = f"{CHANGES}/open"
SUFFIX = ".json.gz"

# These say how the catalog came by its rows, and nothing of a video. So they are neither compared nor exported.
BOOKKEEPING_TABLES = ("finished", "removed", "sidecar_files", "_given_metadata")
BOOKKEEPING = {"given_sentences": ("given_at", "paths")}

Change = tuple[str, str]  # the shard, and the video's id


def describes_videos(table: str, schema: pa.Schema) -> bool:
    return "video_id" in schema.names and table not in BOOKKEEPING_TABLES


def without_bookkeeping(table: str, rows: pa.Table) -> pa.Table:
    return rows.drop_columns([name for name in BOOKKEEPING.get(table, ()) if name in rows.column_names])


def note(folder: Folder, changes: Iterable[Change]) -> None:
    folder.write_whole(f"{OPEN}/{uuid.uuid4().hex}{SUFFIX}", _encoded(changes))


def last_seal(folder: Folder) -> int:
    return max(_seals(folder), default=0)


def seal(folder: Folder, lock: Lock) -> int:
    """Returns the number of the last seal. Every change that is not in a later one has been made in full."""
    if not folder.listing(OPEN):
        return last_seal(folder)
    with lock.held():
        names = list(folder.listing(OPEN))
        number = last_seal(folder) + 1
        with lock.replacing(_sealed(number)) as file:
            file.write(_encoded(_open_notes(folder, names)))
        for name in names:
            folder.delete(f"{OPEN}/{name}")
    return number


def changed_after(folder: Folder, number: int) -> set[Change]:
    """The open notes are read first, so that one that is sealed meanwhile is still found."""
    changes = _open_notes(folder, folder.listing(OPEN))
    seals = {0, *_seals(folder)}
    if lost := set(range(number, max(number, *seals) + 1)) - seals:
        raise InputError(f"{folder.url}/{_sealed(min(lost))}: the file has gone; export once without --after")
    return changes.union(*(_read(folder, _sealed(later)) for later in seals if later > number))


def _sealed(number: int) -> str:
    return f"{CHANGES}/{number:06d}{SUFFIX}"


def _seals(folder: Folder) -> list[int]:
    return [int(stem) for name in folder.listing(CHANGES) if (stem := name.removesuffix(SUFFIX)).isdecimal()]


def _open_notes(folder: Folder, names: Iterable[str]) -> set[Change]:
    changes: set[Change] = set()
    for name in names:
        if name.endswith(SUFFIX) and not name.startswith("."):
            with suppress(FileNotFoundError):
                changes |= _read(folder, f"{OPEN}/{name}")
    return changes


def _read(folder: Folder, name: str) -> set[Change]:
    return {(shard, video_id) for shard, video_id in json.loads(gzip.decompress(folder.read(name)))}


def _encoded(changes: Iterable[Change]) -> bytes:
    return gzip.compress(json.dumps(sorted(changes)).encode(), 1)
