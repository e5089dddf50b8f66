"""Reading stored keyframes."""

import functools
import itertools
import threading
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.store import Store, again_if_replaced

OPEN_SHARDS = 256


def keyframes_of(store: Store, shard: str, video_ids: Sequence[str]) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each video's JPEGs, in order. A few row groups are in memory at a time."""
    if not store.has_file(f"keyframes/{shard}.parquet"):
        return
    file = store.open_shard("keyframes", shard)
    columns = ["video_id", "jpeg"]
    groups = (file.read_row_group(group, columns, use_threads=False) for group in store.row_groups(file, video_ids))
    pairs = (
        pair for rows in groups for pair in zip(*only(rows, "video_id", video_ids).to_pydict().values(), strict=True)
    )
    for video_id, its_pairs in itertools.groupby(pairs, lambda pair: pair[0]):
        yield video_id, (jpeg for _, jpeg in its_pairs)


class KeyframeReader:
    """Single keyframes, each for the price of one small row group. Make a new one when the catalog changes."""

    def __init__(self, store: Store) -> None:
        self._lock = threading.Lock()
        # Not a bound method, whose cycle would keep a dropped reader's files open until a full collection.
        self._opened = functools.lru_cache(OPEN_SHARDS)(functools.partial(_OpenShard, store))

    def keyframe(self, shard: str, video_id: str, clip: int) -> bytes | None:
        def read() -> bytes | None:
            with self._lock:
                opened = self._opened(shard)
            try:
                return opened.keyframe(video_id, clip)
            except OSError:
                self._opened.cache_clear()
                raise

        try:
            return again_if_replaced(read)
        except FileNotFoundError:  # imported features have no pictures
            return None


class _OpenShard:
    def __init__(self, store: Store, shard: str) -> None:
        self._file = pq.ParquetFile(store.open_in_place("keyframes", shard))
        self._reading = threading.Lock()
        sizes = [self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups)]
        self._group_starts = np.cumsum([0, *sizes])
        # `clips` has the same rows, but may be an edit ahead or behind, so the file's own ids are read.
        ids = self._file.read(["video_id"], use_threads=False)["video_id"]
        distinct = ids.unique()
        self._first_rows = dict(zip(distinct.to_pylist(), pc.index_in(distinct, ids).to_pylist(), strict=True))

    def keyframe(self, video_id: str, clip: int) -> bytes | None:
        if video_id not in self._first_rows:
            return None
        row = self._first_rows[video_id] + clip
        group = int(np.searchsorted(self._group_starts, row, side="right")) - 1
        with self._reading:
            jpegs = self._file.read_row_group(group, ["jpeg"], use_threads=False)["jpeg"]
        return bytes(jpegs[row - self._group_starts[group]].as_py())
