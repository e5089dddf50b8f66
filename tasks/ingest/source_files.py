"""The files that a listing found. They are held as columns, since a million objects take a quarter of a gigabyte."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

# `path` is as it is stored. Where that is not the real one, `raw` has the real one's bytes.
COLUMNS = pa.schema({"path": pa.string(), "size": pa.int64(), "mtime": pa.int64(), "raw": pa.binary()})
ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: str
    path: str
    size: int
    mtime: int  # nanoseconds since the epoch


class SourceFiles:
    def __init__(self, source: str, table: pa.Table | None = None) -> None:
        self._source = source
        self._table = COLUMNS.empty_table() if table is None else table
        self._added: list[tuple[str, int, int]] = []

    def add(self, path: str, size: int, mtime: int) -> None:
        self._added.append((path, size, mtime))
        if len(self._added) >= ROWS_AT_ONCE:
            self._take_in()

    @property
    def table(self) -> pa.Table:
        self._take_in()
        return self._table

    def where(self, is_kept: Any) -> "SourceFiles":
        return SourceFiles(self._source, self.table.filter(is_kept))

    def sorted(self) -> "SourceFiles":
        return SourceFiles(self._source, self.table.sort_by("path"))

    def __len__(self) -> int:
        return len(self._table) + len(self._added)

    def __iter__(self) -> Iterator[SourceFile]:
        for batch in self.table.to_batches(ROWS_AT_ONCE):
            for path, size, mtime, raw in zip(*batch.to_pydict().values(), strict=True):
                yield SourceFile(self._source, os.fsdecode(raw) if raw else path, size, mtime)

    def _take_in(self) -> None:
        if self._added:
            paths, sizes, mtimes = zip(*self._added, strict=True)
            stored = list(map(storable, paths))
            raw = [None if path == own else os.fsencode(path) for path, own in zip(paths, stored, strict=True)]
            self._table = pa.concat_tables([self._table, pa.table([stored, sizes, mtimes, raw], schema=COLUMNS)])
            self._added = []


def storable(path: str) -> str:
    return path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="backslashreplace")
