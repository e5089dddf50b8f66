"""An outside step's operator, `name:word`. It reads only the catalog, so it works where the step is not installed."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.schemas import conformed
from reelmill.models.vectors import spans
from reelmill.models.words import words_of
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.query import WordFilter

LEAST_SCORE = 1e-6  # a row that is there counts, whatever its score


def sureness(corpus: Corpus, wanted: WordFilter) -> np.ndarray:
    """(rows,): the best `score` among each clip's rows that have these words in this order, or 0 if none has."""
    if wanted.step not in corpus.text_columns:
        raise InputError(f"the catalog has no step {wanted.step} to search; turn it on under `steps:`, and run again")
    if not (words := words_of(wanted.phrase)):
        raise InputError(f"{wanted.step}:{wanted.phrase} has no word in it; give the words to look for")
    rows = _searchable_rows(corpus, wanted.step)
    found = rows.filter(pc.match_substring(rows["words"], _spaced(words)))
    lengths = found["clips"].to_numpy()
    best = np.zeros(corpus.size, np.float32)
    np.maximum.at(best, spans(found["first_row"].to_numpy(), lengths), np.repeat(found["score"].to_numpy(), lengths))
    return best


@functools.lru_cache(8)
def _searchable_rows(corpus: Corpus, step: str) -> pa.Table:
    """A row stands for its `clip`, or else from `start_s` to `end_s`, or else for its whole video."""
    rows = _stored_rows(corpus, step)
    rows = rows.append_column("video", pc.index_in(rows["video_id"], corpus.video_ids))
    rows = rows.filter(pc.and_(rows["video"].is_valid(), rows["text"].is_valid()))
    videos = rows["video"].to_numpy()
    last = corpus.clips[videos] - 1
    start_s = pc.coalesce(pc.multiply(rows["clip"], CLIP_SECONDS), rows["start_s"])
    end_s = pc.if_else(rows["clip"].is_valid(), start_s, pc.coalesce(rows["end_s"], start_s))
    firsts = np.clip(np.nan_to_num(start_s.to_numpy()) // CLIP_SECONDS, 0, last).astype(int)
    ends = np.clip(np.ceil(np.nan_to_num(end_s.to_numpy(), nan=np.inf) / CLIP_SECONDS), firsts + 1, last + 1)
    texts = rows["text"].unique()
    words = pa.array([_spaced(words_of(text)) for text in texts.to_pylist()], pa.string())
    return pa.table(
        {
            "words": words.take(pc.index_in(rows["text"], texts)),
            "first_row": corpus.first_rows[videos] + firsts,
            "clips": ends.astype(int) - firsts,
            "score": np.nan_to_num(rows["score"].to_numpy(), nan=1).clip(LEAST_SCORE).astype(np.float32),
        }
    )


def _stored_rows(corpus: Corpus, step: str) -> pa.Table:
    """Only the columns that search knows, with nulls where the step has none."""
    numbers = dict.fromkeys(("clip", "start_s", "end_s", "score"), pa.float64())
    schema = pa.schema({"video_id": pa.string(), "text": pa.string(), **numbers})
    stored_names = ["video_id", corpus.text_columns[step], *numbers]
    shards = (corpus.store.read_shard(step, shard, stored_names) for shard in corpus.store.shards(step))
    renamed = (
        pa.table(
            {name: rows[old] for name, old in zip(schema.names, stored_names, strict=True) if old in rows.schema.names}
        )
        for rows in shards
    )
    return pa.concat_tables([schema.empty_table(), *(conformed(rows, schema) for rows in renamed)])


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
