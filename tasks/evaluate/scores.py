"""One method's scores on one benchmark, query by query, and comparisons between two."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reelmill.data_catalog.errors import InputError
from reelmill.tasks.evaluate.statistics import interval, paired_p

MEDIAN_RANK = "median_rank"  # the one measure that is no mean, and where lower is better
QUERIES_NAMED = 10


def central(measure: str, values: np.ndarray) -> float:
    return float(np.median(values) if measure == MEDIAN_RANK else values.mean())


class Figure(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Exhibit:
    """A query that went badly, with keyframes to show: (caption, video id, clip) for each."""

    query: str
    outcome: str
    pictures: list[tuple[str, str, int]]


@dataclass(frozen=True)
class Scores:
    method: str
    query_ids: list[str]
    groups: list[str]  # the video that each query is about, or the query itself
    values: dict[str, np.ndarray]  # measure -> (queries,)
    details: dict[str, Any] = field(default_factory=dict)
    worst: list[Exhibit] = field(default_factory=list)

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        return {
            measure: Figure(
                central(measure, values),
                *interval(values, self.groups, median=measure == MEDIAN_RANK),
            )
            for measure, values in self.values.items()
        }

    def as_json(self) -> dict[str, Any]:
        return {
            **{measure: finite(figure.value) for measure, figure in self.figures.items()},
            "intervals": {measure: [finite(f.low), finite(f.high)] for measure, f in self.figures.items()},
            "queries": len(self.query_ids),
            **self.details,
        }


def finite(value: float) -> float | None:
    """JSON has no infinity, which is the median rank when most answers are absent."""
    return value if math.isfinite(value) else None


def distinct_ids(names: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    ids = []
    for name in names:
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return ids


def compare(before: Scores, after: Scores) -> dict[str, dict[str, Any]]:
    """For each mean measure: both values, `after` less `before` with its interval, p, and what got worse."""
    if odd := set(before.query_ids) ^ set(after.query_ids):
        raise InputError(
            f"a paired test needs the same queries on both sides, and {len(odd)} are on one only "
            f"(such as {min(odd)!r}); score both on the same file"
        )
    place = {query: row for row, query in enumerate(before.query_ids)}
    aligned = [place[query] for query in after.query_ids]
    result = {}
    for measure in (name for name in after.values if name in before.values and name != MEDIAN_RANK):
        differences = after.values[measure] - before.values[measure][aligned]
        result[measure] = {
            "a": float(before.values[measure].mean()),
            "b": float(after.values[measure].mean()),
            "difference": float(differences.mean()),
            "interval": interval(differences, after.groups),
            "p": paired_p(differences, after.groups),
            "worse": int((differences < 0).sum()),
            "better": int((differences > 0).sum()),
            "most_worsened": lowest(after.query_ids, differences, below=0),
        }
    return result


def lowest(query_ids: Sequence[str], values: np.ndarray, *, below: float) -> list[str]:
    return [query_ids[row] for row in np.argsort(values, kind="stable")[:QUERIES_NAMED] if values[row] < below]
