"""For operators: liveness, Prometheus's figures and the runs' reports."""

import re

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from reelmill.data_catalog.run_records import report_name
from reelmill.tasks.report.metrics import metrics_text
from reelmill.web.guard import HEALTH_PATH, INLINE_POLICY

router = APIRouter()


@router.api_route(HEALTH_PATH, methods=["GET", "HEAD"])
async def healthz() -> dict[str, str]:
    """It reads nothing and needs no thread, so a slow store or a crowd of searches gets no server restarted."""
    return {"status": "ok"}


@router.get("/metrics")
def metrics(request: Request) -> Response:
    return Response(metrics_text(request.app.state.site.store), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/reports/{run_id}.html")
def report(request: Request, run_id: str) -> Response:
    site = request.app.state.site
    store = site.store
    if not (re.fullmatch(r"[0-9a-f-]{1,64}", run_id) and store.has_file(report_name(run_id))):
        raise HTTPException(404, "the catalog has no such report")
    if not (shown := site.report(run_id, guest=request.state.guest)):
        raise HTTPException(403, "this older report shows whole paths, so it is served only to local users")
    return HTMLResponse(shown, headers={"content-security-policy": INLINE_POLICY})
