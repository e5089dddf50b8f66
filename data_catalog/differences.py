"""Which videos have other rows in one version of a table than in another."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import only


def differing_videos(old: pa.Table, new: pa.Table) -> set[str]:
    """A column that only one version has counts as null in the other. Rows of no video are ignored."""
    before, after = (_row_counts(rows) for rows in (old, new))
    alike = {video_id for video_id, count in before.items() if after.get(video_id) == count}
    differing = (before.keys() | after.keys()) - alike
    if alike:
        old, new = (only(rows, "video_id", alike).sort_by("video_id") for rows in (old, new))  # a stable sort
        for name in {*old.column_names, *new.column_names}:
            unequal = np.fromiter(_unequal(_column(old, name), _column(new, name)), np.int64)
            differing.update(old["video_id"].take(unequal).to_pylist())
    return differing


def _row_counts(rows: pa.Table) -> dict[str, int]:
    counts = pc.value_counts(rows["video_id"].drop_null())
    return dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True))


def _column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    return rows[name] if name in rows.column_names else pa.chunked_array([pa.nulls(len(rows))])


def _unequal(old: pa.ChunkedArray, new: pa.ChunkedArray) -> Iterator[int]:
    if not old.equals(new):
        for row, (before, after) in enumerate(zip(old.to_pylist(), new.to_pylist(), strict=True)):
            if repr(before) != repr(after):  # by which NaN equals NaN, and 3 differs from 3.0
                yield row
