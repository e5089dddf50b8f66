"""Bringing `_summary` up to date with what this process has seen of the tables."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO

import pyarrow as pa

from reelmill.data_catalog import stamps, summary
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.journal import SUMMARY
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.stamps import Stamps, saved_stamps, stamps_file
from reelmill.data_catalog.store import Store


def outdated(store: Store) -> list[str]:
    """The tables to summarise. Their rows are read here, so that few are left to read under the lock."""
    tables = []
    for table in store.tables_seen():
        seen = store.seen(table)
        if len(seen.stamps) > stamps.FEW_SHARDS:
            parts = _outdated_parts(store, table, seen.stamps)
            for made_from in parts.values():
                _rows(store, table, made_from)
            tables += [table] if parts or saved_stamps(Folder(store.url), table) != seen else []
    return tables


def summarise(store: Store, table: str, replacing: Callable[[str], AbstractContextManager[IO[bytes]]]) -> None:
    """With the lock held. The stamps go last, as they say which parts are current."""
    seen = store.seen(table)
    for name, made_from in _outdated_parts(store, table, seen.stamps).items():
        with replacing(name) as file:
            summary.write_part(file, _rows(store, table, made_from), made_from)
    with replacing(stamps_file(table)) as file:
        file.write(seen.to_bytes())


def _outdated_parts(store: Store, table: str, now: Stamps) -> dict[str, Stamps]:
    if table not in (*summary.TABLES, summary.COUNTED):
        return {}
    saved = summary.by_part(table, saved_stamps(Folder(store.url), table).stamps)
    stored = {f"{SUMMARY}/{table}/{name}" for name in store.names_in(f"{SUMMARY}/{table}")}
    parts = summary.by_part(table, now)
    return {name: made_from for name, made_from in parts.items() if name not in stored or saved.get(name) != made_from}


def _rows(store: Store, table: str, shards: Stamps) -> pa.Table:
    return only(store.clip_counts(), "shard", shards) if table == summary.COUNTED else store.read_some(table, shards)
