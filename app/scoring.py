"""The Python twins of the `evaluate` commands that need no catalog."""

import os
from collections.abc import Sequence
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.trec import read_qrels, read_run
from reelmill.tasks.evaluate.avs import score_run
from reelmill.tasks.evaluate.scores import Scores, compare

Location = str | os.PathLike[str]
NEWEST_RUNS = 10  # of a catalog or a recipe, searched for each benchmark's latest scores


def evaluate_avs(qrels: Location, run: Location, *, topic_prefix: str = "") -> dict[str, Any]:
    return _scored_runs(qrels, [run], topic_prefix)[0].as_json()


def evaluate_thumbnails(
    annotations: Location,
    *,
    predictions: Location | None = None,
    train_annotations: Location | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    from reelmill.tasks.evaluate import thumbnails

    return by_method(
        thumbnails.evaluate_thumbnails(
            os.fspath(annotations),
            predictions_file=path_of(predictions),
            train_file=path_of(train_annotations),
            seed=seed,
        )
    )


def compare_runs(
    a: Location, b: Location, *, catalog: Location = "catalog", qrels: Location | None = None, topic_prefix: str = ""
) -> dict[str, Any]:
    """A paired test of `b` against `a`.

    Each is a run's id or a recipe's name in `catalog`, or a catalog, whose newest scores are taken. With
    `qrels`, each is a run file.
    """
    a = os.fspath(a)
    b = os.fspath(b)
    if qrels:
        sides = [{("avs", "run"): scores} for scores in _scored_runs(qrels, [a, b], topic_prefix)]
    else:
        sides = [_stored_scores(name, catalog) for name in (a, b)]
    comparisons = [
        {"benchmark": key[0], "method": key[1], "measure": measure, **change}
        for key in sides[0]
        if key in sides[1]
        for measure, change in compare(sides[0][key], sides[1][key]).items()
    ]
    if not comparisons:
        raise InputError(f"{a} and {b} were scored on no benchmark of the same name; score both on one")
    return {"a": a, "b": b, "comparisons": comparisons}


def by_method(methods: Sequence[Scores]) -> dict[str, Any]:
    return {"methods": {scores.method: scores.as_json() for scores in methods}}


def path_of(location: Location | None) -> str | None:
    return os.fspath(location) if location else None


def _scored_runs(qrels: Location, runs: Sequence[Location], topic_prefix: str) -> list[Scores]:
    judged = read_qrels(os.fspath(qrels))
    return [score_run(read_run(os.fspath(run)), judged, source=str(run), topic_prefix=topic_prefix) for run in runs]


def _stored_scores(name: str, catalog: Location) -> dict[tuple[str, str], Scores]:
    from reelmill.data_catalog.store import open_store
    from reelmill.tasks.evaluate import history

    if (store := open_store(name)).exists():
        runs = history.scored_runs(store)
    else:
        (store := open_store(catalog)).check_exists()
        runs = history.runs_named(store, name, NEWEST_RUNS)
    return {key: scores for run_id in runs[:NEWEST_RUNS][::-1] for key, scores in history.load(store, run_id).items()}
