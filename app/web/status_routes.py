"""The catalog's totals, runs and rejects, and which of the page's tools it can serve."""

from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from reelmill.data_catalog.run_records import report_name
from reelmill.data_catalog.runs import seconds_taken, started_at
from reelmill.tasks.report.status import newest_rejects, status
from reelmill.tasks.search.conditions import labels_of, rows_of
from reelmill.tasks.search.corpus import below_source
from reelmill.web.basket_routes import LIMITS
from reelmill.web.site import Visit, Visiting

REJECTS_OF_A_REASON = 100
SHOWN_TO_ALL = ("run_id", "outcome", "step", "processed", "skipped", "rejected", "pending")

router = APIRouter(prefix="/api")


@router.get("/status")
def catalog_status(visit: Visiting) -> JSONResponse:
    site = visit.site
    state = status(site.store)
    rejects = site.store.read("rejects")
    listed = newest_rejects(rejects, REJECTS_OF_A_REASON)
    return JSONResponse(
        {
            **state,
            **({"catalog": None} if visit.guest else {}),
            "runs": [_run(visit, run) for run in state["runs"]],
            "rejected_files": [_reject(visit, row) for row in listed],
            "rejects_left_out": len(rejects) - len(listed),
            "objects": labels_of(visit.corpus),
            "speech": bool(len(rows_of(visit.corpus, "speech"))),
            "textual_tasks": site.tasks.has_descriptions(),
            "logs_searches": site.tasks.log_searches,
            "basket": LIMITS,
        }
    )


def _run(visit: Visit, run: dict[str, Any]) -> dict[str, Any]:
    run_id = run["run_id"]
    has_ended = run["outcome"] not in ("running", "died")
    return {
        **({key: run[key] for key in SHOWN_TO_ALL} if visit.site.hides_messages(guest=visit.guest) else run),
        "failed": bool(run["failures"]),
        "started_at": datetime.fromtimestamp(started_at(run_id), UTC).isoformat(),
        "duration_s": round(seconds_taken(run["steps_s"]), 3) if has_ended else None,
        "report": report_name(run_id) if visit.site.report(run_id, guest=visit.guest) else None,
    }


def _reject(visit: Visit, row: dict[str, Any]) -> dict[str, str]:
    return {
        "path": below_source(row["source"], row["path"]) if visit.guest else row["path"],
        "reason": row["reason"],
        "message": row["message"].replace(row["source"], "") if visit.guest else row["message"],
    }
