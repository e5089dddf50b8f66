from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.made_catalog import add_videos
from support.tables import read

import reelmill
from reelmill.data_catalog.search_log import TABLES
from reelmill.data_catalog.store import open_store
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search import spaces
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.study import report, task_registry
from reelmill.tasks.study.analysis import Analysis, _share_interval
from reelmill.tasks.study.likeness import Likeness
from reelmill.tasks.study.scenes import described_scenes

WORDS = "red green blue dark bright dog cat man woman car sky sea".split()


@pytest.fixture
def world(folder, tmp_path, tiny):
    """Twelve videos of four scenes. Each scene lies near its three captions, as the model encodes them."""
    store = open_store(folder)
    random = np.random.default_rng(0)
    rows = []
    for video, scene in np.ndindex(12, 4):
        rows += [(f"v{video}", 6 * scene, 6 * scene + 6, " ".join(random.choice(WORDS, 3))) for _ in range(3)]
    (captions := pd.DataFrame(rows, columns=["video", "start", "end", "caption"])).to_csv(tmp_path / "captions.csv")
    texts = spaces.encode_texts(store, encoder_of(recipes.choose_recipe(store, str(tiny))), list(captions.caption))
    scenes = (texts - texts.mean(axis=0)).reshape(12, 4, 3, -1).mean(axis=2)
    add_videos(
        folder, tiny, {f"v{n}": v.repeat(3, axis=0) + random.normal(0, 0.003, (12, 32)) for n, v in enumerate(scenes)}
    )
    return reelmill.data_catalog.captions.CaptionFile(str(tmp_path / "captions.csv"))


