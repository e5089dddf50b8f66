"""Scores in the catalog: `metrics/` and `query_scores/`, one file of each for a run."""

import itertools
import time
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.schemas import SCHEMAS, rows
from reelmill.data_catalog.store import FIRST_SHARD, Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.evaluate.scores import Scores

Results = Mapping[str, Sequence[Scores]]  # benchmark -> its methods, the one under test first


def figures(results: Results) -> list[dict[str, object]]:
    return [
        {"benchmark": benchmark, "method": scores.method, "measure": measure, **figure._asdict()}
        for benchmark, methods in results.items()
        for scores in methods
        for measure, figure in scores.figures.items()
    ]


def save(writer: Writer, run_id: str, recipe: str, results: Results) -> None:
    about = {"run_id": run_id, "recipe": recipe, "scored_at": time.time_ns()}
    per_query = []
    for benchmark, methods in results.items():
        for scores in methods:
            for measure, values in scores.values.items():
                labels = (pa.repeat(text, len(values)) for text in (run_id, benchmark, scores.method, measure))
                per_query.append(
                    pa.table([*labels, values, scores.query_ids, scores.groups], schema=SCHEMAS["query_scores"])
                )
    with writer.transaction():
        writer.put_rows("query_scores", [pa.concat_tables(per_query)], run_id)
        writer.put_rows("metrics", [rows("metrics", (about | figure for figure in figures(results)))], run_id)


def scored_runs(store: Store) -> list[str]:
    """Newest first."""
    return sorted(store.shards("metrics").keys() - {FIRST_SHARD}, reverse=True)


def runs_named(store: Store, name: str, most: int) -> list[str]:
    """The run with this id, or else the newest of the recipe with this name, newest first."""
    if name in (runs := scored_runs(store)):
        return [name]
    named = (run for run in runs if store.read_shard("metrics", run, ["recipe"])["recipe"][0].as_py() == name)
    if newest := list(itertools.islice(named, most)):
        return newest
    known = f"the newest are {', '.join(runs[:3])}" if runs else "score one with `reelmill evaluate`"
    raise InputError(f"{store.url}: no scored run or recipe is called {name}; {known}")


def load(store: Store, run_id: str) -> dict[tuple[str, str], Scores]:
    """By benchmark and method."""
    grouped = store.read_shard("query_scores", run_id).group_by(["benchmark", "method", "measure"], use_threads=False)
    loaded: dict[tuple[str, str], Scores] = {}
    for row in grouped.aggregate([(name, "list") for name in ("query_id", "group", "value")]).to_pylist():
        blank = Scores(row["method"], row["query_id_list"], row["group_list"], {})
        loaded.setdefault((row["benchmark"], row["method"]), blank).values[row["measure"]] = np.array(row["value_list"])
    return loaded
