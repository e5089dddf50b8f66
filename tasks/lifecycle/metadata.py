"""Remembering given metadata, and making the `metadata` table from it. following.py keeps each row with its video.

The cells are kept as text, apart from the typed table, so that a later file can change a field's type and lose nothing.
"""

import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from reelmill.data_catalog.captions import VIDEO_COLUMNS
from reelmill.data_catalog.conventions import ORDERS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.field_types import Cell, typed_column
from reelmill.data_catalog.metadata import KEYS, PREFIX, TABLE
from reelmill.data_catalog.metadata_file import MetadataFile, read_metadata_file
from reelmill.data_catalog.names import AmbiguousNameError, VideoNames, catalogued_copies
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import FIRST_SHARD, Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.ingest.discover import Listing
from reelmill.tasks.lifecycle.following import Places, Row, next_given_at, past_the_end, tied_by_name, with_heirs
from reelmill.tasks.search.metadata_index import BUILT_IN
from reelmill.tasks.search.syntax import EXAMPLES, SPELLINGS

GIVEN = "_given_metadata"
GIVEN_SCHEMA = pa.schema(
    [
        *SCHEMAS[TABLE],
        ("name", pa.string()),
        ("line", pa.int64()),
        ("given_at", pa.float64()),
        ("paths", pa.list_(pa.string())),
        ("first_video", pa.string()),  # from which this one has inherited, through any number of edits
        ("cells", pa.string()),  # a JSON object
    ]
)
TAKEN = {*EXAMPLES, *SPELLINGS, *BUILT_IN, *KEYS, "shard"}


@dataclass
class _Given:
    rows: list[Row] = field(default_factory=list)
    date_orders: dict[str, str] = field(default_factory=dict)


def read_given(store: Store, options: RunOptions, listings: Sequence[Listing]) -> MetadataFile:
    """The run's file, if it has one."""
    order = options.date_order and options.date_order.strip().lower()
    if order and order not in ORDERS:
        raise InputError(f"the date order is {options.date_order}; give dmy for the day first, or mdy for the month")
    if not options.metadata:
        return MetadataFile()

    @functools.cache
    def names() -> VideoNames:
        listed = [(file.path, file.path, False) for listing in listings for file in listing.files]
        known = catalogued_copies(store)
        paths = {path for path, *_ in known}
        return VideoNames(store, known + [copy for copy in listed if copy[0] not in paths])

    def names_a_video(name: str) -> bool:
        try:
            return bool(name and names().find(name))
        except AmbiguousNameError:
            return False

    named = [options.video_column] if options.video_column else []
    return read_metadata_file(
        options.metadata,
        video_columns=named if named and not options.sentences else [*named, *VIDEO_COLUMNS],
        names_a_video=names_a_video,
        taken=TAKEN,
        date_order=order,
        earlier_orders=_date_orders(_stored(store, ["name"])),
    )


def remember(writer: Writer, file: MetadataFile, summary: RunSummary) -> None:
    """Call it before any video is read: a run cut short then loses no row, and each knows its video's paths."""
    summary.metadata_rows = len(file.records)
    summary.notes += file.notes
    with writer.transaction():
        stored = _read(writer.store)
        if not (stored.rows or file.records):
            return
        given_at = next_given_at(stored.rows)
        rows = list(map(Places(writer.store, stored.rows).updated, stored.rows))
        for record in file.records:
            row = dict.fromkeys(GIVEN_SCHEMA.names) | {"name": record.video, "line": record.line, "given_at": given_at}
            if record.video.strip():
                cells = json.dumps(record.cells, ensure_ascii=False)
                rows.append(row | {"start_s": record.start_s, "end_s": record.end_s, "cells": cells})
            else:
                _report(summary, row, "it names no video")
        _write(writer, stored, _Given(rows, stored.date_orders | file.date_orders))


def match(writer: Writer, unread_sizes: Collection[int], summary: RunSummary) -> None:
    """Tie new rows to their videos, hand metadata on to edited files, and bring the table up to date."""
    store = writer.store
    with writer.transaction():
        stored = _read(store)
        if not (stored.rows or store.shards(GIVEN)):
            return
        places = Places(store, stored.rows)
        tied = [places.updated(row) for row in stored.rows if row["video_id"]]
        tied = with_heirs(tied, places, unread_sizes, kin="first_video")
        new, unmatched = tied_by_name(store, [row for row in stored.rows if not row["video_id"]], tied, places)
        first_videos = {row["video_id"]: row["first_video"] for row in tied}
        new = [{**row, "first_video": first_videos.get(row["video_id"], row["video_id"])} for row in new]
        rows = _merged([*tied, *new, *(row for row, _ in unmatched)])
        _write(writer, stored, _Given(rows, stored.date_orders))
        _publish(writer, rows)
    last_given_at = max((row["given_at"] for row in stored.rows), default=0)
    for row, problem in [*unmatched, *past_the_end(new, places)]:
        if row["given_at"] == last_given_at:
            _report(summary, row, problem)
    for row, later in _contradicted(new):
        example = f"line {row['line']}, {row['name']}: line {later['line']} is about the same, and takes its place"
        summary.give_example("repeated_metadata", example)


