"""`status --check`, and the figures that a run leaves for Prometheus."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.manual import ROOT
from support.processes import cli, cli_json

import reelmill
from reelmill.data_catalog.lock import Lock
from reelmill.data_catalog.run_records import save_record
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import open_store
from reelmill.tasks.report.recording import recorded


def figures(folder):
    families = text_string_to_metric_families((folder / "_runs/reelmill.prom").read_text())
    return {(s.name.removeprefix("reelmill_"), *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.fixture
def record(folder):
    """Adds the record of a run to a catalog that has none."""
    shutil.copytree(ROOT / "tests/data_catalog/format-1", folder, ignore=shutil.ignore_patterns("_runs"))
    store = open_store(folder)
    with Lock(store.side_files) as living:

        def record(hours_ago, outcome):
            run_id = f"{datetime.now(UTC) - timedelta(hours=hours_ago):%Y%m%d-%H%M%S}-000000"
            summary = RunSummary(
                run_id=run_id,
                outcome={"died": "running", "evaluated": "ok"}.get(outcome, outcome),
                had_sources=outcome != "evaluated",
                failures=["the disk is full"] * (outcome in ("failed", "interrupted")),
            )
            save_record(store, summary, "a-writer-that-has-gone" if outcome == "died" else living.id, 0)

        yield record


@pytest.mark.parametrize(
    ("runs", "problems"),
    [
        ({}, ["no run"]),
        ({25: "ok"}, []),
        ({27: "ok"}, ["27 hours ago; check the schedule"]),
        ({30: "failed", 6: "ok"}, []),
        ({30: "ok", 6: "running"}, []),
        ({30: "ok", 6: "failed"}, ["the disk is full"]),
        ({30: "ok", 6: "interrupted"}, ["did not succeed"]),
        ({30: "ok", 6: "died"}, ["the run died"]),
        ({30: "failed", 6: "running"}, ["the disk is full"]),
        ({54: "ok", 30: "running"}, ["still makes progress"]),
        ({30: "failed", 1: "evaluated"}, ["the disk is full", "overdue"]),
    ],
    ids=str,
)
def test_a_check_finds_a_failed_dead_or_overdue_run(record, folder, runs, problems):
    for hours_ago, outcome in runs.items():
        record(hours_ago, outcome)
    state = reelmill.Catalog(folder).status(check=True)
    assert state["ok"] == (not problems)
    assert all(words in found for words, found in zip(problems, state["problems"], strict=True))


def test_only_a_check_exits_1(record, folder):
    record(100, "ok")
    status = "status", "--catalog", folder
    assert "ok" not in cli_json(*status)
    assert "overdue" in cli(*status, "--check", status=1).stderr
    assert cli_json(*status, "--check", "--overdue-hours", 170)["ok"]
    assert "nan hours" in cli(*status, "--check", "--overdue-hours", "nan", status=2).stderr


def test_a_run_of_the_first_release_counts(folder):
    shutil.copytree(ROOT / "tests/data_catalog/format-1", folder)
    (problem,) = reelmill.Catalog(folder).status(check=True, overdue_hours=1)["problems"]
    assert "overdue" in problem


def test_the_figures_show_a_run_as_soon_as_it_begins(record, folder):
    record(30, "died")
    with recorded(open_store(folder), RunSummary(run_id="20990101-000000-000000", had_sources=True)):
        shown = figures(folder)
    assert shown["last_start_timestamp_seconds", "catalog"] == 4070908800
    assert shown["last_run_outcome", "catalog", "died"] == 1


def test_each_run_leaves_its_figures(filled, folder, archive):
    first = figures(folder)
    assert (first["videos", "catalog"], first["clips", "catalog"], first["footage_seconds", "catalog"]) == (3, 9, 18)
    assert (first["last_run_items", "catalog", "processed"], first["last_run_outcome", "catalog", "ok"]) == (3, 1)
    assert filled.status(check=True)["ok"]
    with pytest.raises(reelmill.InputError):
        filled.run(archive / "unmounted")
    second = figures(folder)
    assert (second["last_run_outcome", "catalog", "ok"], second["last_run_outcome", "catalog", "failed"]) == (0, 1)
    assert second["last_success_timestamp_seconds", "catalog"] == first["last_start_timestamp_seconds", "catalog"]
    assert not filled.status(check=True)["ok"]
