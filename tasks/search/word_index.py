"""The index of words: a table's lines as one run of tokens, with their postings, and when each is spoken."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.spread import Spread, in_turn
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.models.vectors import starts_of
from reelmill.tasks.search import postings
from reelmill.tasks.search.index_files import Arrays, IndexKind, lacking, write_segments
from reelmill.tasks.search.lines import read_lines, text_columns
from reelmill.tasks.search.tokens import tokenised

VERSION = 1  # raise it when folding or tokens change, too
CACHED_FROM_TOKENS = 20_000
LEAST_SCORE = 1e-6  # a row that is there counts, whatever its score


def word_indexes(store: Store) -> dict[str, IndexKind]:
    """By table. No encoder's folder has an underscore in its name."""
    return {
        table: IndexKind(
            f"words_{table}", table, (VERSION, column), functools.partial(_built, table, column), _is_large
        )
        for table, column in text_columns(store.manifest()).items()
    }


def has_unindexed_words(store: Store) -> bool:
    return bool(lacking(store, word_indexes(store).values()))


def build_word_index(writer: Writer, spread: Spread = in_turn) -> None:
    write_segments(writer, word_indexes(writer.store).values(), spread)


def _is_large(arrays: Arrays) -> bool:
    return len(arrays.get("run", ())) >= CACHED_FROM_TOKENS


def _built(table: str, column: str, store: Store, shards: Sequence[str]) -> Arrays:
    if not len(lines := read_lines(store, table, column, shards)):
        return {}
    texts = lines["text"].combine_chunks()
    tokens, counts, vocabulary = tokenised(texts)
    has_break = ~lines["runs_on"].to_numpy()
    breaks = np.cumsum(counts)[has_break]
    videos = lines["video_id"].combine_chunks().dictionary_encode()
    fields = lines["field"].combine_chunks().fill_null("").dictionary_encode()
    numbers = {
        **postings.encode(np.insert(tokens, breaks, postings.BREAK), vocabulary),
        **{name: np.insert(times, breaks, 0) for name, times in _token_times(lines, counts).items()},
        "first_tokens": starts_of(counts + has_break),
        "start_s": lines["start_s"].to_numpy(),
        "end_s": lines["end_s"].to_numpy(),
    }
    if lines["score"].null_count < len(lines):
        numbers["scores"] = np.nan_to_num(lines["score"].to_numpy(), nan=1).clip(LEAST_SCORE)
    return {
        **{name: pa.array(array) for name, array in numbers.items()},
        "texts": texts,
        "videos": videos.indices,
        "video_ids": videos.dictionary,
        "fields": fields.indices,
        "field_names": fields.dictionary,
    }


def _token_times(lines: pa.Table, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each token's word's, or its line's where the timed words do not add up to the line. None if no word is timed."""
    timed = lines["words"].combine_chunks()
    if not len(words := timed.flatten()):
        return {}
    in_word = tokenised(words.field("text"))[1]
    line_of_word = pc.list_parent_indices(timed).to_numpy()
    agrees = np.bincount(line_of_word, in_word, len(lines)) == counts
    times = {}
    for edge in ("start_s", "end_s"):
        of_tokens = np.repeat(lines[edge].to_numpy().astype(np.float32), counts)
        of_words = pc.coalesce(words.field(edge), lines[edge].take(line_of_word)).to_numpy()
        of_tokens[np.repeat(agrees, counts)] = np.repeat(of_words, in_word * agrees[line_of_word])
        times[f"token_{edge}"] = of_tokens
    return times
