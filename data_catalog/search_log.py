"""Search logs: known-item tasks, each ranked list, and what was done with it. docs/logs.md describes each column."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from reelmill.data_catalog.filters import only, without
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.side_files import LOGS, SIMULATIONS

ANALYSIS = "analysis"

_TEXT = pa.string()
_SECONDS = pa.float64()
_COUNT = pa.int32()
_EVENT = {"task_id": _TEXT, "time_s": _SECONDS}
TABLES = {
    "tasks": pa.schema(
        {
            "task_id": _TEXT,
            "kind": _TEXT,
            "strategy": _TEXT,
            "video_id": _TEXT,
            "start_s": _SECONDS,
            "end_s": _SECONDS,
            "started_at": pa.timestamp("us", "UTC"),
            "limit_s": _SECONDS,
            "solved_s": _SECONDS,
            "wrong": _COUNT,
            "points": pa.float64(),
        }
    ),
    "lists": pa.schema(
        {
            **_EVENT,
            "type": _TEXT,
            "modes": pa.list_(_TEXT),
            "query": _TEXT,
            "video_ids": pa.list_(_TEXT),
            "clips": pa.list_(_COUNT),
            "video_rank": _COUNT,
            "scene_rank": _COUNT,
        }
    ),
    "actions": pa.schema({**_EVENT, "action": _TEXT, "video_id": _TEXT, "clip": _COUNT, "correct": pa.bool_()}),
}


@dataclass
class Log:
    tasks: list[dict[str, Any]] = field(default_factory=list)
    lists: list[dict[str, Any]] = field(default_factory=list)
    actions: list[dict[str, Any]] = field(default_factory=list)

    def extend(self, other: "Log") -> None:
        for table in TABLES:
            getattr(self, table).extend(getattr(other, table))

    def write(self, folder: Folder, root: str, name: str) -> None:
        """Each name has one writer, so no lock is needed."""
        for table, schema in TABLES.items():
            _write(folder, f"{root}/{table}/{name}.parquet", pa.Table.from_pylist(getattr(self, table), schema))


def read_log(folder: Folder, root: str, without_columns: Collection[str] = ()) -> dict[str, pa.Table]:
    def read(table: str) -> pa.Table:
        columns = [name for name in TABLES[table].names if name not in without_columns]
        pieces = (_read(folder, file, columns) for file in _files(folder, root, table))
        return pa.concat_tables([TABLES[table].empty_table().select(columns), *pieces])

    return {table: read(table) for table in TABLES}


def forget_targets(folder: Folder, video_ids: Collection[str]) -> None:
    """A task's queries describe its video, so they go when that is purged."""
    simulations = [name for name, entry in folder.listing(SIMULATIONS).items() if entry["type"] == "directory"]
    for root in [LOGS, *(f"{SIMULATIONS}/{name}" for name in simulations)]:
        for file in _files(folder, root, "tasks"):
            if len(gone := only(_read(folder, file), "video_id", video_ids)["task_id"]):
                folder.delete_tree(f"{root}/{ANALYSIS}")
                names = (f"{root}/{table}/{file.rpartition('/')[2]}" for table in reversed(TABLES))
                for name in filter(folder.exists, names):  # a writer may have been killed between the tables
                    _write(folder, name, without(_read(folder, name), "task_id", gone))


def _files(folder: Folder, root: str, table: str) -> list[str]:
    return [f"{root}/{table}/{name}" for name in sorted(folder.listing(f"{root}/{table}")) if name.endswith(".parquet")]


def _read(folder: Folder, name: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(folder.read(name))).read(columns, use_threads=False)


def _write(folder: Folder, name: str, table: pa.Table) -> None:
    pq.write_table(table, data := pa.BufferOutputStream(), compression="zstd")
    folder.write_whole(name, data.getvalue().to_pybytes())
