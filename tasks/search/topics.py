"""Ranking a file of topics in one batch, in a collection's own shot ids if it has them."""

from collections import defaultdict
from typing import Any

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import Block, searchable
from reelmill.data_catalog.trec import DEPTH, Shot, read_shots, read_topics
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.search.batch_filters import BatchFilters
from reelmill.tasks.search.exact import score, search
from reelmill.tasks.search.query import By
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.search.top_k import TopK, check_top


def rank_topics(
    store: Store,
    encoder: EncoderId,
    topics_file: str,
    *,
    by: By = "clip",
    top: int = DEPTH,
    shots_file: str | None = None,
    where: str = "",
) -> list[dict[str, Any]]:
    """One result for each topic and rank. Without shots, a clip's id is `<video id>_<clip>`."""
    topics = read_topics(topics_file)
    rankings: list[list[dict[str, Any]]]
    if shots_file:
        rankings = _rank_shots(store, encoder, list(topics.values()), shots_file, top, where)
    else:
        rankings = [
            [{"shot_id": hit["video_id"] + (f"_{hit['clip']}" if by == "clip" else ""), **hit} for hit in hits]
            for hits in search(store, encoder, list(topics.values()), by=by, top=top, where=where)
        ]
    return [
        {"topic": topic, "rank": rank, **result}
        for topic, ranking in zip(topics, rankings, strict=True)
        for rank, result in enumerate(ranking, 1)
    ]


def _rank_shots(
    store: Store, encoder: EncoderId, queries: list[str], shots_file: str, top: int, where: str
) -> list[list[dict[str, Any]]]:
    """A shot scores as the best keyframe in it, or as the nearest one if it has none."""
    names = VideoNames(store)
    by_name = defaultdict(list)
    for shot in read_shots(shots_file):
        by_name[shot.video].append(shot)
    shots: dict[str | None, list[Shot]] = defaultdict(list)
    for name, its_shots in by_name.items():
        shots[names.find(name)] += its_shots
    videos = only(searchable(store, encoder.name), "video_id", filter(None, shots))
    if not len(videos):
        raise InputError(f"{shots_file}: it names no video of {store.url}; check its video column")
    check_top(top)
    tops = [TopK(top) for _ in queries]
    met: list[tuple[str, Shot]] = []
    filters = BatchFilters(store, videos, queries, where)
    vectors = encode_texts(store, encoder, filters.sentences)
    for scored in score(store, encoder.name, videos, vectors, "clip", filters):
        if scored.queries.start == 0:
            first = len(met)
            met += [
                (video_id, shot) for video_id in scored.block.videos["video_id"].to_pylist() for shot in shots[video_id]
            ]
            bounds = _clip_bounds(store, scored.block, shots)
        padded = np.vstack([scored.scores, scored.scores[-1:]])  # reduceat needs a row at the last bound
        for scores, best in zip(np.maximum.reduceat(padded, bounds)[::2].T, tops[scored.queries], strict=True):
            rows = best.best_rows(scores)
            best.add(first + rows, scores[rows])
    return [
        [
            {
                "shot_id": (shot := met[row][1]).id,
                "video_id": met[row][0],
                "start_s": shot.start_s,
                "end_s": shot.end_s,
                "score": value,
            }
            for value, row in best.ranked()
        ]
        for best in tops
    ]


def _clip_bounds(store: Store, block: Block, shots: dict[str | None, list[Shot]]) -> np.ndarray:
    """Each shot's first and end row among the block's clips, in turn."""
    keyframes = store.read_shard("keyframes", block.shard, ["video_id", "time_s"])
    all_times = keyframes["time_s"].to_numpy()
    firsts = block.first_rows_in(keyframes)
    bounds = []
    offset = 0
    for video_id, first, clips in zip(block.videos["video_id"].to_pylist(), firsts, block.clips, strict=True):
        times = all_times[first : first + clips]
        for shot in shots[video_id]:
            start, end = np.searchsorted(times, [shot.start_s, shot.end_s])
            if start == end:
                start = np.abs(times - (shot.start_s + shot.end_s) / 2).argmin()
                end = start + 1
            bounds += [offset + start, offset + end]
        offset += clips
    return np.array(bounds)
