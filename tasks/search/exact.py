"""Scoring every clip for many sentences at once, for evaluation and for files of topics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.constants import CLIP_SECONDS, MAX_HOURS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import Block, blocks, searchable
from reelmill.data_catalog.timecode import timecodes_at
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.ranking.pooling import video_scores
from reelmill.models.vectors import starts_of
from reelmill.tasks.search.batch_filters import BatchFilters
from reelmill.tasks.search.joined_features import dense
from reelmill.tasks.search.query import By, Hit, hit
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.search.top_k import TopK, check_top

FACTS = ("video_id", "path", "duration_s")  # of a hit's video
QUERIES_AT_ONCE = 512
CLIP_STRIDE = MAX_HOURS * 3600  # more than any video has, so that a video and a clip make one number


@dataclass(frozen=True)
class Scored:
    """The scores of one block's clips or videos, for a slice of the queries."""

    block: Block
    queries: slice
    clip_scores: np.ndarray  # (clips, queries)
    scores: np.ndarray  # (clips or videos, queries)


def score(
    store: Store, encoder: str, videos: pa.Table, queries: np.ndarray, by: By, filters: BatchFilters | None = None
) -> Iterator[Scored]:
    """What the `filters` leave out scores -inf."""
    for block in blocks(store, encoder, videos):
        vectors = dense(block)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = slice(start, start + QUERIES_AT_ONCE)
            clip_scores = vectors @ queries[some].T
            scores = video_scores(vectors, clip_scores, block.clips) if by == "video" else clip_scores
            if filters and filters.are_given:
                barred = filters.barred(block, some)
                clip_scores[barred] = -np.inf
                if by == "video":  # one that is partly left out scores as its best clip
                    starts = starts_of(block.clips)
                    best = np.maximum.reduceat(clip_scores, starts)
                    scores = np.where(np.logical_or.reduceat(barred, starts), best, scores)
            yield Scored(block, some, clip_scores, scores)


def search(
    store: Store, encoder: EncoderId, queries: Sequence[str], *, by: By, top: int, where: str = ""
) -> list[list[Hit]]:
    """Each query may hold filters, and those of `where` hold for all."""
    if by not in ("clip", "video"):
        raise InputError(f"by is {by!r}; give clip or video")
    videos = searchable(store, encoder.name)
    filters = BatchFilters(store, videos, queries, where)
    return rank(store, encoder.name, videos, encode_texts(store, encoder, filters.sentences), by, top, filters)


def rank(
    store: Store,
    encoder: str,
    videos: pa.Table,
    queries: np.ndarray,
    by: By,
    top: int,
    filters: BatchFilters | None = None,
) -> list[list[Hit]]:
    """Hits have their metadata only with `filters`."""
    check_top(top)
    tops = [TopK(top) for _ in queries]
    met: list[pa.Table] = []
    first_video = 0
    for scored in score(store, encoder, videos, queries, by, filters):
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
    table = pa.concat_tables(met or [videos]).select([*FACTS, "timecode", "fps"]).combine_chunks()
    return [_hits(table, best.ranked(), filters) for best in tops]


def _hits(videos: pa.Table, ranked: list[tuple[float, int]], filters: BatchFilters | None) -> list[Hit]:
    numbers, clips = np.divmod(np.array([number for _, number in ranked], np.int64), CLIP_STRIDE)
    chosen = videos.take(numbers)
    metadata = filters.metadata_at(chosen["video_id"], clips) if filters else [{} for _ in ranked]
    facts = (chosen[name].to_pylist() for name in FACTS)
    scores = [value for value, _ in ranked]
    return list(map(hit, *facts, clips.tolist(), scores, timecodes_at(chosen, clips * CLIP_SECONDS), metadata))
