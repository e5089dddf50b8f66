"""The files of `_index`, each for one table's rows in eight shards: naming, writing and opening them.

They are only a cache. A file is named after the state of the Parquet that it came from, and a reader that finds none
for the present state makes its own.
"""

import functools
import hashlib
import os
import shutil
import socket
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from reelmill.data_catalog.location import download
from reelmill.data_catalog.mounts import is_on_own_disk
from reelmill.data_catalog.spread import AT_ONCE, Spread, in_turn
from reelmill.data_catalog.stamps import Stamps
from reelmill.data_catalog.store import Store, again_if_replaced, open_store
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import INDEX, Writer, index_segment_of
from reelmill.models.cache import cache_folder

ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)

Arrays = dict[str, pa.Array]


@dataclass(frozen=True)
class IndexKind:
    folder: str  # in `_index`
    table: str
    version: object  # of all else that decides what a file holds
    build: Callable[[Store, Sequence[str]], Arrays]  # from these shards
    is_worth_a_file: Callable[[Arrays], bool]  # in a reader's cache


class Wanted(NamedTuple):
    kind: IndexKind
    name: str
    shards: list[str]


@dataclass(frozen=True)
class Opened:
    """A segment's arrays, with the file that they are mapped from, if another program can reach it."""

    arrays: Arrays
    file: "MappedFile | None" = None


@dataclass(frozen=True)
class MappedFile:
    path: str
    status: os.stat_result

    def was_overwritten(self) -> bool:
        """In place, as `cp` restores a backup. A mapping outlasts its file's deletion or replacement, but not that."""
        try:
            now = os.stat(self.path)
        except OSError:
            return False
        has_changed = (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns)
        return has_changed and os.path.samestat(now, self.status)


def segments(store: Store, kind: IndexKind) -> dict[str, list[str]]:
    """Each segment's file, as the present state names it, with its shards."""
    stamps = store.shards(kind.table)
    groups = defaultdict(list)
    for shard in stamps:
        groups[index_segment_of(shard)].append(shard)
    return {_file_name(kind, shards, stamps): shards for shards in groups.values()}


def _file_name(kind: IndexKind, shards: Sequence[str], stamps: Stamps) -> str:
    stamp = hashlib.sha256(repr([kind.version, *map(stamps.get, shards)]).encode()).hexdigest()[:12]
    return f"{INDEX}/{kind.folder}/{index_segment_of(shards[0])}/{stamp}.arrow"


class SegmentReader:
    """It maps from a catalog on this machine's own disk, or else from its cache, where it first copies or builds."""

    def __init__(self, store: Store, kind: IndexKind) -> None:
        self._store = store
        self._kind = kind
        # In a home folder on NFS, each machine keeps its own copies, so that none deletes what another has mapped.
        self._cache = _cached(store) / ("" if is_on_own_disk(cache_folder()) else socket.gethostname())
        self._has_copies = self._cache.exists()
        self._roots = [store.url, str(self._cache)] if is_on_own_disk(store.url) else [str(self._cache)]

    def read(self, name: str, shards: Sequence[str]) -> Opened:
        kept = None
        try:
            for root in self._roots:
                with suppress(OSError, pa.ArrowInvalid):
                    file = MappedFile(kept := f"{root}/{name}", os.stat(kept))
                    return Opened(_mapped(kept), file)
            kept = str(self._cache / name)
            return _fetched_or_built(self._store, self._kind, name, shards, Path(kept))
        finally:
            with suppress(OSError):  # the cache may be read-only
                for copy in (self._cache / name).parent.glob("*.arrow") if self._has_copies else ():
                    if str(copy) != kept:
                        copy.unlink(missing_ok=True)


def _fetched_or_built(store: Store, kind: IndexKind, name: str, shards: Sequence[str], cached: Path) -> Opened:
    staged = _new_file(cached.parent)
    try:
        try:
            again_if_replaced(lambda: download(f"{store.url}/{name}", str(staged)))
            arrays = _mapped(staged)
        except (FileNotFoundError, pa.ArrowInvalid):
            if not kind.is_worth_a_file(arrays := kind.build(store, shards)):
                return Opened(arrays)
            with staged.open("wb") as file:
                _write(arrays, file)
            arrays = _mapped(staged)
        if staged.parent != cached.parent:
            return Opened(arrays)
        status = staged.stat()
        return Opened(arrays, MappedFile(str(staged.replace(cached)), status))
    finally:
        staged.unlink(missing_ok=True)


def _new_file(folder: Path) -> Path:
    """In `folder` if that can be written. Else a temporary one, which lasts as long as it is mapped."""
    name = f"reelmill-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / name).touch()
    except OSError:
        (path := Path(tempfile.gettempdir(), name)).touch(0o600, exist_ok=False)
    return path


def forget_cached(store: Store) -> None:
    shutil.rmtree(_cached(store), ignore_errors=True)


def _cached(store: Store) -> Path:
    return cache_folder() / "catalogs" / hashlib.sha256(store.url.encode(errors="replace")).hexdigest()[:16]


def lacking(store: Store, kinds: Iterable[IndexKind]) -> list[Wanted]:
    wanted = []
    for kind in kinds:
        stored = store.files_under(f"{INDEX}/{kind.folder}")
        wanted += [Wanted(kind, name, shards) for name, shards in segments(store, kind).items() if name not in stored]
    return wanted


def write_segments(writer: Writer, kinds: Iterable[IndexKind], spread: Spread = in_turn) -> None:
    write_wanted(writer, lacking(writer.store, kinds), spread)


def write_wanted(writer: Writer, wanted: Sequence[Wanted], spread: Spread) -> None:
    build = functools.partial(_staged, writer.store.url, writer.scratch)
    tally = start_tally("segments", {each.name: 1 for each in wanted})
    for some in batched(wanted, AT_ONCE):
        for each, staged in zip(some, spread(build, some), strict=True):
            _publish(writer, each, staged)
            tally.advance(each.name)


def _staged(catalog: str, scratch: str, wanted: Wanted) -> str:
    store = open_store(catalog)
    arrays = wanted.kind.build(store, wanted.shards)
    with store.side_files.creating(name := f"{scratch}/{uuid.uuid4().hex}") as file:
        _write(arrays, file)
    return name


def _publish(writer: Writer, wanted: Wanted, staged: str) -> None:
    kind, name, shards = wanted
    with writer.transaction():
        stamps = writer.store.shards(kind.table)
        if name == _file_name(kind, shards, stamps):  # else a video was removed meanwhile, and must not live on here
            writer.drop_index(kind.folder, shards[0])
            writer.move_in(staged, name)
        else:
            writer.delete(staged)


def _write(arrays: Arrays, file: IO[bytes]) -> None:
    table = pa.table({name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()})
    with pa.ipc.new_file(file, table.schema) as out:
        out.write_table(table)


def _mapped(path: str | Path) -> Arrays:
    def columns() -> dict[str, pa.Array]:
        with pa.memory_map(str(path)) as file:
            reader = pa.ipc.open_file(file, options=ONE_THREAD)
            batch = reader.get_batch(0) if reader.num_record_batches else pa.record_batch({})
        return {name: column.values for name, column in zip(batch.schema.names, batch.columns, strict=True)}

    arrays = columns()
    if "codes" in arrays:  # they are read once, so they have a mapping of their own, which goes when they are dropped
        arrays["codes"] = columns()["codes"]
    return arrays
