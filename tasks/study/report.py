"""A log analysis, written as Parquet tables and one HTML page."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.search_log import ANALYSIS, read_log
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.wording import clock
from reelmill.tasks.search.corpus import Corpus, open_corpus
from reelmill.tasks.study import figures
from reelmill.tasks.study.analysis import PEOPLE, Analysis

TASKS_LISTED = 60
RANKS_LISTED = (1, 10, 100)


def analyse(store: Store, root: str) -> dict[str, Any]:
    """`root` is the folder of the logs, within the catalog."""
    analysis = Analysis(read_log(store.side_files, root, without_columns=("video_ids", "clips")))
    if analysis.running and not len(analysis.lists):
        raise InputError(f"{store.url}/{root}: no task with a search has ended yet; finish one, or give it up")
    if not len(analysis.lists):
        raise InputError(
            f"{store.url}/{root}: no task was searched for here; do some in the page of `reelmill serve`, "
            "or run `reelmill simulate`"
        )
    corpus = open_corpus(store)
    tables = {
        "solved": analysis.solved(),
        "query_types": _with_paths(analysis.query_types(), corpus),
        "transitions": analysis.transitions(),
        "ranks_over_time": analysis.ranks_over_time(),
        "recall_by_rank": analysis.recall_by_rank(corpus),
    }
    drawn = {
        name: getattr(figures, name)(table)
        for name, table in tables.items()
        if name != "ranks_over_time" and len(table)
    }
    drawn["searches"] = figures.searches(analysis)
    solved = tables["solved"]
    recalls = tables["recall_by_rank"]
    overall = solved[solved.unit == solved.unit.iloc[-1]].groupby("user", sort=False).tail(1)
    summary = {
        "simulated": bool((analysis.tasks.user != PEOPLE).any()),
        "notes": analysis.notes(),
        "solved": _records(overall),
        "recall": _records(recalls[recalls["rank"].isin(RANKS_LISTED)]),
    }
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = (
        jinja2.Environment(autoescape=True, trim_blocks=True)
        .from_string(source)
        .render(
            **summary,
            pictures={name: base64.b64encode(png).decode() for name, png in drawn.items()},
            tasks=_records(tables["query_types"].sort_values("started_at", kind="stable").head(TASKS_LISTED)),
            count=len(analysis.tasks),
            ranks=RANKS_LISTED,
            clock=clock,
        )
    )
    for name, table in tables.items():
        store.side_files.write_whole(f"{root}/{ANALYSIS}/{name}.parquet", table.to_parquet(index=False))
    store.side_files.write_whole(f"{root}/{ANALYSIS}/report.html", page.encode())
    return {**summary, "logs": f"{store.url}/{root}", "report": f"{store.url}/{root}/{ANALYSIS}/report.html"}


def _with_paths(tasks: pd.DataFrame, corpus: Corpus) -> pd.DataFrame:
    """Below their source. A video that can no longer be searched goes by its id."""
    paths = dict(zip(corpus.id_strings, corpus.paths(relative=True).to_pylist(), strict=True))
    return tasks.assign(path=[paths.get(video_id, video_id) for video_id in tasks.video_id])


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    table = table.replace(np.inf, np.nan)
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
