"""A small table's rows from all of its shards, held in memory. Only what has changed is read again."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, batched

import pyarrow as pa

from reelmill.data_catalog import summary
from reelmill.data_catalog.filters import labelled, only
from reelmill.data_catalog.location import Folder, at_once
from reelmill.data_catalog.lookup import ShardLookup
from reelmill.data_catalog.stamps import Stamps

SHARDS_AT_ONCE = 128  # a file's own small table takes many times the room of its rows
MOST_CHUNKS = 512
SCANS = 4  # of a column, before it is worth a lookup

_Place = tuple[pa.Table, int, int]  # the block that holds a shard's rows, the first of them, and how many


class Gathered:
    def __init__(
        self, folder: Folder, name: str, read_shard: Callable[[str], pa.Table], columns: Sequence[str] | None
    ) -> None:
        """`name` is that of its folder in the summary. With `columns`, it holds only those and `shard`."""
        self.columns = columns and [*(column for column in columns if column != "shard"), "shard"]
        self._folder = folder
        self._name = name
        self._read_shard = read_shard
        self._stamps: Stamps = {}
        self._places: dict[str, _Place] = {}
        self._whole: pa.Table | None = None
        self._lookups: dict[str, ShardLookup] = {}
        self._searches = Counter[str]()
        self._turn = threading.Lock()

    def rows(self, stamps: Stamps) -> pa.Table:
        with self._turn:
            self._catch_up(stamps)
            return self._all()

    def rows_in(self, stamps: Stamps, shards: Iterable[str]) -> pa.Table:
        with self._turn:
            self._catch_up(stamps)
            return self._of(shards)

    def find(self, stamps: Stamps, column: str, values: Sequence[str]) -> pa.Table:
        with self._turn:
            self._catch_up(stamps)
            if not values:
                return self._of(())
            self._searches[column] += 1
            if self._searches[column] <= SCANS:
                return only(self._all(), column, values)
            if column not in self._lookups or self._lookups[column].is_worn:
                self._lookups[column] = ShardLookup(self._all(), column, self._row_counts())
            return only(self._of(sorted(self._lookups[column].shards_with(values) & stamps.keys())), column, values)

    def _catch_up(self, stamps: Stamps) -> None:
        if stamps is self._stamps:
            return
        stale = {shard: stamp for shard, stamp in stamps.items() if self._stamps.get(shard) != stamp}
        if stale or len(stamps) != len(self._stamps):
            self._whole = None
        if is_many := len(stale) > SHARDS_AT_ONCE:
            self._lookups.clear()
        for block, counts, wanted in summary.read_parts(self._folder, self._name, stale, self.columns):
            self._place(block, counts, wanted)
            for shard in wanted:
                del stale[shard]
        for some in batched(stale, SHARDS_AT_ONCE):
            pieces = at_once(self._labelled, some)
            self._place(pa.concat_tables(pieces).combine_chunks(), dict(zip(some, map(len, pieces), strict=True)), some)
        if is_many:  # the readers' threads have ended, and their heaps would stay
            pa.default_memory_pool().release_unused()
        self._stamps = stamps

    def _labelled(self, shard: str) -> pa.Table:
        rows = labelled(self._read_shard(shard), shard)
        return rows.select(self.columns) if self.columns else rows

    def _place(self, block: pa.Table, counts: dict[str, int], wanted: Iterable[str]) -> None:
        firsts = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        for shard in wanted:
            self._places[shard] = block, firsts[shard], counts[shard]
            for column, lookup in self._lookups.items():
                lookup.add(shard, block[column].slice(firsts[shard], counts[shard]))

    def _all(self) -> pa.Table:
        if self._whole is None:
            self._whole = self._of(self._stamps)
            if self._whole["shard"].num_chunks > MOST_CHUNKS:
                self._whole = self._whole.combine_chunks()
                self._places = {shard: self._places[shard] for shard in self._stamps}
                self._lookups.clear()
                self._place(self._whole, self._row_counts(), self._stamps)
        return self._whole

    def _row_counts(self) -> dict[str, int]:
        return {shard: self._places[shard][2] for shard in self._stamps}

    def _of(self, shards: Iterable[str]) -> pa.Table:
        """With no copy. Neighbours in a block stay one chunk."""
        runs: list[_Place] = [(self._places[next(iter(self._stamps))][0], 0, 0)]
        for block, first, count in map(self._places.__getitem__, shards):
            last_block, last_first, last_count = runs[-1]
            if block is last_block and first == last_first + last_count:
                runs[-1] = block, last_first, last_count + count
            elif count:
                runs.append((block, first, count))
        return pa.concat_tables(block.slice(first, count) for block, first, count in runs[not runs[0][2] :] or runs)