def test_simulated_users_follow_their_strategies_repeatably_and_the_report_says_so(catalog, folder, tmp_path, world):
    strategies = {
        "patient": "then: scroll\ndepth: 15\noverlook: 0\nper_video: 0\nper_shot: 0",
        "blind": "then: [temporal, feedback, map]\noverlook: 1",
    }
    for name, text in strategies.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    options = {"strategies": [*(tmp_path / f"{name}.yaml" for name in strategies), "mixed"], "tasks": 8, "seed": 3}
    result, again = (catalog.simulate(world.path, **options, workers=workers) for workers in (2, 1))
    assert result["solved"] == again["solved"]
    patient, blind, _ = result["solved"]
    assert (patient["solved"], blind["solved"], 0.3 < blind["high"] < 0.4, blind["p_against_first"] < 0.05) == (
        1,
        0,
        True,
        True,
    )
    assert "No people took part" in Path(result["report"]).read_text()

    tasks, lists = (read(result["logs"], table) for table in ("tasks", "lists"))
    assert "".join(lists[lists.task_id == "blind-0"].type) in ("tTOTOTO", "ttOtOtO")
    for task in tasks.query("strategy == 'patient'").itertuples():
        ((_, logged),) = lists[lists.task_id == task.task_id].iterrows()
        assert task.solved_s == pytest.approx(12 + (logged.scene_rank - 1) // 15 + 0.4 * logged.scene_rank)
        hits = catalog.search(
            **reelmill.tasks.search.query.Query.model_validate_json(logged["query"]).model_dump(exclude={"q"})
        )
        assert [(hit["video_id"], hit["clip"]) for hit in hits] == list(
            zip(logged.video_ids, logged.clips, strict=True)
        )
    assert read(result["logs"], "analysis/recall_by_rank.parquet").ranking.nunique() == 8

    (folder / "simulations" / ".DS_Store").touch()
    next(Path(result["logs"]).glob("actions/*")).unlink()  # as a kill between two tables leaves it
    catalog.remove(gone := tasks.video_id[0])
    assert gone not in set(read(result["logs"], "tasks").video_id)
    assert set(read(result["logs"], "lists").task_id) == set(read(result["logs"], "tasks").task_id)


def test_likeness_comes_from_captions_and_not_from_the_searched_vectors(folder, world):
    corpus = open_corpus(open_store(folder))
    scenes = described_scenes(corpus, world)
    for segment in corpus.segments:
        segment.vectors = None
    words = [set(" ".join(scene.captions).split()) for scene in scenes]
    likeness = Likeness(corpus, scenes).to(scenes[0], np.array([scene.rows(corpus)[0] for scene in scenes]))
    assert likeness.argmax() == 0
    assert np.corrcoef(likeness, [len(words[0] & other) / len(words[0] | other) for other in words])[0, 1] > 0.7


def test_hints_come_with_time_and_the_clock_ends_a_task(folder, world, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(task_registry, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    tasks = task_registry.TaskRegistry(store := open_store(folder), world, log_searches=False)
    task_id = tasks.start(open_corpus(store), "textual", load=print)["task_id"]
    for now[0], hints, is_open in ((59, 1, True), (61, 2, True), (481, 3, False)):
        state = tasks.state(task_id)
        assert (len(state["hints"]), state["open"], state["answer"] is None) == (hints, is_open, is_open)
    reelmill.Catalog(folder).remove(state["answer"]["video_id"])
    with pytest.raises(reelmill.InputError, match="no such task"):
        tasks.state(task_id)


def test_the_analysis_leaves_out_running_tasks_and_lists_the_first_with_date_and_video(folder, world, monkeypatch):
    monkeypatch.setattr(report, "TASKS_LISTED", 3)
    tasks = task_registry.TaskRegistry(store := open_store(folder), world, log_searches=False)
    corpus = open_corpus(store)
    ids = [tasks.start(corpus, "textual", load=print)["task_id"] for _ in range(7)]
    tasks.record(ids[0], corpus, Query(q="dog"), np.arange(5), [])
    with pytest.raises(reelmill.InputError, match="has ended yet"):
        report.analyse(store, "logs")
    for task_id in ids[:6]:
        with tasks.working_on(task_id) as (attempt, time_s):
            attempt.acted(time_s, "give_up")
    result = report.analyse(store, "logs")
    assert (result["solved"][0]["tasks"], result["notes"]) == (6, ["Left out: 1 task still running."])
    assert list(read(folder, "logs/analysis/query_types.parquet").task_id) == ids[:6]
    page = Path(result["report"]).read_text()
    assert [f"<td>{task_id[:6]}<" in page for task_id in ids] == [True] * 3 + [False] * 4
    first = tasks.attempt(ids[0])[0].task
    assert all(text in page for text in ("first 3 of 6", first["video_id"], f"{first['started_at']:%Y-%m-%d %H:%M}"))


def test_the_tables_count_as_the_papers_figures_do():
    lists = [
        ("a", "t", None),
        ("a", "t", 50),
        ("a", "T", 80),
        ("a", "O", 2),
        ("b", "t", 9),
        ("b", "T", 3),
        ("b", "T", 3),
    ]
    log = {
        "tasks": [
            {"task_id": t, "video_id": t, "start_s": 0, "solved_s": s} for t, s in (("a", 40), ("b", None), ("c", None))
        ],
        "lists": [{"task_id": t, "time_s": n, "type": kind, "video_rank": r} for n, (t, kind, r) in enumerate(lists)][
            ::-1
        ],
        "actions": [],
    }
    analysis = Analysis({name: pa.Table.from_pylist(rows, TABLES[name]) for name, rows in log.items()})
    types = analysis.query_types().fillna({"before_submission": ""})
    assert types[["t", "T", "O", "before_submission"]].values.tolist() == [[2, 1, 1, "O"], [1, 2, 0, ""], [0, 0, 0, ""]]
    edges = analysis.transitions().set_index(["source", "target"])[["improved", "worsened", "absent", "count"]]
    assert edges.T.to_dict("list") == {
        ("start", "t"): [0, 0, 1, 2],
        ("t", "t"): [1, 0, 0, 1],
        ("t", "T"): [1, 1, 0, 2],
        ("T", "T"): [0, 0, 0, 1],
        ("T", "O"): [1, 0, 0, 1],
        ("O", "solved"): [0, 0, 0, 1],
    }
    assert list(analysis.solved().solved) == pytest.approx([0, *[1 / 3] * 4])


@pytest.mark.parametrize(("solved", "scenes", "low"), [(23, 24, 0.798), (24, 24, 0.862), (24, 12, 0.757)])
def test_an_interval_is_no_narrower_than_wilsons_on_the_distinct_scenes(solved, scenes, low):
    outcomes = (np.arange(24) < solved).astype(float)
    names = [str(task % scenes) for task in range(24)]
    assert _share_interval(outcomes, names)[0] == pytest.approx(low, abs=0.001)
