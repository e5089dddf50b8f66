"""Which files a table has, each with a stamp that changes whenever the file does."""

import hashlib
import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from reelmill.data_catalog import journal
from reelmill.data_catalog.location import Folder, at_once, is_url, modified_at

FEW_SHARDS = 64  # so many are simply listed and read

Stamps = dict[str, str]  # by shard, in order


@dataclass(frozen=True)
class Seen:
    """A table's folder at one moment."""

    url: str = ""
    stamps: Stamps = field(default_factory=dict)
    entry: str | None = None  # the journal's last, just before
    folder_time: int | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self)).encode()


class TableStamps:
    """It starts from the summary's stamps, or from a listing, and then follows the journal.

    What is changed by hand is not in the journal. On a disk, the folder's own time tells of most such changes. The rest
    are found after `forget`.
    """

    def __init__(self, folder: Folder, table: str) -> None:
        self._folder = folder
        self._table = table
        self._seen: Seen | None = None
        self._turn = threading.Lock()

    def forget(self) -> None:
        self._seen = Seen()

    def now(self) -> Seen:
        """Its `stamps` are the same object for as long as nothing changes."""
        with self._turn:
            before = self._seen or saved_stamps(self._folder, self._table)
            if before.url and len(before.stamps) <= FEW_SHARDS:
                entry, time, stamps = None, None, None
            else:
                entries = journal.read(self._folder)
                entry, time = journal.last_entry(entries), self._folder_time()
                stamps = self._followed(before, entries, time)
            if stamps is None:
                listed = listed_stamps(self._folder, self._table)
                stamps = before.stamps if listed == before.stamps else listed
            self._seen = Seen(self._folder.url, stamps, entry, time)
            return self._seen

    def _followed(self, before: Seen, entries: journal.Journal, folder_time: int | None) -> Stamps | None:
        """None if the journal does not tell."""
        if (shards := journal.shards_from(entries, before.entry)) is None:
            return None
        found = zip(shards, at_once(lambda shard: stamp_of(self._folder, self._table, shard), shards), strict=True)
        if not (changed := {shard: stamp for shard, stamp in found if before.stamps.get(shard) != stamp}):
            return before.stamps if folder_time == before.folder_time else None
        stamps: dict[str, Any] = before.stamps | dict(sorted(changed.items()))
        last = next(reversed(before.stamps), "")
        if any(not stamp or (shard < last and shard not in before.stamps) for shard, stamp in changed.items()):
            return {shard: stamp for shard, stamp in sorted(stamps.items()) if stamp}
        return stamps

    def _folder_time(self) -> int | None:
        path = f"{self._folder.url}/{self._table}"
        return os.stat(path).st_ctime_ns if not is_url(path) and os.path.exists(path) else None


def stamps_file(table: str) -> str:
    return f"{journal.SUMMARY}/{table}/stamps.json"


def saved_stamps(folder: Folder, table: str) -> Seen:
    """Nothing, if they were copied here with the catalog."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        if (seen := Seen(**json.loads(folder.read(stamps_file(table))))).url == folder.url:
            return seen
    return Seen()


def listed_stamps(folder: Folder, table: str) -> Stamps:
    listing = sorted(folder.listing(table).items())
    return {name.removesuffix(".parquet"): _stamp(info) for name, info in listing if _is_shard(name)}


def stamp_of(folder: Folder, table: str, shard: str) -> str | None:
    try:
        return _stamp(folder.fs.info(folder.path(f"{table}/{shard}.parquet")))
    except FileNotFoundError:
        return None


def _is_shard(name: str) -> bool:
    return name.endswith(".parquet") and not name.startswith((".", "_"))


def _stamp(info: dict[str, Any]) -> str:
    facts = info["size"], modified_at(info), info.get("ETag"), info.get("ino")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
