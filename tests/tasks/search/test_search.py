import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.made_catalog import unit
from support.media import write_video
from support.tables import read
from threadpoolctl import threadpool_info

import reelmill
from reelmill.data_catalog import trec
from reelmill.models.ranking.pooling import video_scores
from reelmill.tasks.ingest import batches
from reelmill.tasks.search.spaces import encode_queries
from reelmill.tasks.search.threads import one_blas_thread


def pooled(clips, query):
    weights = np.exp(clips @ query / 0.1)
    return unit((weights / weights.sum()) @ clips) @ query


@pytest.fixture
def sharded(catalog, archive, tiny, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_CLIPS", 5)
    write_video(archive / "d.mp4", [40])
    catalog.run(archive, recipe=tiny)
    return catalog


def cosines(catalog, folder, query):
    rows = read(folder, "features")
    vector = encode_queries(catalog._store, catalog._encoder(), [query])[0]
    return rows.assign(score=np.stack(rows.vector).astype(np.float32) @ vector), vector


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_process_that_is_forked_after_a_search_can_search(sharded):
    expected = sharded.search("a dog")
    fork = multiprocessing.get_context("fork")
    results = fork.SimpleQueue()
    (child := fork.Process(target=lambda: results.put(sharded.search("a dog")), daemon=True)).start()
    child.join(20)
    assert child.exitcode == 0
    assert results.get() == expected


def test_search_ranks_by_cosine_with_or_without_its_index(sharded, folder):
    rows, vector = cosines(sharded, folder, "a dog")
    best = rows.nlargest(6, "score")
    hits = sharded.search("a dog", top=6)
    assert [(hit["video_id"], hit["clip"]) for hit in hits] == list(zip(best.video_id, best["clip"], strict=True))
    assert [hit["score"] for hit in hits] == pytest.approx(list(best.score), abs=1e-5)

    by_video = sharded.search("a dog", by="video")
    assert len(by_video) == 4
    for hit in by_video:
        own = rows[rows.video_id == hit["video_id"]]
        assert hit["score"] == pytest.approx(pooled(np.stack(own.vector).astype(np.float32), vector), abs=1e-5)
        assert hit["clip"] == own.score.argmax()

    assert list(folder.glob("_index/*/*/*.arrow"))
    copy = shutil.copytree(folder, folder.with_name("copy"), ignore=shutil.ignore_patterns("_index"))
    assert reelmill.Catalog(copy).search("a dog", top=6) == hits


def test_a_scene_in_a_long_video_scores_as_its_window_does():
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(1003, 64)))
    query = unit(random.normal(size=64))
    vectors[-1] = query
    scores = video_scores(vectors, vectors @ query[:, None], np.array([3, 1000]))
    assert scores[:, 0] == pytest.approx([pooled(vectors[:3], query), pooled(vectors[-16:], query)], abs=1e-5)


@pytest.mark.parametrize("name", ["run.trec", "run.xml", "run.parquet"])
def test_topics_rank_as_single_queries_do_and_their_run_reads_back(sharded, tmp_path, name):
    (tmp_path / "topics.txt").write_text("661 a dog\n\n662 a red car, in the sea\n")
    sharded.search_topics(tmp_path / "topics.txt", top=4, out=tmp_path / name)
    run = trec.read_run(str(tmp_path / name))
    for topic, query in {"661": "a dog", "662": "a red car, in the sea"}.items():
        assert trec.in_order(run[topic]) == [f"{hit['video_id']}_{hit['clip']}" for hit in sharded.search(query, top=4)]


def test_a_shot_scores_as_its_best_clip(sharded, folder, tmp_path):
    (tmp_path / "topics.txt").write_text("1 a dog\n")
    (tmp_path / "shots.csv").write_text(
        "shot,video,start,end\nc1,c,0,4\nc2,c,4,8\na1,a,0,4\nblink,d,1.9,2\nx,unknown,0,2\n"
    )
    rows = cosines(sharded, folder, "a dog")[0].merge(read(folder, "videos"))
    a, c, d = (rows[rows.path.str.endswith(name)].score.to_numpy() for name in ("a.mp4", "c.mkv", "d.mp4"))
    results = sharded.search_topics(tmp_path / "topics.txt", shots=tmp_path / "shots.csv")
    expected = {"c1": c[:2].max(), "c2": c[2:].max(), "a1": a.max(), "blink": d[0]}
    assert {result["shot_id"]: result["score"] for result in results} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("query", "options"), [(" ", {}), ("a" * 10_001, {}), ("a", {"top": 0}), ("a", {"by": "shot"})], ids=range(4)
)
def test_a_senseless_search_is_refused(filled, query, options):
    with pytest.raises(reelmill.InputError):
        filled.search(query, **options)


def test_overlapping_searches_give_the_callers_blas_threads_back():
    def threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before = threads()
    first = one_blas_thread()
    second = one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert 1 in threads()
        other.submit(second.__exit__, None, None, None).result()
    assert threads() == before
