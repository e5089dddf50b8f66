"""Reading a catalog. Needs no lock: every file is replaced whole, and `videos` says what is committed."""

import errno
import functools
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import among, has_encoder, only
from reelmill.data_catalog.gathered import Gathered
from reelmill.data_catalog.location import Folder, at_once, normalise
from reelmill.data_catalog.recipe import Recipe, StepName
from reelmill.data_catalog.schemas import FORMAT_VERSION, SCHEMAS, SHARDED, UNSHARDED, VECTOR_TABLES, completed
from reelmill.data_catalog.side_files import SideFiles
from reelmill.data_catalog.stamps import Seen, Stamps, TableStamps, listed_stamps, stamp_of
from reelmill.data_catalog.summary import COUNTED

MANIFEST = "reelmill.json"
SETTLED_NS = 2 * 10**9  # a second change within a clock tick may leave a time as it is
FIRST_SHARD = "000000"  # also the one file of an unsharded table
# What reading a file that was replaced gives: over NFS; from S3, as s3fs's FileExpired or as the bare refusal.
REPLACED = (errno.ESTALE, errno.EBUSY, errno.EINVAL)
READ_TRIES = 4
COUNTS = f"{COUNTED} counted"


class StepRecord(BaseModel):
    """What a catalog knows of an outside step, which may be uninstalled by now."""

    package: str
    text_column: str | None
    columns: list[str] | None  # none while its files are changing from one schema to another


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    active: Recipe  # what search uses
    next: Recipe | None = None  # being computed
    previous: Recipe | None = None
    encoders: dict[str, EncoderSettings] = {}  # what made each folder of `features`
    steps: dict[StepName, StepRecord] = {}  # every one that has run here

    def but(self, **changes: object) -> "Manifest":
        return self.model_copy(update=changes)

    @property
    def newest(self) -> Recipe:
        return self.next or self.active


