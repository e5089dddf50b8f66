"""The engine on a catalog that is large enough to be searched by estimates, against formulas written out here."""

from collections import Counter

import numpy as np
import pytest
from support.made_catalog import add_videos, unit

import reelmill
from reelmill.data_catalog import writer
from reelmill.data_catalog.store import open_store
from reelmill.tasks.ingest import batches
from reelmill.tasks.search import index
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query

DIM = 320
SHOT = 3
RANDOM = np.random.default_rng(0)
SPREAD = np.arange(1, DIM + 1) ** -0.4
TEXTS = dict(zip("abcn", unit(RANDOM.normal(size=(4, DIM))), strict=True))
TEXTS["n"] = np.eye(DIM, dtype=np.float32)[-1]  # a direction in which the catalog hardly varies


def footage(clips):
    shots = RANDOM.normal(size=(clips, DIM))[np.arange(clips) // SHOT]
    return unit((RANDOM.normal(size=DIM) + shots + RANDOM.normal(0, 0.4, (clips, DIM))) * SPREAD)


VIDEOS = {f"v{n:03d}": footage(clips) for n, clips in enumerate([1, 2, 3000, *RANDOM.integers(1, 120, 110)])}
CLIPS = [(video, clip) for video, vectors in VIDEOS.items() for clip in range(len(vectors))]
VECTORS = np.concatenate(list(VIDEOS.values())).astype(np.float16).astype(np.float32)


@pytest.fixture(scope="module")
def small_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "SHARD_CLIPS", 1500)
        patch.setattr(writer, "SEGMENT_SHARDS", 2)
        patch.setattr(index, "CODES_FROM_CLIPS", 2000)
        yield


@pytest.fixture(scope="module")
def engine(tmp_path_factory, tiny, small_parts):
    store = add_videos(tmp_path_factory.mktemp("engine") / "catalog", tiny, VIDEOS, SHOT)
    assert len(open_corpus(store).segments) > 2
    return engine_of(store)


def engine_of(store):
    return Engine(open_corpus(store), vectors=TEXTS)


def assert_ranks(hits, scores, top, admits=lambda video, clip: True):
    expected = [row for row in np.argsort(-scores, kind="stable") if admits(*CLIPS[row])][:top]
    assert [hit["score"] for hit in hits] == pytest.approx(scores[expected], abs=1e-4)
    assert [hit["score"] for hit in hits] == pytest.approx(
        [scores[CLIPS.index((h["video_id"], h["clip"]))] for h in hits], abs=1e-4
    )


def chained(texts, context):
    first = 1 + VECTORS @ TEXTS[texts[0]]
    if len(texts) == 1:
        return first
    rest = chained(texts[1:], context)
    ahead = (rest[row + 1 :][: min(context, len(VIDEOS[video]) - clip - 1)] for row, (video, clip) in enumerate(CLIPS))
    return first * [max(following, default=1) for following in ahead]


@pytest.mark.parametrize("text", TEXTS)
def test_estimates_lead_to_the_exact_top(engine, text):
    assert_ranks(engine.search(Query(q=text, top=200)), VECTORS @ TEXTS[text], 200)


@pytest.mark.parametrize(("texts", "context"), [("ab", 1), ("ab", 5), ("ab", 10), ("bac", 2)])
def test_a_temporal_query_follows_the_papers_formula_within_each_video(engine, texts, context):
    assert_ranks(engine.search(Query(q=" >> ".join(texts), context=context, top=100)), chained(texts, context), 100)


