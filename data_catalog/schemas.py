"""The catalog's tables. docs/tables.md describes each column."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

FORMAT_VERSION = 4
IMPORTED = "imported"  # the `decoder` of a video that came as features, and so has no file
HEARD = "speech"  # the `origin` of the rows of `speech` that are no subtitles
COLOUR_BYTES = 8 * 8 * 3

_TEXT = pa.string()
_SECONDS = pa.float64()
_COUNT = pa.int32()
_TIME = pa.timestamp("ns", "UTC")
_FILE = {"source": _TEXT, "path": _TEXT, "size": pa.int64(), "mtime": _TIME}
_CLIP = {"video_id": _TEXT, "clip": _COUNT}
_SEGMENT = {"video_id": _TEXT, "start_s": _SECONDS, "end_s": _SECONDS, "sentence": _TEXT}
_TIMED_TEXT = {"start_s": _SECONDS, "end_s": _SECONDS, "text": _TEXT}
_SCORE = {"run_id": _TEXT, "benchmark": _TEXT, "method": _TEXT, "measure": _TEXT, "value": pa.float64()}

# A video's rows stand in one shard, named alike in each of these and in the vector tables.
SHARDED = {
    "files": pa.schema({**_FILE, "video_id": _TEXT, "missing": pa.bool_()}),
    "videos": pa.schema(
        {
            "video_id": _TEXT,
            "path": _TEXT,
            "duration_s": _SECONDS,
            "clips": _COUNT,
            "width": _COUNT,
            "height": _COUNT,
            "size": pa.int64(),
            "codec": _TEXT,
            "timecode": _TEXT,
            "truncated": pa.bool_(),
            "missing": pa.bool_(),
            "decoder": _TEXT,
            "encoders": pa.list_(_TEXT),
            "fps": pa.float64(),
            "captured_at": _TIME,
            "track": _COUNT,
            "tracks": _COUNT,
            "decoder_version": _COUNT,
            "moved_from": pa.list_(_TEXT),
            "text_tracks": _COUNT,
        }
    ),
    "clips": pa.schema({**_CLIP, "start_s": _SECONDS, "end_s": _SECONDS, "shot": _COUNT, "contrast": pa.float32()}),
    "keyframes": pa.schema({**_CLIP, "time_s": _SECONDS, "jpeg": pa.binary()}),
    "looks": pa.schema({**_CLIP, "colours": pa.binary(COLOUR_BYTES), "flaw": _TEXT}),
    "shots": pa.schema(
        {
            "video_id": _TEXT,
            **dict.fromkeys(("shot", "start_frame", "end_frame"), _COUNT),
            **dict.fromkeys(("start_s", "end_s"), _SECONDS),
            "transition": _TEXT,
        }
    ),
    "thumbnails": pa.schema(
        {**_SEGMENT, "clips": pa.list_(_COUNT), "model": _TEXT, "preview": _TEXT, "matched": pa.bool_()}
    ),
    "objects": pa.schema(
        {**_CLIP, "label": _TEXT, **dict.fromkeys(("score", "left", "top", "right", "bottom"), pa.float32())}
    ),
    "speech": pa.schema(
        {
            "video_id": _TEXT,
            **_TIMED_TEXT,
            "origin": _TEXT,
            "language": _TEXT,
            "track": _TEXT,
            "forced": pa.bool_(),
            "words": pa.list_(pa.struct(_TIMED_TEXT)),
        }
    ),
    "sidecar_files": pa.schema({**_FILE, "video_id": _TEXT, "beside": _TEXT, "missing": pa.bool_()}),
    "screen_text": pa.schema(
        {"video_id": _TEXT, "start_s": _SECONDS, "end_s": _SECONDS, "text": _TEXT, "confidence": pa.float32()}
    ),
    "finished": pa.schema({"video_id": _TEXT, "step": _TEXT, "made_with": _TEXT, "note": _TEXT, "files": _COUNT}),
}
VECTOR_TABLES = ("features", "sentences")  # each holds a folder for every encoder

UNSHARDED = {
    "rejects": pa.schema({**_FILE, "reason": _TEXT, "message": _TEXT, "tried_with": _TEXT}),
    "removed": pa.schema({**_FILE, "video_id": _TEXT}),
    "given_sentences": pa.schema({"name": _TEXT, **_SEGMENT, "given_at": _SECONDS, "paths": pa.list_(_TEXT)}),
    "metadata": pa.schema({"video_id": _TEXT, "start_s": _SECONDS, "end_s": _SECONDS}),  # and a column for each field
    "metrics": pa.schema({**_SCORE, "low": pa.float64(), "high": pa.float64(), "recipe": _TEXT, "scored_at": _TIME}),
    "query_scores": pa.schema({**_SCORE, "query_id": _TEXT, "group": _TEXT}),
}
SCHEMAS = SHARDED | UNSHARDED
_BEFORE_THE_COLUMN = {("speech", "origin"): HEARD, ("speech", "forced"): False}


def rows(table: str, records: Iterable[Mapping[str, Any]] = ()) -> pa.Table:
    return pa.Table.from_pylist(list(records), SCHEMAS[table])


def completed(table: str, stored: pa.Table) -> pa.Table:
    """With the columns that came after these rows were written. They are null, unless the value is known."""
    for place, field in enumerate(SCHEMAS.get(table, ())):
        if field.name not in stored.column_names:
            value = pa.scalar(_BEFORE_THE_COLUMN.get((table, field.name)), field.type)
            stored = stored.add_column(place, field, pa.repeat(value, len(stored)))
    return stored


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column is null if it is new, or if its values do not fit its new type."""

    def column(field: pa.Field) -> pa.ChunkedArray | pa.Array:
        with suppress(KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return rows[field.name].cast(field.type)
        return pa.nulls(len(rows), field.type)

    return pa.table([column(field) for field in schema], schema=schema)


def vector_column(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.astype(np.float16).ravel(), vectors.shape[1])


def colour_grids(column: pa.ChunkedArray) -> np.ndarray:
    """(rows, COLOUR_BYTES) uint8."""
    array = column.combine_chunks()
    return np.frombuffer(array.buffers()[1] or b"", np.uint8).reshape(-1, COLOUR_BYTES)[array.offset :][: len(array)]


def vector_matrix(column: pa.ChunkedArray) -> np.ndarray:
    """(rows, dim) float16, without a copy where the column is in one piece."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return array.flatten().to_numpy().reshape(-1, array.type.list_size)
