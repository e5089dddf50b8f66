"""The catalog's memory of its runs: a file for each, which its run writes as it starts, goes on and ends."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any

from reelmill.data_catalog.lock import live_writers
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.side_files import RUNS
from reelmill.data_catalog.store import Store

REPORTS = "reports"


def save_record(store: Store, summary: RunSummary, writer_id: str, seal: int) -> None:
    """Each record has one writer, so no lock is needed. Whatever changes after the run comes after that `seal`."""
    record = {**asdict(summary), "writer": writer_id, "seal": seal}
    store.side_files.write_whole(f"{RUNS}/{summary.run_id}.json", json.dumps(record).encode())


def record_names(store: Store) -> list[str]:
    """Newest first."""
    return sorted((f"{RUNS}/{name}" for name in store.side_files.listing(RUNS) if name[:1].isdigit()), reverse=True)


def every_run(store: Store) -> Iterator[dict[str, Any]]:
    """Newest first."""
    return (_read(store, name) for name in record_names(store))


def last_runs(store: Store, count: int) -> list[dict[str, Any]]:
    return list(islice(every_run(store), count))


def seal_of(store: Store, run_id: str) -> int | None:
    """Where the run ends in the log of changes. None if its release kept no such log."""
    seal: int | None = json.loads(store.side_files.read(f"{RUNS}/{run_id}.json")).get("seal")
    return seal


def report_name(run_id: str) -> str:
    return f"{REPORTS}/{run_id}.html"


def _read(store: Store, name: str) -> dict[str, Any]:
    record = json.loads(store.side_files.read(name))
    if record.get("outcome") == "running" and record["writer"] not in live_writers(store.side_files):
        record = json.loads(store.side_files.read(name))  # it may have ended a moment ago
        if record["outcome"] == "running":
            record["outcome"] = "died"
            record["failures"].append(
                f"the run died during `{record['step']}`, as by a kill, a lack of memory or a power cut; "
                "what it had committed is kept, so run again"
            )
    record.pop("writer", None)
    record.pop("seal", None)
    record.setdefault("outcome", "failed" if record["failures"] else "ok")  # format 1 recorded only a run's end
    return {**asdict(RunSummary(step="", had_sources="discover" in record["steps_s"])), **record}
