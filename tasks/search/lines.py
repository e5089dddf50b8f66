"""The searchable text of each table, as lines of one form."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.metadata import fields_of
from reelmill.data_catalog.schemas import HEARD, conformed
from reelmill.data_catalog.store import Manifest, Store

SPEECH = "speech"
SCREEN_TEXT = "screen_text"
SENTENCES = "given_sentences"
METADATA = "metadata"
BUILT_IN = {SPEECH: "text", SCREEN_TEXT: "text", SENTENCES: "sentence", METADATA: ""}  # each with its text column
LONGEST_PAUSE_S = 2  # within a phrase that runs from one line of speech into the next

_TEXT = pa.large_string()
_SPAN = {"start_s": pa.float64(), "end_s": pa.float64()}
LINE = pa.schema(
    {
        "video_id": pa.string(),
        "text": _TEXT,
        **_SPAN,
        "clip": pa.float64(),
        "score": pa.float32(),
        "field": pa.string(),
        "origin": pa.string(),
        "track": pa.string(),
        "words": pa.large_list(pa.struct({**_SPAN, "text": _TEXT})),
    }
)
_OF_ANY_TABLE = ["video_id", "start_s", "end_s"]
_OF_A_STEP = ["clip", "score"]


def text_columns(manifest: Manifest) -> dict[str, str]:
    return BUILT_IN | {name: step.text_column for name, step in manifest.steps.items() if step.text_column}


def read_lines(store: Store, table: str, column: str, shards: Sequence[str]) -> pa.Table:
    """A line stands for its `clip`, or else from `start_s` to `end_s`, or else for its whole video.

    Its `runs_on` says whether a phrase may go on into the next line.
    """
    pieces = [LINE.empty_table()]
    for shard in shards:
        rows = store.read_shard(table, shard, None if table in BUILT_IN else [*_OF_ANY_TABLE, *_OF_A_STEP, column])
        pieces += _of_fields(rows) if table == METADATA else [_of_column(rows, table, column)]
    lines = pa.concat_tables(conformed(piece, LINE) for piece in pieces)
    lines = lines.filter(pc.and_(lines["video_id"].is_valid(), lines["text"].is_valid())).combine_chunks()
    start_s = pc.coalesce(pc.multiply(lines["clip"], CLIP_SECONDS), lines["start_s"])
    end_s = pc.if_else(lines["clip"].is_valid(), start_s, pc.coalesce(lines["end_s"], start_s))
    times = {"start_s": np.nan_to_num(start_s.to_numpy()), "end_s": np.nan_to_num(end_s.to_numpy(), nan=np.inf)}
    kept = {name: lines[name] for name in ("video_id", "text", "score", "field", "words")}
    return pa.table({**kept, **times, "runs_on": _runs_on(table, lines, **times)})


def _of_column(rows: pa.Table, table: str, column: str) -> pa.Table:
    wanted = _OF_ANY_TABLE + (["origin", "track", "words"] if table == SPEECH else _OF_A_STEP * (table not in BUILT_IN))
    names = {name: name for name in wanted} | {"text": column}
    return pa.table({name: rows[stored] for name, stored in names.items() if stored in rows.column_names})


def _of_fields(rows: pa.Table) -> list[pa.Table]:
    """A line for each value that is text, be it alone or in a list."""
    pieces = []
    for field in fields_of(rows):
        values = rows[field].combine_chunks()
        places = rows.select(_OF_ANY_TABLE)
        if pa.types.is_list(values.type):
            places = places.take(pc.list_parent_indices(values))
            values = values.flatten()
        if pa.types.is_string(values.type):
            pieces.append(places.append_column("text", values).append_column("field", pa.repeat(field, len(values))))
    return pieces


def _runs_on(table: str, lines: pa.Table, start_s: np.ndarray, end_s: np.ndarray) -> np.ndarray:
    def same(column: pa.ChunkedArray) -> np.ndarray:
        filled = column.fill_null("")
        return np.asarray(pc.equal(filled[:-1], filled[1:]).to_numpy())

    runs_on = np.zeros(len(lines), bool)
    if len(lines) and table == SPEECH:
        # Each track of subtitles stands alone. What is heard may move from one sound track to another.
        track = pc.if_else(pc.equal(lines["origin"], HEARD), "", lines["track"])
        follows = (start_s[1:] >= start_s[:-1]) & (start_s[1:] <= end_s[:-1] + LONGEST_PAUSE_S)
        runs_on[:-1] = same(lines["video_id"]) & same(lines["origin"]) & same(track) & follows
    if len(lines) and table == SCREEN_TEXT:  # lines that come and go together, such as a title that wraps
        runs_on[:-1] = same(lines["video_id"]) & (start_s[1:] == start_s[:-1]) & (end_s[1:] == end_s[:-1])
    return runs_on
