"""Scoring search against captions: where does each caption's own video, or clip, rank?"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.captions import Caption, CaptionFile, read_captions
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.names import AmbiguousNameError, VideoNames, removed_copies
from reelmill.data_catalog.sentences import clips_of
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.models.vectors import starts_of
from reelmill.tasks.evaluate import recall
from reelmill.tasks.evaluate.mentioned import Lifts, lift, lifts_of
from reelmill.tasks.evaluate.scores import Exhibit, Scores, distinct_ids
from reelmill.tasks.search.exact import Scored, rank, score
from reelmill.tasks.search.query import By
from reelmill.tasks.search.spaces import cosine_scale, encode_texts, identity_of

WORST_SHOWN = 8
ABSENT_NAMED = 20

TiedCaption = tuple[Caption, str | None]  # with its video's id, if that can be searched


def captioned(store: Store, features: Sequence[str], file: CaptionFile) -> tuple[list[TiedCaption], pa.Table]:
    """The rows that have a text, and every searchable video that the file names, with a text or without."""
    captions = read_captions(file)
    videos = searchable(store, *features)
    names = VideoNames(store)
    gone = naming_removed(store, {caption.video for caption in captions})
    live = set(videos["video_id"].to_pylist())
    ids = {name: found if (found := names.find(name)) in live else None for name in {c.video for c in captions}}
    queries = [(caption, ids[caption.video]) for caption in captions if caption.text and caption.video not in gone]
    if not any(video_id for _, video_id in queries):
        raise InputError(
            f"{file.path}: none of its captions is for a video in {store.url} (the first names "
            f"{captions[0].video!r}); check the video column, or run reelmill on those videos"
        )
    return queries, only(videos, "video_id", filter(None, ids.values()))


def naming_removed(store: Store, names: Iterable[str]) -> set[str]:
    """Their labels are left out, or each run's scores would bring them back into the catalog."""
    if not (copies := removed_copies(store)):
        return set()
    catalogued = VideoNames(store)
    removed = VideoNames(store, copies)

    def is_removed(name: str) -> bool:
        try:
            return bool(removed.find(name))
        except AmbiguousNameError:
            return True

    return {name for name in names if is_removed(name) and not catalogued.find(name)}


def absentees(names: Sequence[str]) -> dict[str, object]:
    return {"absent": len(names), "absent_videos": list(dict.fromkeys(names))[:ABSENT_NAMED]}


def evaluate_retrieval(store: Store, space: EncoderSettings, file: CaptionFile, *, by: By, frozen: bool) -> Scores:
    """With `frozen`, only the videos that the file names compete, however the archive grows."""
    encoder = identity_of(space)
    queries, named = captioned(store, [encoder.name], file)
    candidates = named if frozen else searchable(store, encoder.name)
    found = [row for row, (_, video_id) in enumerate(queries) if video_id]
    texts = [queries[row][0].text for row in found]
    vectors = encode_texts(store, encoder, texts)
    lifts = lifts_of(store, encoder.name, candidates, texts, vectors, by, cosine_scale(store, space))
    ranks = np.full(len(queries), np.inf)
    ranks[found] = exact_ranks(store, encoder.name, candidates, [queries[row] for row in found], vectors, by, lifts)
    is_known = vectors.any(axis=1)
    is_known[[query for own in lifts.values() for query, *_ in own]] = True
    ranks[np.array(found)[~is_known]] = np.inf  # search refuses a query of which it knows no word

    worst = np.argsort(-ranks[found], kind="stable")[: min(WORST_SHOWN, np.count_nonzero(ranks[found] > 1))]
    exhibits = []
    for place, hits in zip(worst, rank(store, encoder.name, candidates, vectors[worst], by, 3), strict=True):
        caption, video_id = queries[found[place]]
        wanted = rank(store, encoder.name, only(named, "video_id", [video_id]), vectors[[place]], "clip", 1)[0]
        clip = wanted[0]["clip"] if caption.start_s is None else clips_of(caption).start
        pictures = [(f"found {number}", hit["video_id"], hit["clip"]) for number, hit in enumerate(hits, 1)]
        outcome = f"rank {ranks[found[place]]:,.0f}"
        exhibits.append(Exhibit(caption.text, outcome, [("wanted", wanted[0]["video_id"], clip), *pictures]))

    count = len(candidates) if by == "video" else int(candidates["clips"].to_numpy().sum())
    details = {
        "candidates": count,
        **absentees([caption.video for caption, video_id in queries if not video_id]),
        "curve": recall.curve(ranks, count),
    }
    query_ids = distinct_ids(f"{caption.video}: {caption.text}" for caption, _ in queries)
    groups = [video_id or caption.video for caption, video_id in queries]
    return Scores(f"search-by-{by}", query_ids, groups, recall.per_query(ranks), details, exhibits)


def exact_ranks(
    store: Store,
    encoder: str,
    candidates: pa.Table,
    queries: Sequence[TiedCaption],
    vectors: np.ndarray,
    by: By,
    lifts: Lifts,
) -> np.ndarray:
    """Two passes, neither of which keeps a score: the first finds each right answer's, the second its rivals."""
    right = np.full(len(queries), np.inf, np.float32)
    ranks = np.ones(len(queries))
    for scored in score(store, encoder, only(candidates, "video_id", {v for _, v in queries}), vectors, by):
        for column, rows in _right_answers(lift(scored, lifts, by), queries, by):
            right[scored.queries.start + column] = scored.scores[rows, column].max()
    for scored in score(store, encoder, candidates, vectors, by):
        for column, rows in _right_answers(lift(scored, lifts, by), queries, by):
            scored.scores[rows, column] = -np.inf
        ranks[scored.queries] += recall.rivals(scored.scores, right[scored.queries])
    return np.where(np.isfinite(right), ranks, np.inf)


def _right_answers(scored: Scored, queries: Sequence[TiedCaption], by: By) -> Iterator[tuple[int, slice]]:
    places = {video_id: place for place, video_id in enumerate(scored.block.videos["video_id"].to_pylist())}
    clips = scored.block.clips
    starts = starts_of(clips)
    for column, (caption, video_id) in enumerate(queries[scored.queries]):
        if (place := places.get(video_id)) is None:
            continue
        if by == "video":
            yield column, slice(place, place + 1)
            continue
        if rows := range(starts[place], starts[place] + clips[place])[clips_of(caption)]:
            yield column, slice(rows.start, rows.stop)
