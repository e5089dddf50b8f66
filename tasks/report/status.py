"""A catalog's totals, and what a run on it would do."""

from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from reelmill.data_catalog.filters import present
from reelmill.data_catalog.model_store import list_models
from reelmill.data_catalog.runs import last_runs
from reelmill.data_catalog.store import Store
from reelmill.tasks.ingest.discover import Listing
from reelmill.tasks.ingest.outcomes import Duplicate, Rejected
from reelmill.tasks.ingest.plan import Plan
from reelmill.tasks.lifecycle.recipes import videos_lacking
from reelmill.tasks.lifecycle.upkeep import vanished
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of

RUNS_SHOWN = 5
# Until a catalog has runs of its own to go by: 720p H.264 on one core, from docs/benchmarks.md.
BYTES_PER_CORE_SECOND = 2.3e6


def status(store: Store) -> dict[str, Any]:
    manifest, every_video = store.manifest(), store.read("videos")
    videos, reasons = present(every_video), store.read("rejects")["reason"].value_counts().to_pylist()
    upcoming = manifest.next and {
        "name": manifest.next.name,
        "videos_left": len(videos_lacking(store, manifest.next)),
    }
    return {
        "catalog": store.url,
        "format_version": manifest.format_version,
        "recipe": manifest.active.name,
        "encoder": identity_of(space).name if (space := search_space(manifest.active)) else None,
        "next_recipe": upcoming,
        "features": sorted(pc.list_flatten(videos["encoders"]).unique().to_pylist()),
        "models": [card.model_dump(include={"name", "kind", "revision", "validation"}) for card in list_models(store)],
        "files": len(present(store.read("files"))),
        "videos": len(videos),
        "clips": pc.sum(videos["clips"]).as_py() or 0,
        "hours": (pc.sum(videos["duration_s"]).as_py() or 0) / 3600,
        "thumbnails": len(store.read("thumbnails")),
        "truncated": pc.sum(videos["truncated"]).as_py() or 0,
        "missing": len(every_video) - len(videos),
        "rejects": {reason["values"]: reason["counts"] for reason in reasons},
        "runs": last_runs(store, RUNS_SHOWN),
    }


def forecast(store: Store, listings: Sequence[Listing], plan: Plan, cores: int) -> dict[str, Any]:
    size = sum(job.file.size for job in plan.jobs)
    runs = [run for run in last_runs(store, 30) if run["bytes"] and run["steps_s"].get("extract")]
    measured = runs and sum(run["bytes"] for run in runs) / sum(run["steps_s"]["extract"] for run in runs)
    return {
        "files": len(plan.jobs),
        "bytes": size,
        "estimated_s": round(size / (measured or BYTES_PER_CORE_SECOND * cores), 1),
        "estimated_from": "this catalog's runs" if measured else "720p footage on this many cores",
        "skipped": plan.skipped + sum(isinstance(outcome, Duplicate) for outcome in plan.settled),
        "unusable": sum(isinstance(outcome, Rejected) for outcome in plan.settled),
        "vanished": sum(len(vanished(store, listing)) for listing in listings),
    }
