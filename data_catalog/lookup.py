"""Which shards may hold a value of a text column, at a cost that does not grow with the catalog."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

MOST_ADDED = 50_000
ROWS_AT_ONCE = 65_536


class ShardLookup:
    """It forgets nothing, so it may name a shard that has since lost the value."""

    def __init__(self, rows: pa.Table, column: str, counts: dict[str, int]) -> None:
        """`counts` says how many of the rows each shard has, in their order."""
        pieces = (rows[column].slice(first, ROWS_AT_ONCE).to_pylist() for first in range(0, len(rows), ROWS_AT_ONCE))
        hashes = np.concatenate([_hashes([]), *map(_hashes, pieces)])
        order = hashes.argsort()
        self._hashes = hashes[order]
        self._shards = list(counts)
        self._numbers = np.repeat(np.arange(len(counts), dtype=np.int32), list(counts.values()))[order]
        self._added: dict[str, set[str]] = defaultdict(set)

    @property
    def is_worn(self) -> bool:
        """What is added takes far more room than what it was built from."""
        return len(self._added) > MOST_ADDED

    def add(self, shard: str, values: pa.ChunkedArray) -> None:
        for value in values.to_pylist():
            self._added[value].add(shard)

    def shards_with(self, values: Sequence[str]) -> set[str]:
        wanted = _hashes(values)
        firsts = self._hashes.searchsorted(wanted)
        ends = self._hashes.searchsorted(wanted, side="right")
        numbers = {number for first, end in zip(firsts, ends, strict=True) for number in self._numbers[first:end]}
        return {self._shards[number] for number in numbers}.union(*(self._added.get(value, ()) for value in values))


def _hashes(values: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(hash, values), np.int64, len(values))
