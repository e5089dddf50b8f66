"""Finding a phrase in a long run of tokens, through SQLite's FTS5.

FTS5 says which blocks of the run hold a term, and the run itself is then compared with the phrase, for all those
blocks at once. That gives each match's exact place, which FTS5's own phrase queries keep to themselves, and only the
phrase's rarest term is looked up. Two common words in a row are a term too (Lucene's "common grams"), so that even a
phrase of nothing but common words has a rare one.
"""

import functools
import hashlib
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BREAK = 0  # the token that no phrase runs over
BLOCK = 16  # tokens in a document of FTS5: one line of the CPU's cache
BLOCKS_AT_ONCE = 1 << 16
FIRST_PAGE = 2048  # blocks
COMMON_SHARE = 1 / 4096
COMMON_COUNT = 64
MOST_PAIR_TERMS = 1 << 20  # pairs share terms by a hash, which costs a few more blocks to compare


@dataclass(frozen=True)
class Phrase:
    tokens: tuple[str, ...]

    @functools.cached_property
    def hashes(self) -> np.ndarray:
        return _hashes(self.tokens)


def encode(run: np.ndarray, vocabulary: Sequence[str]) -> dict[str, np.ndarray]:
    """`run` holds places in `vocabulary`."""
    run = np.concatenate([run, np.full(BLOCK - len(run) % BLOCK, BREAK, np.int32)])
    hashes = _hashes(vocabulary)
    by_hash = np.argsort(hashes).astype(np.int32)
    word_counts = np.bincount(run, minlength=len(vocabulary))
    is_common = word_counts > max(COMMON_COUNT, len(run) * COMMON_SHARE)
    is_common[BREAK] = False
    counts = np.zeros(len(vocabulary) + min(len(run) // 8, MOST_PAIR_TERMS), np.int32)
    names = pa.array(["", *map("{:x}".format, range(1, len(counts)))])
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE VIRTUAL TABLE blocks USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii);"
            "INSERT INTO blocks(blocks, rank) VALUES ('hashsize', 1 << 27)"
        )
        for first in range(0, len(run) // BLOCK, BLOCKS_AT_ONCE):
            words = run[first * BLOCK :][: BLOCKS_AT_ONCE * BLOCK]
            following = run.take(np.arange(len(words)) + first * BLOCK + 1, mode="clip")
            pairs = _pair_term(words.astype(np.int64), following, len(vocabulary), len(counts))
            terms = np.stack([words, pairs * (is_common[words] & is_common[following])], axis=1).ravel()
            counts += np.bincount(terms, minlength=len(counts))
            blocks = pa.ListArray.from_arrays(np.arange(0, len(terms) + 1, 2 * BLOCK), names.take(terms))
            documents = enumerate(pc.binary_join(blocks, " ").to_pylist(), first)
            database.executemany("INSERT INTO blocks(rowid, terms) VALUES (?, ?)", documents)
        database.executescript("INSERT INTO blocks(blocks) VALUES ('optimize'); VACUUM")
        fts5 = np.frombuffer(database.serialize(), np.uint8)
    vocabulary_arrays = {"hashes": hashes[by_hash], "by_hash": by_hash, "is_common": is_common.view(np.uint8)}
    return {"run": run, "counts": counts, "fts5": fts5, **vocabulary_arrays}


class Postings:
    def __init__(self, arrays: dict[str, pa.Array]) -> None:
        self._run = arrays["run"].to_numpy()
        self._blocks = self._run.reshape(-1, BLOCK)
        self._counts = arrays["counts"].to_numpy()
        self._hashes = arrays["hashes"].to_numpy()
        self._by_hash = arrays["by_hash"].to_numpy()
        self._is_common = arrays["is_common"].to_numpy()
        self._fts5 = arrays["fts5"].to_numpy()
        self._lock = threading.Lock()

    def places(self, phrase: Phrase) -> Iterator[np.ndarray]:
        """Where it begins, in ascending pages that grow, so that a caller who has enough can stop."""
        found = self._hashes.searchsorted(phrase.hashes)
        if self._hashes.take(found, mode="clip").tobytes() != phrase.hashes.tobytes():
            return
        words = self._by_hash[found].tolist()
        count, term, anchor = min((self._counts[term], term, offset) for term, offset in self._terms(words))
        after = -1
        page = FIRST_PAGE
        while count and len(blocks := self._blocks_with(term, after, page)):
            within = np.flatnonzero(self._blocks.take(blocks, axis=0) == words[anchor])
            places = blocks[within // BLOCK] * BLOCK + within % BLOCK - anchor
            for offset, word in enumerate(words):
                if offset != anchor and len(places):
                    places = places[self._run.take(places + offset, mode="wrap") == word]  # the run ends in a break
            if len(places):
                yield places
            if len(blocks) < page:
                return
            after = int(blocks[-1])
            page = min(4 * page, BLOCKS_AT_ONCE)

    def _terms(self, words: list[int]) -> Iterator[tuple[int, int]]:
        """Each with its offset in the phrase."""
        for offset, word in enumerate(words):
            yield word, offset
            if offset and self._is_common[word] and self._is_common[words[offset - 1]]:
                yield _pair_term(words[offset - 1], word, len(self._hashes), len(self._counts)), offset - 1

    def _blocks_with(self, term: int, after: int, most: int) -> np.ndarray:
        """As one string, which numpy reads several times as fast as Python takes rows."""
        with self._lock:
            (blocks,) = self._database.execute(
                "SELECT group_concat(rowid, ' ') FROM "
                "(SELECT rowid FROM blocks WHERE blocks MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?)",
                (f"{term:x}", after, most),
            ).fetchone()
        return np.fromstring(blocks, np.int64, sep=" ") if blocks else np.zeros(0, np.int64)

    @functools.cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.deserialize(self._fts5.data)
        return database


def _pair_term[T: (int, np.ndarray)](first: T, second: T, words: int, terms: int) -> T:
    """Those of pairs are numbered after those of words."""
    return words + (first * 1_000_003 + second) * 257 % 2_147_483_647 % (terms - words)


def _hashes(tokens: Sequence[str]) -> np.ndarray:
    digests = (hashlib.blake2b(token.encode(), digest_size=8).digest() for token in tokens)
    return np.frombuffer(b"".join(digests), "<u8")
