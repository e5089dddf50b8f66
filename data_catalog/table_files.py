"""Writing a table's file, a few rows at a time, so that memory does not grow with the shard."""

import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import Store

ROWS_AT_ONCE = 2048
KEYFRAMES_IN_A_GROUP = 128  # the page reads a row group for each picture
BULKY = ("jpeg", "vector")  # compressed already, or noise to a compressor


def write_rows(file: IO[bytes], table: str, pieces: Iterable[pa.Table]) -> None:
    pieces = iter(pieces)
    first = next(pieces)
    plain = [name for name in first.column_names if name not in BULKY]
    options = {"compression": dict.fromkeys(plain, "zstd"), "use_dictionary": plain, "write_statistics": plain}
    with pq.ParquetWriter(file, first.schema, **options) as parquet:
        for piece in chain([first], pieces):
            if len(piece):
                parquet.write_table(piece, KEYFRAMES_IN_A_GROUP if table == "keyframes" else ROWS_AT_ONCE)


def stage(store: Store, scratch: str, table: str, pieces: Iterable[pa.Table]) -> str:
    """A new file in a writer's scratch folder, which that writer can put in place."""
    with store.side_files.creating(name := f"{scratch}/{uuid.uuid4().hex}") as file:
        write_rows(file, table, pieces)
    return name


def stored_pieces(store: Store, table: str, shard: str) -> Iterator[pa.Table]:
    """A shard's rows. The first piece is empty, for its schema."""
    try:
        file = store.open_shard(table, shard)
    except FileNotFoundError:
        yield from [SCHEMAS[table].empty_table()] if table in SCHEMAS else []
        return
    yield file.schema_arrow.empty_table()
    yield from map(pa.table, file.iter_batches(ROWS_AT_ONCE, use_threads=False))
