"""The files under `_summary` that hold a small table's rows, each for many shards.

They are only a cache. Each names the stamps of the files that it was made from, and a shard's rows are taken from it
only while that stamp stands.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelmill.data_catalog import stamps
from reelmill.data_catalog.journal import SUMMARY
from reelmill.data_catalog.location import Folder, at_once
from reelmill.data_catalog.stamps import Stamps

PART_SHARDS = 1024
MADE_FROM = b"reelmill_shards"
TABLES = ("videos", "files", "thumbnails", "finished", "sidecar_files")  # with their rows
COUNTED = "clips"  # with how many rows each shard has

# Its rows, how many of them each shard has, and the shards that were asked for and are current.
Part = tuple[pa.Table, dict[str, int], list[str]]


def part_of(name: str, shard: str) -> str:
    return f"{SUMMARY}/{name}/{int(shard) // PART_SHARDS * PART_SHARDS:06d}.parquet"


def by_part(name: str, shards: Stamps) -> dict[str, Stamps]:
    parts: dict[int, Stamps] = defaultdict(dict)
    for shard, stamp in shards.items():
        if shard.isdecimal():
            parts[int(shard) // PART_SHARDS][shard] = stamp
    return {part_of(name, next(iter(part))): part for part in parts.values()}


def read_parts(folder: Folder, name: str, wanted: Stamps, columns: Sequence[str] | None) -> Iterator[Part]:
    def fetch(file: str) -> bytes:
        with suppress(OSError):
            return folder.read(file)
        return b""

    def read(data: bytes) -> Part | None:
        with suppress(OSError, ValueError, KeyError, pa.ArrowException):
            parquet = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            held = json.loads(parquet.metadata.metadata[MADE_FROM])
            if current := [shard for shard, stamp, _ in held if wanted.get(shard) == stamp]:
                rows = parquet.read(columns).replace_schema_metadata()
                return rows, {shard: count for shard, _, count in held}, current
        return None

    is_worth_it = name in (*TABLES, COUNTED) and len(wanted) > stamps.FEW_SHARDS
    files = list(by_part(name, wanted)) if is_worth_it else []
    return filter(None, map(read, at_once(fetch, files)))


def write_part(file: IO[bytes], rows: pa.Table, made_from: Stamps) -> None:
    """`rows` are in the order of their shards."""
    counts = {group["values"]: group["counts"] for group in pc.value_counts(rows["shard"]).to_pylist()}
    held = [(shard, stamp, counts.get(shard, 0)) for shard, stamp in made_from.items()]
    with pq.ParquetWriter(file, rows.schema, compression="zstd", write_page_checksum=True) as parquet:
        parquet.write_table(rows.combine_chunks())
        parquet.add_key_value_metadata({MADE_FROM: json.dumps(held)})
