"""What words add to a benchmark's scores, with the benchmark's own text left out of them.

The captions are often the catalog's sentences or titles too. They would then find their videos with any encoder.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.metadata import fields_of, read_metadata
from reelmill.data_catalog.store import Store
from reelmill.models.vectors import starts_of
from reelmill.tasks.search.exact import Scored, score
from reelmill.tasks.search.lines import BUILT_IN, METADATA, SENTENCES
from reelmill.tasks.search.mentions import LONGEST_NAME, Mention, best_clips, find_mentions
from reelmill.tasks.search.postings import Phrase
from reelmill.tasks.search.query import By
from reelmill.tasks.search.tokens import tokens_of
from reelmill.tasks.search.words import Words

Lifts = dict[str, list[tuple[int, int, float]]]  # for a video: a query's number, a clip, and the score that it gets


def mentions_of(store: Store, videos: pa.Table, texts: Sequence[str]) -> list[list[Mention]]:
    """For each text. No line counts that holds any of the texts, but for a mere name within what is said or shown."""
    words = Words(store, videos["video_id"].combine_chunks(), videos["clips"].to_numpy())
    fields = fields_of(read_metadata(store))
    own: set[tuple[int, int]] = set()
    for table in filter(words.has_lines, BUILT_IN):
        for tokens in filter(None, {tuple(tokens_of(text)) for text in texts}):
            for match in (match for page in words.find(table, Phrase(tokens), fields) for match in page):
                if table in (SENTENCES, METADATA) or len(tokens) > LONGEST_NAME or _is_whole_line(words, match):
                    own.update((match["segment"], line) for line in range(match["line"], match["last_line"] + 1))
    left_out = np.array(sorted(_key(*place) for place in own) or [-1])

    def counts(matches: np.ndarray) -> np.ndarray:
        keys = _key(matches["segment"], matches["line"])
        return np.asarray(left_out.take(left_out.searchsorted(keys), mode="clip") != keys)

    return [find_mentions(words, text, fields, counts) for text in texts]


def lifts_of(
    store: Store, encoder: str, videos: pa.Table, texts: Sequence[str], vectors: np.ndarray, by: By, scale: float
) -> Lifts:
    """It takes a pass over the videos, for each query's best picture, and the cosines of the clips that mention it."""
    mentions = mentions_of(store, videos, texts)
    if not (asked := [query for query, own in enumerate(mentions) if own]):
        return {}
    ids = videos["video_id"].to_pylist()
    by_video = defaultdict(list)
    for column, query in enumerate(asked):
        for mention in mentions[query]:
            for match in mention.matches:
                by_video[ids[match["video"]]].append((column, mention, match))
    best = np.full(len(asked), -np.inf)
    seen: dict[tuple[int, Mention], dict[tuple[str, int], float]] = defaultdict(dict)  # each clip's cosine
    for scored in score(store, encoder, videos, vectors[asked], by):
        some = scored.queries
        best[some] = np.maximum(best[some], scored.scores.max(axis=0))
        for video_id, rows in _rows_of_videos(scored):
            for column, mention, match in by_video.get(video_id, ()):
                if some.start <= column < some.stop:
                    cosines = scored.clip_scores[rows, column - some.start]
                    seen[column, mention] |= {(video_id, clip): cosines[clip] for clip in best_clips(match, cosines)}
    lifts: Lifts = defaultdict(list)
    searched = int(videos["clips"].to_numpy().sum())
    for (column, mention), clips in seen.items():
        scores = mention.lifted(np.array(list(clips.values())), best[column], scale, searched)
        for (video_id, clip), value in zip(clips, scores, strict=True):
            lifts[video_id].append((asked[column], clip, value))
    return lifts


def lift(scored: Scored, lifts: Lifts, by: By) -> Scored:
    for place, (video_id, rows) in enumerate(_rows_of_videos(scored) if lifts else ()):
        for query, clip, value in lifts.get(video_id, ()):
            if scored.queries.start <= query < scored.queries.stop:
                at = place if by == "video" else rows.start + clip, query - scored.queries.start
                scored.scores[at] = max(scored.scores[at], value)
    return scored


def _rows_of_videos(scored: Scored) -> list[tuple[str, slice]]:
    starts = starts_of(scored.block.clips)
    rows = map(slice, starts, starts + scored.block.clips)
    return list(zip(scored.block.videos["video_id"].to_pylist(), rows, strict=True))


def _is_whole_line(words: Words, match: np.void) -> bool:
    return len(tokens_of(words.written(match)[0])) == int(match["length"])


def _key[T: (int, np.ndarray)](segment: T, line: T) -> T:
    return (segment << 32) + line
