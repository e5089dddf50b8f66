"""Ranking clips and videos for sentences, exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.ranking.pooling import video_scores
from reelmill.tasks.decode.contract import CLIP_SECONDS
from reelmill.tasks.index import Block, blocks, searchable

By = Literal["clip", "video"]
MAX_TOP = 100_000
MAX_QUERY_CHARACTERS = 10_000
QUERIES_AT_ONCE = 512


class Hit(TypedDict):
    video_id: str
    path: str
    clip: int
    start_s: float
    end_s: float
    score: float


@dataclass(frozen=True)
class Scored:
    """The scores of one block's clips or videos, for a slice of the queries."""

    block: Block
    queries: slice
    clip_scores: np.ndarray  # (clips, queries)
    scores: np.ndarray  # (clips or videos, queries)


def encode_queries(encoder: EncoderId, queries: Sequence[str]) -> np.ndarray:
    for query in queries:
        if not query.strip():
            raise InputError('the query is empty; describe what is on screen, as in "a dog on a beach"')
        if len(query) > MAX_QUERY_CHARACTERS:
            raise InputError(f"the query passes the limit of {MAX_QUERY_CHARACTERS:,} characters; shorten it")
    distinct = {query: row for row, query in enumerate(dict.fromkeys(queries))}
    return load_encoder(encoder).encode_sentences(list(distinct))[[distinct[query] for query in queries]]


def score(store: Store, encoder: str, videos: pa.Table, queries: np.ndarray, by: By) -> Iterator[Scored]:
    """The one place where search and its evaluation get their scores."""
    for block in blocks(store, encoder, videos):
        vectors = block.vectors[block.rows()].astype(np.float32)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = slice(start, start + QUERIES_AT_ONCE)
            clip_scores = vectors @ queries[some].T
            scores = video_scores(vectors, clip_scores, block.clips) if by == "video" else clip_scores
            yield Scored(block, some, clip_scores, scores)


def search(store: Store, encoder: EncoderId, queries: Sequence[str], *, by: By, top: int) -> list[list[Hit]]:
    if by not in ("clip", "video"):
        raise InputError(f"by is {by!r}; give clip or video")
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"top is {top}; give a number from 1 to {MAX_TOP:,}")
    return rank(
        store, encoder.name, searchable(store, encoder.name), encode_queries(encoder, queries), by, top
    )


def rank(
    store: Store, encoder: str, videos: pa.Table, queries: np.ndarray, by: By, top: int
) -> list[list[Hit]]:
    # For each query, the best so far, as columns of score, row in `met`, and clip.
    best = [np.empty((3, 0)) for _ in queries]
    met: list[pa.Table] = []
    first_video = 0
    for scored in score(store, encoder, videos, queries, by):
        clips = scored.block.clips
        if scored.queries.start == 0:
            first_video += len(met[-1]) if met else 0
            met.append(scored.block.videos)
        starts = np.cumsum(clips) - clips
        for column, query in enumerate(range(len(queries))[scored.queries]):
            scores, kept = scored.scores[:, column], best[query]
            rows = np.flatnonzero(scores > (kept[0, -1] if kept.shape[1] == top else -np.inf))
            if not len(rows):
                continue
            rows = rows[np.argsort(-scores[rows], kind="stable")[:top]]
            if by == "video":
                video = rows
                clip = np.array([scored.clip_scores[starts[v] :, column][: clips[v]].argmax() for v in rows])
            else:
                video = np.searchsorted(starts, rows, side="right") - 1
                clip = rows - starts[video]
            kept = np.hstack([kept, [scores[rows], first_video + video, clip]])
            best[query] = kept[:, np.argsort(-kept[0], kind="stable")[:top]]
    table = pa.concat_tables(met or [videos]).select(["video_id", "path", "duration_s"]).combine_chunks()
    return [_hits(table, found) for found in best]


def _hits(videos: pa.Table, found: np.ndarray) -> list[Hit]:
    chosen = videos.take(found[1].astype(np.int64)).to_pylist()
    return [
        Hit(
            video_id=video["video_id"],
            path=video["path"],
            clip=int(clip),
            start_s=clip * CLIP_SECONDS,
            end_s=min((clip + 1) * CLIP_SECONDS, video["duration_s"]),
            score=round(value, 6),
        )
        for video, value, clip in zip(chosen, found[0].tolist(), found[2].tolist(), strict=True)
    ]