@pytest.mark.parametrize("top", [20, 1000])
def test_presentation_filters_keep_the_best_of_each_video_and_shot(engine, top):
    shots = Counter()
    videos = Counter()

    def admits(video, clip):
        shots[video, clip // SHOT] += 1
        videos[video] += shots[video, clip // SHOT] == 1
        return shots[video, clip // SHOT] == 1 and videos[video] <= 3

    assert_ranks(engine.search(Query(q="a", top=top, per_video=3, per_shot=1)), VECTORS @ TEXTS["a"], top, admits)


def test_videos_rank_as_in_the_evaluation(engine):
    from reelmill.data_catalog.stored_features import searchable
    from reelmill.tasks.search.exact import rank

    store = engine.corpus.store
    name = engine.corpus.encoder.name
    (expected,) = rank(store, name, searchable(store, name), TEXTS["b"][None], "video", 30)
    found = engine.search(Query(q="b", by="video", top=30))
    assert [hit["video_id"] for hit in found] == [hit["video_id"] for hit in expected]
    assert [hit["score"] for hit in found] == pytest.approx([hit["score"] for hit in expected], abs=1e-5)


def test_paths_and_dates_filter(engine):
    scores = VECTORS @ TEXTS["a"]
    assert_ranks(engine.search(Query(q="a", path="V01?.*4")), scores, 10, lambda video, _: video.startswith("v01"))
    assert_ranks(
        engine.search(Query(q="a", since="1970-01-11T00:00Z", until="1970-01-13T00:00Z")),
        scores,
        10,
        lambda v, _: v in ("v010", "v011"),
    )
    assert engine.search(Query(q="a", path="v%")) == []


def test_feedback_is_somhunters_bayesian_update(engine):
    rounds = [([40, 4000], list(range(30, 60))), ([5000], [4990, 5000, 5010])]
    scores = np.exp(-42 * (1 - VECTORS @ TEXTS["a"]) / 2)
    kernel = np.exp(-(1 - VECTORS.astype(float) @ VECTORS[[*range(30, 60), 4000, 4990, 5000, 5010]].T) / 0.25)
    column = dict(zip([*range(30, 60), 4000, 4990, 5000, 5010], kernel.T, strict=True))
    for liked, shown in rounds:
        for row in liked:
            scores = scores * column[row] / (column[row] + sum(column[other] for other in shown if other not in liked))
    feedback = [
        {"liked": [CLIPS[row] for row in liked], "shown": [CLIPS[row] for row in shown]} for liked, shown in rounds
    ]
    hits = engine.search(Query(q="a", feedback=feedback, top=50, sigma=0.25))
    assert [(hit["video_id"], hit["clip"]) for hit in hits] == [CLIPS[row] for row in np.argsort(-scores)[:50]]
    assert [hit["score"] for hit in hits] == pytest.approx(np.sort(np.log(scores))[:-51:-1], abs=5e-3)


def test_feedback_outlives_a_clip_that_was_only_shown(engine):
    liked, shown = (f"{hit['video_id']}#{hit['clip']}" for hit in engine.search(Query(q="a", top=2)))
    rounds = ([{"liked": [liked], "shown": [shown, *gone]}] for gone in ([], ["0" * 32 + "#1"]))
    before, after = (engine.search(Query(q="a", feedback=feedback)) for feedback in rounds)
    assert before == after


def test_neighbours_context_and_summary(engine):
    assert_ranks(engine.search(Query(q="like:v002.mp4#7")), unit(VECTORS[10]) @ VECTORS.T, 10)
    assert [hit["clip"] for hit in engine.context("v002", 1, 2)] == [0, 1, 2, 3]
    assert [hit["clip"] for hit in engine.context("v001", 1, 5)] == [0, 1]
    clips = [hit["clip"] for hit in engine.summary("v002")]
    assert (clips == sorted(clips), len({clip // SHOT for clip in clips}) == len(clips) > 5) == (True, True)


def test_the_map_puts_like_clips_side_by_side(engine):
    cells = engine.map(Query(q="a"))
    assert max(cell["score"] for cell in cells) == engine.search(Query(q="a"))[0]["score"]
    vectors = VECTORS[[CLIPS.index((cell["video_id"], cell["clip"])) for cell in cells]]
    places = np.array([(cell["row"], cell["column"]) for cell in cells])
    apart = np.abs(places[:, None] - places).sum(axis=2)
    likeness = vectors @ vectors.T
    assert len(cells) > 40
    assert likeness[apart == 1].mean() > likeness[apart > 5].mean() + 0.05


def test_additions_rewrite_one_segment_and_removal_leaves_no_trace(folder, tiny, small_parts):
    store = add_videos(folder, tiny, VIDEOS)
    engine_of(store)
    before = set(folder.glob("_index/*/*/*"))
    add_videos(folder, tiny, {"zz-needle": TEXTS["n"][None]})
    assert len(before - set(folder.glob("_index/*/*/*"))) == 1
    assert engine_of(store).search(Query(q="n"))[0]["video_id"] == "zz-needle"
    reelmill.Catalog(folder).remove("zz-needle")
    assert engine_of(store).search(Query(q="n"))[0]["video_id"] != "zz-needle"
    assert not [path for path in folder.glob("_index/*/*/*") if b"zz-needle" in path.read_bytes()]


def test_a_remote_index_is_fetched_once(bucket, s3_log, tiny, small_parts):
    from reelmill.tasks.search.corpus import Corpus

    add_videos(f"{bucket}/catalog", tiny, dict(list(VIDEOS.items())[:3]))
    for fetches in (True, False):
        with open(s3_log) as log:
            log.read()
            assert Corpus(open_store(f"{bucket}/catalog"), None).size == 3003
            assert any("GET" in line and ".arrow" in line for line in log) == fetches


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a >> ", "step of the query is empty"),
        (">>".join("a" * 9), "limit is 8"),
        ("colour:reddish", "no colour"),
        ("colour:red@above", "a place is"),
        ("like:v001#2", "clips run from 0 to 1"),
        ("like:nothing", "no such video"),
        ("a object:dog", "objects: true"),
        ('said:"a >> b"', "speech: true"),
    ],
)
def test_a_query_that_cannot_be_answered_says_why(engine, text, message):
    with pytest.raises(reelmill.InputError, match=message):
        engine.search(Query.of(text))
