"""The words that a hit shows."""

from collections.abc import Sequence

import numpy as np

from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.query import MatchedWords
from reelmill.tasks.search.words import NO_MATCHES

MOST_FOR_A_HIT = 5


def words_at(corpus: Corpus, rows: np.ndarray, pages: Sequence[np.ndarray]) -> list[list[MatchedWords]]:
    """For each row, the matches in it, longest first, but for those that are part of another."""
    found: list[list[MatchedWords]] = [[] for _ in rows]
    if not pages:
        return found
    videos = corpus.video_of[rows]
    is_hit = np.zeros(len(corpus.clips), bool)
    is_hit[videos] = True
    of_hits: list[np.ndarray] = [NO_MATCHES]
    for page in pages:
        wanted: np.ndarray = is_hit.take(page["video"])
        of_hits.append(page[wanted])
    matches = np.concatenate(of_hits)
    keys = [-matches["length"], matches["video"]]
    matches = matches.take(np.lexsort(keys))
    firsts, ends = np.searchsorted(matches["video"], [videos, videos + 1])
    for hit in np.flatnonzero(ends > firsts):
        own = matches[firsts[hit] : ends[hit]]
        clip = rows[hit] - corpus.first_rows[videos[hit]]
        kept: list[np.void] = []
        for match in own[(own["first_clip"] <= clip) & (clip < own["end_clip"])]:
            if not any(_holds(other, match) for other in kept):
                kept.append(match)
                found[hit].append(corpus.words.shown(match, corpus.videos["duration_s"][videos[hit]].as_py()))
            if len(kept) == MOST_FOR_A_HIT:
                break
    return found


def _holds(one: np.void, other: np.void) -> bool:
    offset = other["place"] - one["place"]
    return bool(one["segment"] == other["segment"] and 0 <= offset <= one["length"] - other["length"])
