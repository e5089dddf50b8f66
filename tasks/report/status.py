"""A catalog's totals, and what a run on it would do."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import only, present
from reelmill.data_catalog.model_store import list_models
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.run_records import last_runs
from reelmill.data_catalog.store import Store
from reelmill.models.runtime.machine import usable_cores
from reelmill.tasks.ingest.plan import make_plan
from reelmill.tasks.lifecycle.going_live import is_searchable, videos_lacking
from reelmill.tasks.lifecycle.missing import unlisted
from reelmill.tasks.lifecycle.survey import take_survey
from reelmill.tasks.search.recipe_features import search_space, to_extract
from reelmill.tasks.search.spaces import identity_of

RUNS_SHOWN = 5
COUNTED = ["missing", "encoders", "clips", "duration_s", "truncated"]
# Until a catalog has runs of its own to go by: 720p H.264 on one core, from docs/benchmarks.md.
BYTES_PER_CORE_SECOND = 2.3e6


def status(store: Store) -> dict[str, Any]:
    manifest = store.manifest()
    videos = present(store.read("videos", COUNTED + ["path"] * bool(manifest.next)))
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
        "files": len(present(store.read("files", ["missing"]))),
        "thumbnails": len(store.read("thumbnails", ["start_s"])),
        **totals(store),
        "runs": last_runs(store, RUNS_SHOWN),
    }


def totals(store: Store) -> dict[str, Any]:
    every_video = store.read("videos", COUNTED)
    videos = present(every_video)
    reasons = store.read("rejects")["reason"].value_counts().to_pylist()
    return {
        "videos": len(videos),
        "clips": pc.sum(videos["clips"]).as_py() or 0,
        "hours": (pc.sum(videos["duration_s"]).as_py() or 0) / 3600,
        "truncated": pc.sum(videos["truncated"]).as_py() or 0,
        "missing": len(every_video) - len(videos),
        "out_of_search": int((~is_searchable(store, videos)).sum()) if search_space(store.manifest().active) else 0,
        "rejects": {reason["values"]: reason["counts"] for reason in reasons},
    }


def forecast(store: Store, sources: Sequence[str], options: RunOptions) -> dict[str, Any]:
    store.list_again()
    survey = take_survey(store, sources, options)
    listings = survey.listings
    encoders = to_extract(store, survey.recipe)
    plan = make_plan(store, listings, survey.recipe, encoders, survey.selection, retry_rejects=options.retry_rejects)
    cores = options.workers or usable_cores()
    size = sum(job.file.size for job in plan.jobs)
    runs = [run for run in last_runs(store, 30) if run["bytes"] and run["steps_s"].get("extract")]
    measured = runs and sum(run["bytes"] for run in runs) / sum(run["steps_s"]["extract"] for run in runs)
    return {
        "files": len(plan.jobs),
        "bytes": size,
        "estimated_s": round(size / (measured or BYTES_PER_CORE_SECOND * cores), 1),
        "estimated_from": "this catalog's runs" if measured else "720p footage on this many cores",
        "skipped": plan.skipped,
        "archived": len(plan.archived),
        "unusable": len(plan.unusable),
        "vanished": len(present(unlisted(store.read("files"), listings))),
    }


def newest_rejects(rejects: pa.Table, of_each_reason: int) -> list[dict[str, Any]]:
    reasons = rejects["reason"].unique().to_pylist()
    return [row for reason in reasons for row in only(rejects, "reason", [reason])[::-1][:of_each_reason].to_pylist()]
