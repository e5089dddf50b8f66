"""Whether a catalog is being kept up to date, going by its own records."""

import time
from collections.abc import Iterator
from typing import Any

from reelmill.data_catalog.constants import OVERDUE_HOURS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.run_records import every_run
from reelmill.data_catalog.runs import started_at
from reelmill.data_catalog.store import Store


def archive_runs(store: Store) -> Iterator[dict[str, Any]]:
    """Newest first. An evaluation or a change of model must not pass for a night's work."""
    return (run for run in every_run(store) if run["had_sources"])


def last_ended(store: Store) -> dict[str, Any] | None:
    """A run that is under way has not yet made up for a failure."""
    return next((run for run in archive_runs(store) if run["outcome"] != "running"), None)


def check_overdue_hours(hours: float) -> None:
    if not 10 / 3600 <= hours <= 24 * 366:
        raise InputError(f"a run cannot be overdue after {hours:g} hours; give between ten seconds and a year")


def problems(store: Store, overdue_hours: float = OVERDUE_HOURS) -> list[str]:
    check_overdue_hours(overdue_hours)
    newest = next(archive_runs(store), None)
    if newest is None:
        return ["no run has read an archive into this catalog; start one with `reelmill run SOURCE`"]
    found = []
    if (ended := last_ended(store)) and ended["outcome"] != "ok":
        found.append(f"run {ended['run_id']} did not succeed: {'; '.join(ended['failures'])}")
    if (age_hours := (time.time() - started_at(newest["run_id"])) / 3600) > overdue_hours:
        remedy = "see whether it still makes progress" if newest["outcome"] == "running" else "check the schedule"
        found.append(f"a run is overdue, as the last began {age_hours:,.0f} hours ago; {remedy}")
    return found
