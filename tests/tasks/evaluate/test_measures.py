"""Each measure against an independent scorer, on seeded random cases."""

import csv

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import scipy.stats
from scipy.spatial import distance
from support.media import DATA, needs_data

import reelmill
from reelmill.data_catalog.annotations import read_annotations
from reelmill.data_catalog.trec import in_order
from reelmill.tasks.evaluate import recall
from reelmill.tasks.evaluate.infap import inferred_ap
from reelmill.tasks.evaluate.overlap import best_overlap
from reelmill.tasks.evaluate.statistics import interval, paired_p
from reelmill.tasks.evaluate.stitched import stitch

seeded = pytest.mark.parametrize("random", [np.random.default_rng(seed) for seed in range(10)], ids=range(10))


def trec_eval(measure, judgements, scores):
    return pytrec_eval.RelevanceEvaluator({"q": judgements}, {measure}).evaluate({"q": scores})["q"]


@seeded
def test_recall_is_trec_evals_with_ties_lost(random):
    for _ in range(20):
        scores = random.integers(0, 40, 60).astype(np.float32)
        rank = 1.0 + recall.rivals(scores[1:, None], scores[:1])
        run = {f"{row:02d}": float(score) for row, score in enumerate(scores)}  # trec_eval puts the lowest id last
        ours = recall.per_query(rank)
        theirs = trec_eval("recall.1,5,10,20,40", {"00": 1}, run)
        assert [ours[f"R@{k}"][0] for k in recall.CUTOFFS] == [theirs[f"recall_{k}"] for k in recall.CUTOFFS]
        assert ours["MRR"][0] == pytest.approx(trec_eval("recip_rank", {"00": 1}, run)["recip_rank"])


@seeded
def test_infap_is_average_precision_when_everything_is_judged(random):
    pool = {f"s{n}": (str(random.integers(3)), int(random.random() < 0.3)) for n in range(300)}
    run = {f"s{n}": float(random.integers(50)) for n in random.choice(400, 200, replace=False)}
    expected = trec_eval("map", {shot: judgement for shot, (_, judgement) in pool.items()}, run)["map"]
    assert inferred_ap(in_order(run), pool) == pytest.approx(expected, abs=1e-4)


@seeded
def test_infap_of_one_sampled_stratum_is_trec_evals(random):
    judgements = {f"s{n}": int(random.choice([-1, 0, 1])) for n in range(300)} | {"first": 0}
    # With nothing judged above a shot, NIST assumes a third are relevant and trec_eval half.
    run = {f"s{n}": random.random() for n in random.choice(400, 200, replace=False)} | {"first": 2.0}
    pool = {shot: ("1", judgement) for shot, judgement in judgements.items()}
    assert inferred_ap(in_order(run), pool) == pytest.approx(trec_eval("infAP", judgements, run)["infAP"], abs=1e-4)


@seeded
def test_f1_and_iou_are_the_best_over_annotators(random):
    for _ in range(20):
        predicted, *annotators = masks = np.array([np.isin(range(12), random.choice(12, 5)) for _ in range(5)])
        sets = [set(np.flatnonzero(mask).tolist()) for mask in masks]
        f1 = max(
            trec_eval("set_F", dict.fromkeys(map(str, a), 1), dict.fromkeys(map(str, sets[0]), 1.0))["set_F"]
            for a in sets[1:]
        )
        iou = max(1 - distance.jaccard(predicted, annotator) for annotator in annotators)
        assert best_overlap(sets[0], sets[1:]) == pytest.approx((f1, iou))


@seeded
def test_intervals_and_the_paired_test_agree_with_scipy(random):
    values = random.normal(0.1, 1, 200)
    groups = list(map(str, range(200)))
    for statistic in (np.mean, np.median):
        expected = scipy.stats.bootstrap([values], statistic, method="percentile", rng=0).confidence_interval
        assert interval(values, groups, median=statistic is np.median) == pytest.approx(expected, abs=0.04)
    exact = scipy.stats.permutation_test([values[:12]], np.mean, permutation_type="samples").pvalue
    assert paired_p(values[:12], groups[:12]) == pytest.approx(exact, abs=0.02)


def test_twenty_copies_of_each_query_make_an_interval_no_narrower():
    values = np.random.default_rng(0).random(50)
    groups = list(map(str, range(50)))
    assert interval(np.tile(values, 20), groups * 20) == pytest.approx(interval(values, groups))


def test_a_stitch_marks_its_own_videos_clips_wherever_they_fall():
    random = np.random.default_rng(0)
    places = set()
    for _ in range(200):
        made = stitch(3, np.full(9, 7), random)
        owners = [video for video, run in made.runs for _ in range(7)[run]]
        assert made.truth == {clip for clip, owner in enumerate(owners) if owner == 3}
        assert len(set(owners)) == 8
        assert 2 <= len(made.truth) <= 5
        places.add([video for video, _ in made.runs].index(3))
    assert places == set(range(8))
    assert dict(stitch(3, np.full(9, 70), random, slice(40, 42)).runs)[3] == slice(40, 42)


@needs_data
def test_the_2021_run_scores_as_nist_printed():
    result = reelmill.evaluate_avs(DATA / "trecvid-avs" / "avs.qrels.main.tv21", DATA / "trecvid-avs" / "run_RUCMM.txt")
    with open(DATA / "trecvid-avs" / "expected.tsv") as file:
        expected = {row["topic"]: row["infAP"] for row in csv.DictReader(file, delimiter="\t")}
    assert {topic: f"{value:.4f}" for topic, value in (result["topics"] | {"all": result["infAP"]}).items()} == expected


@needs_data
def test_the_content_free_baselines_reproduce_the_known_table(tmp_path):
    test = DATA / "dvtg" / "filtered_anno_test.txt"
    rows = [{**vars(annotation.segment), "clips": [1, 2, 3, 4, 5]} for annotation in read_annotations(str(test))]
    pd.DataFrame(rows).to_parquet(tmp_path / "second-to-sixth.parquet")
    methods = reelmill.evaluate_thumbnails(
        test,
        predictions=tmp_path / "second-to-sixth.parquet",
        train_annotations=DATA / "dvtg" / "filtered_anno_train.txt",
    )["methods"]
    scores = {name: (method["F1"], method["IoU"]) for name, method in methods.items()}
    assert scores["random"] == pytest.approx((0.362, 0.239), abs=0.004)
    assert scores["first-5"] == pytest.approx((0.5015, 0.3676), abs=5e-5)
    assert scores["predictions"] == pytest.approx((0.5172, 0.3845), abs=5e-5)
    assert scores["position-prior"] == pytest.approx((0.5579, 0.4173), abs=0.004)  # its pooling of lengths is not known
