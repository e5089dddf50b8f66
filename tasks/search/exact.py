"""Scoring every clip for many sentences at once, for evaluation and for files of topics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.constants import MAX_HOURS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import Block, blocks, searchable
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.ranking.pooling import video_scores
from reelmill.models.vectors import starts_of
from reelmill.tasks.search.joined_features import dense
from reelmill.tasks.search.query import By, Hit, hit
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.search.top_k import TopK, check_top

QUERIES_AT_ONCE = 512
CLIP_STRIDE = MAX_HOURS * 3600  # more than any video has, so that a video and a clip make one number


@dataclass(frozen=True)
class Scored:
    """The scores of one block's clips or videos, for a slice of the queries."""

    block: Block
    queries: slice
    clip_scores: np.ndarray  # (clips, queries)
    scores: np.ndarray  # (clips or videos, queries)


def score(store: Store, encoder: str, videos: pa.Table, queries: np.ndarray, by: By) -> Iterator[Scored]:
    for block in blocks(store, encoder, videos):
        vectors = dense(block)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = slice(start, start + QUERIES_AT_ONCE)
            clip_scores = vectors @ queries[some].T
            scores = video_scores(vectors, clip_scores, block.clips) if by == "video" else clip_scores
            yield Scored(block, some, clip_scores, scores)


def search(store: Store, encoder: EncoderId, queries: Sequence[str], *, by: By, top: int) -> list[list[Hit]]:
    if by not in ("clip", "video"):
        raise InputError(f"by is {by!r}; give clip or video")
    return rank(store, encoder.name, searchable(store, encoder.name), encode_texts(store, encoder, queries), by, top)


def rank(store: Store, encoder: str, videos: pa.Table, queries: np.ndarray, by: By, top: int) -> list[list[Hit]]:
    check_top(top)
    tops = [TopK(top) for _ in queries]
    met: list[pa.Table] = []
    first_video = 0
    for scored in score(store, encoder, videos, queries, by):
        clips = scored.block.clips
        if scored.queries.start == 0:
            first_video += len(met[-1]) if met else 0
            met.append(scored.block.videos)
        starts = starts_of(clips)
        for column, best in enumerate(tops[scored.queries]):
            rows = best.best_rows(scored.scores[:, column])
            if by == "video":
                video = rows
                clip = np.array([scored.clip_scores[starts[v] :, column][: clips[v]].argmax() for v in rows])
            else:
                video = np.searchsorted(starts, rows, side="right") - 1
                clip = rows - starts[video]
            best.add((first_video + video) * CLIP_STRIDE + clip, scored.scores[rows, column])
    table = pa.concat_tables(met or [videos]).select(["video_id", "path", "duration_s"]).combine_chunks()
    return [_hits(table, best.ranked()) for best in tops]


def _hits(videos: pa.Table, ranked: list[tuple[float, int]]) -> list[Hit]:
    chosen = videos.take(pa.array([number // CLIP_STRIDE for _, number in ranked], pa.int64())).to_pylist()
    return [
        hit(**video, clip=number % CLIP_STRIDE, score=value)
        for video, (value, number) in zip(chosen, ranked, strict=True)
    ]
