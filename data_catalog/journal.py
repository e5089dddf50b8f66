"""Which shards were written last, so that a reader need not list a table's folder to keep up with it.

A writer adds a shard before it touches any of its files. So only the last entry's shard can be changing, and a reader
looks at that one again each time. A crash can leave an entry whose change never came, but no change without one.
"""

import json
import uuid
from contextlib import suppress

from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.lock import Lock

SUMMARY = "_summary"
JOURNAL = f"{SUMMARY}/journal.json"
MOST_ENTRIES = 256  # for more, a listing is quicker

Journal = dict[str, str]  # each entry's random id, with its shard, oldest first


def read(folder: Folder) -> Journal:
    """Empty if it is absent or damaged, which makes every reader list."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return dict(json.loads(folder.read(JOURNAL)))
    return {}


def add(folder: Folder, lock: Lock, shard: str) -> bool:
    """With the lock held. False if it is the last entry already."""
    entries = list(read(folder).items())
    if entries and entries[-1][1] == shard:
        return False
    with lock.replacing(JOURNAL) as file:
        file.write(json.dumps([*entries, (uuid.uuid4().hex[:12], shard)][-MOST_ENTRIES:]).encode())
    return True


def last_entry(journal: Journal) -> str | None:
    return next(reversed(journal), None)


def shards_from(journal: Journal, entry: str | None) -> set[str] | None:
    """Those that may have changed since `entry` was the last. None if the journal does not reach back to it."""
    return set(list(journal.values())[list(journal).index(entry) :]) if entry in journal else None