class Store:
    def __init__(self, url: str) -> None:
        self.url = url
        self.side_files = SideFiles(url)
        self._folder = Folder(url)
        self._stamps: dict[str, TableStamps] = {}
        self._lists_first = False  # and does not start from the summary's stamps
        self._gathered: dict[str, Gathered] = {}

    def exists(self) -> bool:
        return self.has_file(MANIFEST)

    def has_file(self, name: str) -> bool:
        return self._folder.exists(name)

    def read_file(self, name: str) -> bytes:
        return self._folder.read(name)

    def names_in(self, folder: str = "") -> list[str]:
        """Empty if there is no such folder."""
        return list(self._folder.listing(folder))

    def files_under(self, folder: str) -> set[str]:
        return self._folder.files_under(folder)

    def check_exists(self) -> None:
        """And that this release can read it."""
        self.manifest()

    def manifest(self) -> Manifest:
        try:
            stored = json.loads(self._folder.read(MANIFEST))
            if (version := stored["format_version"]) <= FORMAT_VERSION:
                return Manifest.model_validate(stored)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise InputError(
                f"{self.url}: no catalog here; point --catalog at one, or make it with `reelmill run SOURCE`"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            if isinstance(error, ValidationError) and all(e["type"] == "extra_forbidden" for e in error.errors()):
                key = ".".join(map(str, error.errors()[0]["loc"]))
                raise InputError(
                    f"{self.url}/{MANIFEST}: it sets `{key}`, which this reelmill does not know; upgrade reelmill"
                ) from error
            raise InputError(f"{self.url}/{MANIFEST}: the file is damaged; restore it from a backup") from error
        raise InputError(
            f"{self.url}: the catalog has format version {version}, and this reelmill reads up to "
            f"version {FORMAT_VERSION}; upgrade reelmill"
        )

    def shards(self, table: str) -> Stamps:
        """Each shard's name, with a stamp that changes whenever its file does. Do not change the result."""
        return listed_stamps(self._folder, table) if table in UNSHARDED else self.seen(table).stamps

    def seen(self, table: str) -> Seen:
        if table not in self._stamps:
            self._stamps[table] = TableStamps(self._folder, table)
            if self._lists_first:
                self._stamps[table].forget()
        return self._stamps[table].now()

    def tables_seen(self) -> list[str]:
        return list(self._stamps)

    def list_again(self) -> None:
        """So that what was changed by hand shows too."""
        self._lists_first = True
        for stamps in list(self._stamps.values()):
            stamps.forget()

    def stamp(self, table: str, shard: str) -> str | None:
        """Changes whenever the shard's file does. None if there is no such file."""
        return stamp_of(self._folder, table, shard)

    def check_nothing_lost(self, encoders: Iterable[str] = ()) -> None:
        """Files that no crash can leave absent: thumbnails are written after `videos`, and the rest before it."""
        lost = [
            f"{earlier}/{shard}"
            for later, earlier in (("thumbnails", "videos"), ("videos", "clips"))
            for shard in self.shards(later).keys() - self.shards(earlier)
            if self.row_count(later, shard)
        ]
        for encoder in encoders:
            videos = self.read("videos", ["encoders", "shard"])
            needed = videos["shard"].filter(has_encoder(videos, encoder)).unique().to_pylist()
            lost += [f"features/{encoder}/{s}" for s in set(needed) - self.shards(f"features/{encoder}").keys()]
        if lost:
            raise InputError(
                f"{self.url}/{min(lost)}.parquet: the file has gone; restore it from a backup, or delete any "
                "file of that name in `videos` and `thumbnails`, and the next run does those videos again"
            )

    def change_mark(self, folders: Sequence[str]) -> object:
        """Differs whenever a file in these folders was replaced. On a disk, the folders' own times tell."""
        if os.path.isabs(self.url):
            paths = [f"{self.url}/{folder}" for folder in folders]
            times = [os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in paths]
            if time.time_ns() - max(times) > SETTLED_NS:
                return times
        return at_once(self.shards, folders)

    def sharded_tables(self) -> list[str]:
        folders = [(kind, name) for kind in VECTOR_TABLES for name in self.names_in(kind)]
        vectors = [f"{kind}/{name}" for kind, name in folders if not name.startswith(".")]
        return [*SHARDED, *self.manifest().steps, *vectors]

    def open_shard(self, table: str, shard: str) -> pq.ParquetFile:
        """Raises FileNotFoundError if there is none. Only over NFS can a later write disturb the open file."""
        name = f"{table}/{shard}.parquet"
        try:
            return pq.ParquetFile(self.map(name), pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.url}/{name}: the file is damaged; restore it from a backup") from error

    def row_count(self, table: str, shard: str) -> int:
        """From the file's footer alone."""

        def count() -> int:
            with self.open_in_place(table, shard) as file:
                return int(pq.read_metadata(file).num_rows)

        return again_if_replaced(count)

    def open_in_place(self, table: str, shard: str) -> Any:
        """A shard's file, of which only what is read is fetched."""
        name = f"{table}/{shard}.parquet"
        if os.path.isabs(self.url):
            return self.map(name)
        return self._folder.fs.open(self._folder.path(name), cache_type="none")

    def map(self, name: str) -> pa.NativeFile:
        """For reading at any offset. Not by mmap, which ends the process if another NFS client replaces the file."""
        if os.path.isabs(self.url):
            return pa.OSFile(self._folder.path(name))
        return pa.BufferReader(self._folder.read(name))

    def read_shard(self, table: str, shard: str = FIRST_SHARD, columns: list[str] | None = None) -> pa.Table:
        try:
            stored = again_if_replaced(lambda: self.open_shard(table, shard).read(columns, use_threads=False))
            return stored if columns else completed(table, stored)
        except FileNotFoundError:
            if table not in SCHEMAS:
                raise
            return SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)

    def read_videos(self, table: str, shard: str, video_ids: Any, columns: list[str]) -> pa.Table:
        """The row groups of a shard that hold these videos."""

        def read() -> pa.Table:
            file = self.open_shard(table, shard)
            return file.read_row_groups(self.row_groups(file, video_ids), columns, use_threads=False)

        return again_if_replaced(read)

    def rows_of(self, name: str, video_ids: Any) -> pa.Table:
        """These videos' rows of any Parquet file in the catalog."""
        file = pq.ParquetFile(self.map(name), pre_buffer=False)
        return only(file.read_row_groups(self.row_groups(file, video_ids), use_threads=False), "video_id", video_ids)

    @staticmethod
    def row_groups(file: pq.ParquetFile, video_ids: Any) -> list[int]:
        ends = np.cumsum([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
        wanted = np.flatnonzero(among(file.read(["video_id"], use_threads=False), "video_id", video_ids))
        return list(np.unique(np.searchsorted(ends, wanted, side="right")).tolist())

    def read(self, table: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole small table, with a `shard` column. Only the files that changed are read again."""
        rows = self._gathering(table, columns).rows(self._some_shards(table))
        return rows if columns is None else rows.select(columns)

    def find(self, table: str, column: str, values: Iterable[str]) -> pa.Table:
        """The rows of `read` that have one of these texts. After the first few calls, a large table costs no more."""
        return self._gathering(table, None).find(self._some_shards(table), column, list(values))

    def read_some(self, table: str, shards: Iterable[str]) -> pa.Table:
        """The rows of `read` that are of these shards, from memory if the table is there."""
        stamps = self._some_shards(table)
        return self._gathering(table, None).rows_in(stamps, (shard for shard in shards if shard in stamps))

    def clip_counts(self) -> pa.Table:
        """How many `rows` each `shard` of `clips` has, committed or not."""
        if COUNTS not in self._gathered:
            self._gathered[COUNTS] = Gathered(self._folder, COUNTED, self._clip_count, None)
        return self._gathered[COUNTS].rows(self._some_shards(COUNTED))

    def _clip_count(self, shard: str) -> pa.Table:
        try:
            return pa.table({"rows": [self.row_count(COUNTED, shard)]})
        except FileNotFoundError:
            return pa.table({"rows": [0]})

    def _some_shards(self, table: str) -> Stamps:
        return self.shards(table) or {FIRST_SHARD: ""}

    def _gathering(self, table: str, columns: Sequence[str] | None) -> Gathered:
        """A process that asks only for some columns never holds the rest."""
        held = self._gathered.get(table)
        if held is None or (held.columns is not None and (columns is None or not {*columns} <= {*held.columns})):
            read_shard = functools.partial(self.read_shard, table)
            held = self._gathered[table] = Gathered(self._folder, table, read_shard, None if held else columns)
        return held


def again_if_replaced[T](read: Callable[[], T]) -> T:
    """`read` must open its file anew each time."""
    for _ in range(READ_TRIES - 1):
        try:
            return read()
        except OSError as error:
            if error.errno not in REPLACED:
                raise
    return read()


@functools.lru_cache(4)
def _shared(url: str) -> Store:
    return Store(url)


def open_store(location: str | os.PathLike[str]) -> Store:
    """One for each catalog in a process, so that what was read is not read again."""
    return _shared(normalise(location))
