"""Scoring a catalog, and the nightly gate."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.media import write_video
from support.tables import read

import reelmill
from reelmill.models.encoders.siglip import Siglip
from reelmill.tasks.ingest import batches

VIDEOS = 16


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    for number in range(VIDEOS):
        shade = (30 + 60 * (number % 4), 30 + 60 * (number // 4), 220 - 12 * number)
        write_video(folder / f"v{number}.mp4", [shade] * 3)
    return folder


@pytest.fixture
def source(originals, catalog, folder, tmp_path, tiny, monkeypatch):
    """In the tiny model, the sentence `v3` means exactly what video v3 shows. In any other, it is noise."""
    shutil.copytree(originals, tmp_path / "in")
    monkeypatch.setattr(batches, "SHARD_CLIPS", 20)
    catalog.run(tmp_path / "in", recipe=tiny)
    rows = read(folder, "features").merge(read(folder, "videos"))
    meaning = {Path(row.path).stem: row.vector.astype(np.float32) for row in rows.itertuples()}

    def encode(self, sentences, in_bulk, real=Siglip.encode_sentences):
        known = meaning if self.identity.model.endswith("tiny") else {}
        return np.stack([known.get(s.split()[0], v) for s, v in zip(sentences, real(self, sentences), strict=True)])

    monkeypatch.setattr(Siglip, "encode_sentences", encode)
    (tmp_path / "captions.csv").write_text("video,caption\n" + "".join(f"v{n},v{n} <b>\n" for n in range(VIDEOS)))
    return tmp_path / "in"


def gated(tmp_path, base, name, benchmark):
    (tmp_path / f"{name}.yaml").write_text(base.read_text() + f"benchmarks:\n- {{name: own, {benchmark}}}\n")
    return tmp_path / f"{name}.yaml"


@pytest.mark.parametrize("by", ["video", "clip"])
def test_ranks_are_those_that_search_gives(source, catalog, folder, tmp_path, by):
    queries = {f"v{n}": f"a dog {n}" for n in range(VIDEOS)}
    (tmp_path / "noise.csv").write_text("video,caption\n" + "".join(f"{v},{q}\n" for v, q in queries.items()))
    ranks = [[Path(h["path"]).stem for h in catalog.search(q, by=by, top=99)].index(v) + 1 for v, q in queries.items()]
    result = catalog.evaluate_retrieval(tmp_path / "noise.csv", by=by)
    assert list(read(folder, "query_scores").query("measure == 'median_rank'").value) == ranks
    assert (result["R@5"], result["median_rank"]) == (np.mean(np.array(ranks) <= 5), np.median(ranks))


def test_a_tie_and_an_absent_video_are_misses(source, catalog, tmp_path):
    assert catalog.evaluate_retrieval(tmp_path / "captions.csv")["R@1"] == 1
    (source / "twin.mp4").write_bytes((source / "v0.mp4").read_bytes() + b"\0\0\0\x08free")
    (source / "v1.mp4").unlink()
    catalog.run(source)
    result = catalog.evaluate_retrieval(tmp_path / "captions.csv")
    assert (result["R@1"], result["R@40"], result["absent_videos"]) == (14 / 16, 15 / 16, ["v1"])
    assert catalog.evaluate_retrieval(tmp_path / "captions.csv", frozen=True)["R@1"] == 15 / 16


def test_a_single_frame_is_judged_against_the_rest_of_its_own_video(source, catalog, tmp_path):
    write_video(source / "long.mp4", [(30, 30, 220), (250, 250, 250)])  # it opens as v0 does
    catalog.run(source)
    (tmp_path / "frames.csv").write_text("video,caption,start,end\nlong,v0,0,2\nlong,v0,2,4\n")
    assert catalog.evaluate_retrieval(tmp_path / "frames.csv", by="clip", frozen=True)["MRR"] == (1 + 1 / 2) / 2


def test_the_stitched_benchmark_is_seeded_and_position_says_nothing(source, catalog, tmp_path):
    methods = catalog.evaluate_stitched(tmp_path / "captions.csv", save=False)["methods"]
    assert methods == catalog.evaluate_stitched(tmp_path / "captions.csv", save=False)["methods"]
    assert methods != catalog.evaluate_stitched(tmp_path / "captions.csv", seed=1, save=False)["methods"]
    assert methods["zero-shot-unfiltered"]["F1"] > 0.7 > 0.3 > max(methods["random"]["F1"], methods["first-5"]["F1"])
    assert 0.4 < methods["zero-shot"]["F1"] < 2 / 3  # each video is a still, so one of its 2 or 3 clips is shown


def test_a_catalogs_thumbnails_score_the_same_from_it_and_from_its_table(source, catalog, folder, tmp_path):
    catalog.run(source, sentences=tmp_path / "captions.csv")
    (tmp_path / "labels.txt").write_text("v2\t[0,6]\tv2 <b>\t[[1, 2]]\t1\ngone\t[0,6]\tx\t[[1]]\t1\n")
    methods = catalog.evaluate_thumbnails(tmp_path / "labels.txt", predictions=folder / "thumbnails")["methods"]
    assert list(methods) == ["predictions", "zero-shot", "random", "first-5"]
    assert (
        methods["predictions"]["F1"] == methods["zero-shot"]["F1"] == pytest.approx(2 / 3 / 2)
    )  # a still's first clip


def test_a_worse_recipe_fails_the_gate_names_its_queries_and_stays_off(source, catalog, folder, tmp_path, tiny, other):
    pinned = catalog.run(source, recipe=gated(tmp_path, tiny, "good", "captions: captions.csv, floor: {r@1: 0.9}"))[
        "run_id"
    ]
    benchmark = f"captions: captions.csv, baseline: {pinned}"
    catalog.run(source, recipe=gated(tmp_path, tiny, "same", benchmark))
    with pytest.raises(reelmill.RunFailedError, match=r"fell from 1 .* queries got worse: v\d+: v\d+ <b>") as failure:
        catalog.run(source, recipe=gated(tmp_path, other, "worse", benchmark))
    assert (catalog.status()["recipe"], catalog.status()["next_recipe"]["videos_left"]) == ("same", 0)
    assert set(read(folder, "metrics").recipe) == {"good", "same", "worse"}

    (change,) = (
        c for c in reelmill.compare_runs(pinned, "worse", catalog=folder)["comparisons"] if c["measure"] == "R@1"
    )
    assert change["interval"][0] <= change["difference"] <= change["interval"][1] < 0
    assert change["p"] < 0.01

    report = Path(failure.value.summary.report.removeprefix("file://"))
    page = report.read_text()
    assert all(part in page for part in ("real time", "Recall by rank", "History", "data:image/jpeg", "&lt;b&gt;"))
    assert not re.search(r'(src|href)="(?!data:)|v\d <b>', page)
    catalog.remove(re.search(r'data-video="(\w+)"', page)[1])
    assert not report.exists()


def test_a_score_under_its_floor_fails(source, catalog, tmp_path, tiny):
    (tmp_path / "captions.csv").write_text("video,caption\nv0,v0\nv1,v15\nv15,\n")
    (failure,) = catalog.evaluate_gate(gated(tmp_path, tiny, "r", "captions: captions.csv, floor: {R@1: 0.9}"))[
        "failures"
    ]
    assert failure == "benchmark own: R@1 is 0.5, worse than its floor of 0.9. Lowest: v1: v15"


def test_a_recipe_can_name_an_ad_hoc_search_benchmark(source, catalog, tmp_path, tiny):
    (tmp_path / "topics").write_text("661 v4\n")
    (tmp_path / "qrels").write_text("1661 0 s4 1 1\n1661 0 s5 1 0\n")
    (tmp_path / "shots").write_text("shot,video,start,end\ns4,v4,0,6\ns5,v5,0,6\n")
    recipe = gated(tmp_path, tiny, "r", "kind: avs, topics: topics, qrels: qrels, shots: shots, topic_prefix: 1")
    assert [(s["measure"], s["value"]) for s in catalog.evaluate_gate(recipe)["scores"]] == [("infAP", 1)]
