"""Picking rows out of the catalog's tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def among(table: pa.Table, column: str, values: Any) -> pa.ChunkedArray:
    wanted = values if isinstance(values, pa.ChunkedArray | pa.Array) else pa.array(list(values), pa.string())
    if not len(wanted) or not len(table):
        return pa.chunked_array([pa.repeat(False, len(table))])
    return pc.is_in(table[column], wanted)


def where(table: pa.Table, is_kept: Any) -> pa.Table:
    """With no copy if every row is kept."""
    return table if pc.all(is_kept, skip_nulls=False).as_py() else table.filter(is_kept)


def only(table: pa.Table, column: str, values: Any) -> pa.Table:
    return where(table, among(table, column, values))


def without(table: pa.Table, column: str, values: Any) -> pa.Table:
    return where(table, pc.invert(among(table, column, values)))


def labelled(rows: pa.Table, shard: str) -> pa.Table:
    return rows.append_column("shard", pa.repeat(shard, len(rows)))


def present(table: pa.Table) -> pa.Table:
    """The rows of `files` or `videos` that are not marked missing."""
    return where(table, pc.invert(table["missing"]))


def under(table: pa.Table, folders: Iterable[str]) -> pa.Table:
    return where(table, is_under(table, folders))


def is_under(table: pa.Table, folders: Iterable[str]) -> pa.ChunkedArray | pa.Array:
    """Whether each row's path is one of these, or lies in one."""
    inside = pa.repeat(False, len(table))
    for folder in folders:
        below = pc.starts_with(table["path"], f"{folder.rstrip('/')}/")
        inside = pc.or_(inside, pc.or_(below, pc.equal(table["path"], folder)))
    return inside


def live_copies(files: pa.Table, videos: pa.Table) -> pa.Table:
    """The rows of `files` that keep these videos in search: not missing, and not a place that one has moved from."""
    files = present(only(files, "video_id", videos["video_id"]))
    places = videos["moved_from"].combine_chunks()
    if not len(paths := places.flatten()):
        return files
    left = pc.binary_join_element_wise(videos["video_id"].take(pc.list_parent_indices(places)), paths, " ")
    return files.filter(pc.invert(pc.is_in(pc.binary_join_element_wise(files["video_id"], files["path"], " "), left)))


def file_stamps(table: pa.Table) -> list[tuple[str, int, int]]:
    """Path, size and mtime: while these stand, a file counts as unchanged."""
    columns = table["path"], table["size"], table["mtime"].cast(pa.int64())
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def has_encoder(videos: pa.Table, *encoders: str) -> np.ndarray:
    """(videos,) bool: whose features from all these encoders are committed."""
    wanted = pa.array(set(encoders), pa.string())

    def of_chunk(lists: pa.Array) -> np.ndarray:
        owners = pc.list_parent_indices(lists).filter(pc.is_in(lists.flatten(), wanted)).to_numpy()
        return np.asarray(np.bincount(owners, minlength=len(lists)) == len(wanted))

    return np.concatenate([np.zeros(0, bool), *map(of_chunk, videos["encoders"].chunks)])
