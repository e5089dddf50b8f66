"""A catalog's figures in Prometheus's text format, which `serve` answers with and each run leaves in a file."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, cast, get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from reelmill.data_catalog.runs import COUNTS, Outcome, seconds_taken, started_at
from reelmill.data_catalog.side_files import RUNS
from reelmill.data_catalog.store import Store
from reelmill.tasks.report.health import archive_runs, last_ended
from reelmill.tasks.report.status import totals

METRICS_FILE = f"{RUNS}/reelmill.prom"
TOTALS = {
    "videos": "Videos whose files are present.",
    "clips": "Clips of those videos.",
    "missing": "Videos whose files have gone.",
    "out_of_search": "Videos that lack the live recipe's vectors.",
}


def metrics_text(store: Store) -> bytes:
    return generate_latest(cast(Any, SimpleNamespace(collect=lambda: _gauges(store))))


def write_metrics(store: Store) -> None:
    store.side_files.write_whole(METRICS_FILE, metrics_text(store))


def _gauges(store: Store) -> Iterator[GaugeMetricFamily]:
    # Its last name alone, since guests may read this.
    catalog = store.url.rpartition("/")[2].encode(errors="replace").decode()

    def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"reelmill_{name}", meaning, labels=["catalog"])
        family.add_metric([catalog], value)
        return family

    def gauge_by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
        family = GaugeMetricFamily(f"reelmill_{name}", meaning, labels=["catalog", label])
        for key, value in values.items():
            family.add_metric([catalog, key], value)
        return family

    held = totals(store)
    for name, meaning in TOTALS.items():
        yield gauge(name, meaning, held[name])
    yield gauge("footage_seconds", "Length of the videos that are present.", held["hours"] * 3600)
    yield gauge_by("reason", "rejects", "Files that cannot be used.", held["rejects"])
    success = next((run for run in archive_runs(store) if run["outcome"] == "ok"), None)
    began = started_at(success["run_id"]) if success else 0
    yield gauge("last_success_timestamp_seconds", "When the last run that succeeded began, or 0.", began)
    if newest := next(archive_runs(store), None):
        yield gauge("last_start_timestamp_seconds", "When the newest run began.", started_at(newest["run_id"]))
    if run := last_ended(store):
        outcomes = {outcome: outcome == run["outcome"] for outcome in get_args(Outcome) if outcome != "running"}
        yield gauge_by("outcome", "last_run_outcome", "1 for the way in which the last run ended.", outcomes)
        yield gauge("last_run_duration_seconds", "How long the last run's stages took.", seconds_taken(run["steps_s"]))
        yield gauge("last_run_footage_seconds", "Length of the videos that it processed.", run["footage_s"])
        yield gauge_by("kind", "last_run_items", "The counts of its summary.", {name: run[name] for name in COUNTS})
        yield gauge_by("stage", "last_run_stage_seconds", "How long each stage took.", run["steps_s"])
        yield gauge_by("step", "last_run_waiting", "What each step left for a later run.", run["waiting"])
