"""Reading stored keyframes."""

import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.store import Store

OPEN_SHARDS = 256


def keyframes_of(store: Store, shard: str, video_ids: Sequence[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each video's JPEGs, in order. A few row groups are in memory at a time."""
    if not store.folder.exists(f"keyframes/{shard}.parquet"):
        return
    file, columns = store.open_shard("keyframes", shard), ["video_id", "jpeg"]
    groups = (file.read_row_group(group, columns, use_threads=False) for group in store.row_groups(file, video_ids))
    pairs = (
        pair for rows in groups for pair in zip(*only(rows, "video_id", video_ids).to_pydict().values(), strict=True)
    )
    for video_id, its_pairs in itertools.groupby(pairs, lambda pair: pair[0]):
        yield video_id, (jpeg for _, jpeg in its_pairs)


class KeyframeReader:
    """Single keyframes, each for the price of one small row group. Make a new one when the catalog changes."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._opened = functools.lru_cache(OPEN_SHARDS)(self._open)

    def keyframe(self, shard: str, video_id: str, clip: int) -> bytes | None:
        try:
            with self._lock:
                file, firsts, group_starts, reading = self._opened(shard)
        except FileNotFoundError:  # imported features have no pictures
            return None
        if video_id not in firsts:
            return None
        group = int(np.searchsorted(group_starts, row := firsts[video_id] + clip, side="right")) - 1
        with reading:
            return bytes(
                file.read_row_group(group, ["jpeg"], use_threads=False)["jpeg"][row - group_starts[group]].as_py()
            )

    def _open(self, shard: str) -> tuple[pq.ParquetFile, dict[str, int], np.ndarray, Any]:
        folder = self._store.folder
        file = pq.ParquetFile(folder.fs.open(folder.path(f"keyframes/{shard}.parquet"), cache_type="none"))
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        # `clips` has the same rows, but may be an edit ahead or behind, so the file's own ids are read.
        ids = file.read(["video_id"], use_threads=False)["video_id"]
        firsts = dict(zip((distinct := ids.unique()).to_pylist(), pc.index_in(distinct, ids).to_pylist(), strict=True))
        return file, firsts, np.cumsum([0, *sizes]), threading.Lock()