def forget(writer: Writer, video_ids: Collection[str], naming_them: Callable[[pa.Table], list[str]]) -> None:
    """Within a transaction. `naming_them` picks those names of rows without a video that mean these videos."""
    if not writer.store.shards(GIVEN):
        return
    stored = _read(writer.store)
    waiting = pa.table({"name": pa.array([row["name"] for row in stored.rows if not row["video_id"]], pa.string())})
    names = set(naming_them(waiting))
    ids = set(video_ids)
    rows = [row for row in stored.rows if (row["video_id"] not in ids if row["video_id"] else row["name"] not in names)]
    _write(writer, stored, _Given(rows, stored.date_orders))
    _publish(writer, rows)


def problems(store: Store, video_ids: Collection[str]) -> list[str]:
    """For `verify`."""
    try:
        _stored(store)
    except InputError as error:
        return [str(error).removeprefix(f"{store.url}/")]
    keys = store.read_shard(TABLE, columns=list(KEYS))
    faults = {
        "a video and segment have more than one row": len(keys.group_by(list(KEYS)).aggregate([])) < len(keys),
        "some rows are of no video": any(each not in video_ids for each in keys["video_id"].to_pylist()),
    }
    return [f"{TABLE}/{FIRST_SHARD}.parquet: {fault}" for fault, is_there in faults.items() if is_there]


def _report(summary: RunSummary, row: Row, problem: str) -> None:
    summary.unmatched_metadata += 1
    where = f"{row['name']} (line {row['line']})" if row["name"].strip() else f"line {row['line']}"
    summary.give_example("unmatched_metadata", f"{where}: {problem}", problem)


def _subject(row: Row) -> tuple[str, str, float, float]:
    """What a row is about, in a form that sorts."""
    start_s, end_s = (-1 if row[key] is None else row[key] for key in ("start_s", "end_s"))
    return row["video_id"] or "", "" if row["video_id"] else row["name"], start_s, end_s


def _by_subject(rows: list[Row]) -> list[list[Row]]:
    """Each one's rows from the oldest."""
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row["given_at"], row["line"])):
        groups[_subject(row)].append(row)
    return [groups[subject] for subject in sorted(groups)]


def _merged(rows: list[Row]) -> list[Row]:
    """A later row replaces the cells that it has. The last row of a video and segment ends up with them all.

    A row under another name stays, empty, so that a file which is given every night still finds a renamed video.
    """
    merged = []
    for *earlier, last in _by_subject(rows):
        if any(row["cells"] not in ("{}", last["cells"]) for row in earlier):
            cells = functools.reduce(dict.__or__, (json.loads(row["cells"]) for row in (*earlier, last)))
            last = {**last, "cells": json.dumps(cells, ensure_ascii=False)}
        aliases = {row["name"]: {**row, "cells": "{}"} for row in earlier if row["name"] != last["name"]}
        merged += [*aliases.values(), last]
    return merged


def _contradicted(rows: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Those that a later row of the same file replaces, each with that row."""
    for *earlier, last in _by_subject(rows):
        yield from ((r, last) for r in earlier if r["given_at"] == last["given_at"] and r["cells"] != last["cells"])


def _publish(writer: Writer, given: list[Row]) -> None:
    """The table names what it was made from. So it is made again after a crash, and not on a night without news."""
    manifest = writer.store.manifest()
    steps = {*manifest.steps, *manifest.newest.steps}
    tied = [row for row in given if row["video_id"] and row["cells"] != "{}"]
    digest = hashlib.sha256(repr(sorted(steps)).encode())
    for row in tied:
        digest.update(f"{_subject(row)}{row['cells']}".encode())
    made_from = {b"made_from": digest.hexdigest().encode()}
    if writer.store.read_shard(TABLE, columns=["video_id"]).schema.metadata == made_from:
        return
    cells: list[dict[str, Cell]] = [json.loads(row["cells"]) for row in tied]
    names = dict.fromkeys(name for own in cells for name in own)
    filled = [(row, own) for row, own in zip(tied, cells, strict=True) if any(own.values())]
    table = pa.Table.from_pylist([row for row, _ in filled], SCHEMAS[TABLE])
    for name in names:
        column = name
        while column in steps or (column != name and column in names):
            column = PREFIX + column
        table = table.append_column(column, typed_column(name, [own.get(name) for _, own in filled]))
    writer.put_rows(TABLE, [table.replace_schema_metadata(made_from)])


def _stored(store: Store, columns: list[str] | None = None) -> pa.Table:
    try:
        return store.read_shard(GIVEN, columns=columns)
    except FileNotFoundError:
        if len(store.read_shard(TABLE, columns=["video_id"])):
            raise InputError(
                f"{store.url}/{GIVEN}/{FIRST_SHARD}.parquet: the file has gone; restore it from a backup, or delete "
                f"the folder `{TABLE}` and give its files again"
            ) from None
        return GIVEN_SCHEMA.empty_table()


def _date_orders(stored: pa.Table) -> dict[str, str]:
    return dict(json.loads((stored.schema.metadata or {}).get(b"date_orders", "{}")))


def _read(store: Store) -> _Given:
    stored = _stored(store)
    return _Given(stored.to_pylist(), _date_orders(stored))


def _write(writer: Writer, stored: _Given, given: _Given) -> None:
    if given != stored:
        schema = GIVEN_SCHEMA.with_metadata({"date_orders": json.dumps(given.date_orders)})
        writer.put_rows(GIVEN, [pa.Table.from_pylist(given.rows, schema)])
