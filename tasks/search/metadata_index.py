"""Which metadata holds for which clips.

Segments cut the videos into stretches, within which the same rows hold. A video without segments is one stretch. So
a filter's work grows with the metadata, and not with the clips.
"""

import functools
from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.metadata import fields_of
from reelmill.models.vectors import spans, starts_of
from reelmill.tasks.search.field_values import NO, YES, FieldValues

BUILT_IN = {"captured": "captured_at", "duration": "duration_s"}  # each with its column of `videos`


class Field:
    """`rows` and `stretches` are pairs, in the order of the stretches: that row of the column holds there."""

    def __init__(self, name: str, column: pa.Array, rows: np.ndarray, stretches: np.ndarray, count: int) -> None:
        self.rows = rows
        self.stretches = stretches
        self.is_list = pa.types.is_list(column.type)
        self._count = count
        cells = column.take(rows)
        items = (cells.flatten() if self.is_list else cells).dictionary_encode()
        self.values = FieldValues(name, items.dictionary)
        self.codes = items.indices.to_numpy()  # (items,) into the distinct values
        self.owners = stretches[pc.list_parent_indices(cells).to_numpy()] if self.is_list else stretches

    def meets(self, typed: str, *, negated: bool) -> np.ndarray:
        """(stretches,) bool. One that has no value meets nothing."""
        verdicts = self.values.verdicts(typed)[self.codes]
        met = np.zeros(self._count, bool)
        if negated:
            met[self.owners] = True
            met[self.owners[verdicts != NO]] = False
        else:
            met[self.owners[verdicts == YES]] = True
        return met

    def at(self, stretches: np.ndarray) -> list[Any]:
        """As JSON has them, or None. Where segments that overlap disagree, it is a list of what they say."""
        firsts = np.searchsorted(self.owners, stretches)
        counts = np.searchsorted(self.owners, stretches, side="right") - firsts
        items = as_json(self.values.distinct.take(self.codes[spans(firsts, counts)]))
        if not self.is_list and (counts == 1).all():
            return items
        own = (items[at : at + count] for at, count in zip(starts_of(counts).tolist(), counts.tolist(), strict=True))
        distinct = (list(dict.fromkeys(values)) for values in own)
        return [values[0] if len(values) == 1 and not self.is_list else values or None for values in distinct]


class MetadataIndex:
    def __init__(self, table: pa.Table, video_ids: pa.Array, videos: pa.Table, clips: np.ndarray) -> None:
        """`videos` and `clips` have a row for each of `video_ids`. That of `videos` is null if it is not live."""
        self.names = fields_of(table)
        self._videos = videos
        live_ids = pc.if_else(videos["path"].is_valid(), video_ids, None)
        numbers = pc.index_in(table["video_id"], live_ids.combine_chunks()[: len(clips) if len(table) else 0])
        self.table = table.filter(numbers.is_valid())
        owners = numbers.drop_null().to_numpy()
        start_s = self.table["start_s"].to_numpy()
        end_s = self.table["end_s"].to_numpy()
        ends_s = np.where(np.isnan(end_s), np.nan_to_num(start_s, nan=np.inf), end_s)
        self._end_ranks = np.unique(ends_s, return_inverse=True)[1]
        self._latest_first = np.lexsort((self._end_ranks, -np.nan_to_num(start_s), owners))
        first_rows = starts_of(clips)
        firsts, ends = (first_rows[owners] + clip for clip in _clips_of(start_s, end_s, clips[owners]))
        edges = np.sort(np.concatenate([first_rows, firsts, ends, [clips.sum()]]))  # np.unique hashes, and is slower
        bounds = edges[np.diff(edges, prepend=-1) > 0]
        self.starts = bounds[:-1]  # (stretches,) each one's first row of the corpus
        self.lengths = np.diff(bounds)
        self.video_of = np.searchsorted(first_rows, self.starts, side="right") - 1
        self._firsts, self._ends = np.searchsorted(bounds, [firsts, ends])
        self.field: Callable[[str], Field] = functools.cache(self._field)

    def stretches_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def _field(self, name: str) -> Field:
        if name in BUILT_IN:
            column = self._videos[BUILT_IN[name]].combine_chunks()
            stretches = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False)[self.video_of])
            rows = self.video_of[stretches]
        else:
            column = self.table[name].combine_chunks()
            rows, stretches = self._holding(column.is_valid().to_numpy(zero_copy_only=False))
        return Field(name, column, rows, stretches, len(self.starts))

    def _holding(self, is_given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of these rows with each of its stretches, but for those where one that lies within it holds."""
        given = self._latest_first[is_given[self._latest_first]]
        counts = self._ends[given] - self._firsts[given]
        rows = np.repeat(given, counts)
        stretches = spans(self._firsts[given], counts)
        order = np.argsort(stretches, kind="stable")
        # In this order, the rows before one start no earlier. So one of them lies within it if it ends no later.
        ends = self._end_ranks[rows[order]] - stretches[order] * len(self._end_ranks)
        is_innermost = np.ones(len(order), bool)
        is_innermost[1:] = ends[1:] < np.minimum.accumulate(ends)[:-1]
        return rows[order[is_innermost]], stretches[order[is_innermost]]


def _clips_of(start_s: np.ndarray, end_s: np.ndarray, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's first and end clip, as `sentences.clips_of` has them."""
    firsts = np.nan_to_num(start_s) // CLIP_SECONDS
    ends = np.where(np.isnan(end_s), np.where(np.isnan(start_s), clips, firsts + 1), np.ceil(end_s / CLIP_SECONDS))
    return np.minimum(firsts, clips).astype(int), np.minimum(ends, clips).astype(int)


def as_json(values: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us", "UTC"), safe=False)
    items: list[Any] = values.to_pylist()
    return [item.isoformat() for item in items] if items and isinstance(items[0], date) else items
