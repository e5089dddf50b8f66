"""A step's table: the catalog's record of it, and one schema across its files."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import among
from reelmill.data_catalog.schemas import conformed
from reelmill.data_catalog.store import FIRST_SHARD, StepRecord, Store
from reelmill.data_catalog.table_files import ROWS_AT_ONCE
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.steps import finished
from reelmill.tasks.steps.contract import SHARED_TABLES, Row, Step, table_of
from reelmill.tasks.steps.registry import BUILT_IN, package_of


def schema_of(step: Step) -> pa.Schema:
    own = [field.with_nullable(True) for field in step.schema or () if field.name != "video_id"]
    return pa.schema([("video_id", pa.string()), *own])


def as_table(step: Step, video_id: str, rows: Iterable[Row]) -> pa.Table:
    schema = schema_of(step)
    own = {"video_id": video_id} | ({"origin": step.name} if table_of(step) in SHARED_TABLES else {})
    records = [{**row, **own} for row in rows]
    if unknown := set[str]().union(*records).difference(schema.names):
        raise InputError(f"{step.name} gives a column {min(unknown)!r}; add that to its `schema`")
    return pa.Table.from_pylist(records, schema)


def but_for(rows: pa.Table, step: Step, video_ids: Collection[str]) -> pa.Table:
    """Without those that this step made of these videos."""
    replaced = among(rows, "video_id", video_ids)
    if table_of(step) in SHARED_TABLES:
        replaced = pc.and_(replaced, among(rows, "origin", [step.name]))
    return rows.filter(pc.invert(replaced))


def stored_rows(store: Store, step: Step, shard: str) -> Iterator[pa.Table]:
    """A shard's rows in the step's present schema, a few at a time. The first piece is empty."""
    schema = schema_of(step)
    yield schema.empty_table()
    with suppress(FileNotFoundError):
        for piece in store.open_shard(table_of(step), shard).iter_batches(ROWS_AT_ONCE, use_threads=False):
            yield conformed(pa.table(piece), schema)


def register(writer: Writer, step: Step) -> None:
    """Record an outside step, so that its rows can be searched and purged without it.

    If its schema has changed, its rows take the new one, and stay until they are made again.
    """
    if step.name in BUILT_IN:
        return
    store = writer.store
    columns = [f"{field.name}: {field.type}" for field in schema_of(step)]
    has_own_table = table_of(step) == step.name
    text_column = step.text_column if has_own_table else None
    record = StepRecord(package=package_of(store, step.name), text_column=text_column, columns=columns)
    before = store.manifest().steps.get(step.name)
    if before is None and store.names_in(step.name):
        raise InputError(f"{store.url}/{step.name}: step {step.name} needs this folder; move what is in it elsewhere")
    if has_own_table and (before is None or before.columns != columns):
        _put_record(writer, step.name, record.model_copy(update={"columns": None}))
        for shard in store.shards(step.name) or [FIRST_SHARD] * (step.schema is not None):
            with writer.transaction():
                finished.unmark(writer, shard, {step.name: store.read_shard("videos", shard)["video_id"]})
                writer.put_rows(step.name, stored_rows(store, step, shard), shard)
    if before != record:
        _put_record(writer, step.name, record)


def _put_record(writer: Writer, name: str, record: StepRecord) -> None:
    with writer.transaction():
        manifest = writer.store.manifest()
        writer.put_manifest(manifest.but(steps=manifest.steps | {name: record}))
