"""Exporting the catalog's tables for other systems. It takes no lock, and writes nothing to the catalog."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.changes import describes_videos, without_bookkeeping
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import has_encoder, only
from reelmill.data_catalog.location import Folder, normalise
from reelmill.data_catalog.schemas import SCHEMAS, UNSHARDED, completed
from reelmill.data_catalog.store import FIRST_SHARD, Store, again_if_replaced
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.table_files import write_rows
from reelmill.tasks.export import selection
from reelmill.tasks.export.portable import portable
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of

SUMMARY = "export.json"  # written last
UNFINISHED = "_unfinished"
DELETED = "deleted"
FILES_AT_ONCE = 4


@dataclass(frozen=True)
class Export:
    out: str
    after: str | None
    run_id: str | None  # what the next export comes after
    encoder: str | None  # the folder of `features` that search uses
    videos: int
    deleted: int
    rows: dict[str, int]  # of each table


def export(store: Store, out: str, after: str | None = None) -> Export:
    space = search_space(store.manifest().active)
    target = Folder(normalise(out))
    _check_target(store, target)
    if after is None:
        store.check_nothing_lost(store.names_in("features"))
    run_id = selection.last_ended_run(store)
    chosen = selection.everything(store) if after is None else selection.changed_after(store, after)
    schemas = {table: schema for table in [*store.sharded_tables(), *UNSHARDED] if (schema := _schema(store, table))}
    tables = [table for table, schema in schemas.items() if describes_videos(table, schema)]
    if DELETED in tables:
        raise InputError(f"{store.url}: a step is named {DELETED}, as is a folder of every export; rename the step")

    target.write(UNFINISHED)
    for name in target.listing().keys() - {UNFINISHED, ""}:
        target.delete_tree(name)

    def copy(part: tuple[str, str, pa.Table]) -> Counter[str]:
        table, shard, videos = part
        count = again_if_replaced(lambda: _write(target, table, shard, _rows(store, table, shard, videos, bool(after))))
        return Counter({table: count})

    with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
        counts = sum(pool.map(copy, _parts(tables, chosen.videos)), Counter[str]())
    for table in tables:
        if not counts[table]:  # DuckDB and Spark refuse a folder with no file in it
            _write(target, table, FIRST_SHARD, [schemas[table].empty_table()])
    _write(target, DELETED, FIRST_SHARD, [pa.table({"video_id": pa.array(chosen.deleted, pa.string())})])
    encoder = identity_of(space).name if space else None
    rows = {table: counts[table] for table in tables}
    done = Export(target.url, after, run_id, encoder, len(chosen.videos), len(chosen.deleted), rows)
    target.write(SUMMARY, json.dumps(asdict(done), indent=2).encode())
    target.delete(UNFINISHED)
    return done


def _check_target(store: Store, target: Folder) -> None:
    """Files of two exports must not mix, and the first may not have been read yet. One that was cut short can go."""
    if f"{target.url}/".startswith(f"{store.url}/"):
        raise InputError(f"{target.url}: this is inside the catalog; export to a folder of its own")
    if target.fs.isfile(target.path()):
        raise InputError(f"{target.url}: this is a file; export to a new or empty folder")
    names = target.listing().keys() - {""}
    if names and not (UNFINISHED in names and SUMMARY not in names):
        raise InputError(f"{target.url}: this folder is not empty; export to a new one")


def _schema(store: Store, table: str) -> pa.Schema | None:
    """None for a step that has no table. An unsharded table's file may have more columns than every catalog's."""
    if table in SCHEMAS and not (table in UNSHARDED and store.stamp(table, FIRST_SHARD)):
        return SCHEMAS[table]
    shard = min(store.shards(table), default=None)
    return again_if_replaced(lambda: _schema_of_file(store, table, shard)) if shard else None


def _schema_of_file(store: Store, table: str, shard: str) -> pa.Schema:
    with store.open_in_place(table, shard) as file:
        return completed(table, pq.read_schema(file).empty_table()).schema


def _parts(tables: Iterable[str], videos: pa.Table) -> Iterator[tuple[str, str, pa.Table]]:
    """Each file to read, with the videos that are wanted from it."""
    shards = list(by_shard(videos))
    for table in tables:
        kind, _, encoder = table.partition("/")
        for shard, here in [(FIRST_SHARD, videos)] if table in UNSHARDED else shards:
            wanted = here.filter(has_encoder(here, encoder)) if kind == "features" else here  # or not committed
            if len(wanted):
                yield table, shard, wanted


def _rows(store: Store, table: str, shard: str, videos: pa.Table, in_place: bool) -> Iterator[pa.Table]:
    """A row group at a time. `in_place` fetches no others from an object store, at the price of more requests."""
    if table == "videos":  # as they were chosen, since a run may have changed the file
        yield videos.drop_columns("shard")
        return
    name = f"{table}/{shard}.parquet"
    try:
        source = store.open_in_place(table, shard) if in_place else store.map(name)
    except FileNotFoundError:
        return
    with source:
        try:
            file = pq.ParquetFile(source, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise InputError(f"{store.url}/{name}: the file is damaged; restore it from a backup") from error
        for group in store.row_groups(file, videos["video_id"]):
            yield completed(table, only(file.read_row_group(group, use_threads=False), "video_id", videos["video_id"]))


def _write(target: Folder, table: str, shard: str, pieces: Iterable[pa.Table]) -> int:
    """Returns the number of rows. No piece, no file."""
    sizes = []

    def converted(piece: pa.Table) -> pa.Table:
        sizes.append(len(piece))
        return portable(without_bookkeeping(table, piece))

    pieces = map(converted, pieces)
    if (first := next(pieces, None)) is not None:
        with target.fs.open(target.path(f"{table}/{shard}.parquet"), "wb") as file:
            write_rows(file, table, chain([first], pieces))
    return sum(sizes)
