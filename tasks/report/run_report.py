"""A run's report: one HTML page that needs no other file."""

import base64
import functools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import jinja2

from reelmill.data_catalog.keyframes import keyframes_of
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.lock import Lock
from reelmill.data_catalog.run_records import last_runs, report_name
from reelmill.data_catalog.runs import COUNTS, RunSummary
from reelmill.data_catalog.store import Store
from reelmill.models.vectors import evenly
from reelmill.tasks.evaluate import history
from reelmill.tasks.evaluate.scores import MEDIAN_RANK
from reelmill.tasks.report.status import newest_rejects
from reelmill.tasks.search.corpus import below_source

NIGHTS = 30
REJECTS_OF_A_REASON = 50
# The template puts whatever may name a mount or a worker in these. Text is escaped there, so it cannot spell one.
PRIVATE = re.compile(r"<!--private-->.*?<!--/private-->", re.DOTALL)
FOR_GUESTS = re.compile(r"<!--guests:(.*?)-->", re.DOTALL)


@dataclass(frozen=True)
class Chart:
    """Positions run from 0 to 1 on both axes."""

    lines: dict[str, list[tuple[float, float]]]
    x_ticks: list[tuple[float, str]]


def write_report(store: Store, lock: Lock, summary: RunSummary, results: history.Results) -> None:
    name = report_name(summary.run_id)
    with lock.held():  # so that a video removed meanwhile cannot live on here
        rejects = store.read("rejects")
        page = _template().render(
            run=summary,
            counts=COUNTS,
            results=results,
            reasons=rejects["reason"].value_counts().to_pylist(),
            rejects=newest_rejects(rejects, REJECTS_OF_A_REASON),
            earlier=[run for run in last_runs(store, NIGHTS + 1) if run["run_id"] != summary.run_id],
            trends=_trends(store, results),
            below_source=below_source,
            recall_chart=_recall_chart,
            picture=functools.partial(_keyframe, store),
        )
        with lock.replacing(name) as file:
            file.write(page.encode(errors="replace"))
    summary.report = f"{store.url}/{name}" if is_url(store.url) else Path(store.url, name).as_uri()


def for_guests(page: str) -> str | None:
    """None for a report of an older release, which marked nothing."""
    return FOR_GUESTS.sub(r"\1", PRIVATE.sub("", page)) if PRIVATE.search(page) else None


def _template() -> jinja2.Template:
    source = Path(__file__).with_name("run_report.html").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)


def _recall_chart(curve: Sequence[tuple[int, float]]) -> Chart:
    span = math.log10(max(curve[-1][0], 10))
    ticks = [(power / span, f"{10**power:,}") for power in range(int(span) + 1)]
    return Chart({"recall": [(math.log10(rank) / span, recall) for rank, recall in curve]}, ticks)


def _trends(store: Store, results: history.Results) -> dict[str, Chart]:
    if not results:
        return {}
    tables = {run_id: store.read_shard("metrics", run_id).to_pylist() for run_id in history.scored_runs(store)[:NIGHTS]}
    charts = {}
    for benchmark, (tested, *_) in results.items():
        values: dict[str, dict[str, float]] = defaultdict(dict)
        for run_id, table in sorted(tables.items()):
            for row in table:
                if (row["benchmark"], row["method"]) == (benchmark, tested.method) and row["measure"] != MEDIAN_RANK:
                    values[run_id][row["measure"]] = row["value"]
        places = {run_id: place / max(len(values) - 1, 1) for place, run_id in enumerate(values)}
        measures = [measure for measure in tested.values if measure != MEDIAN_RANK][:3]
        lines = {m: [(places[run], found[m]) for run, found in values.items() if m in found] for m in measures}
        ticks = [(x, f"{run_id[4:6]}-{run_id[6:8]}") for run_id, x in places.items()]
        charts[benchmark] = Chart(lines, evenly(ticks, 6))
    return charts


def _keyframe(store: Store, video_id: str, clip: int) -> str:
    for shard in store.find("videos", "video_id", [video_id])["shard"].to_pylist():
        for _, jpegs in keyframes_of(store, shard, [video_id]):
            return "data:image/jpeg;base64," + base64.b64encode(list(islice(jpegs, clip + 1))[-1]).decode()
    return ""
