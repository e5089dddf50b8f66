"""The routes for operators, and the way from Prefect to a report."""

import logging.handlers
import re

import httpx
import pytest

from reelmill.flows.runtime import stages

GUEST = {"x-forwarded-for": "192.0.2.7"}


@pytest.fixture
def stranger():
    with httpx.Client(timeout=60, trust_env=False, follow_redirects=True, headers=GUEST) as client:
        yield client


def test_only_healthz_needs_no_token(site, stranger):
    assert stranger.get(f"{site.url}healthz").json() == {"status": "ok"}
    assert stranger.head(f"{site.url}healthz").status_code == 200
    (report,) = site.folder.glob("reports/*")
    for path in ("metrics", f"reports/{report.name}", "healthz/", "healthz/%2e%2e/metrics", "healthz%3F"):
        assert stranger.get(site.url + path).status_code == 401
    assert stranger.post(f"{site.url}healthz").status_code == 401


def test_the_server_gives_the_figures_that_the_run_wrote(site):
    answer = site.client.get("metrics", headers=GUEST)
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert answer.text == (site.folder / "_runs/reelmill.prom").read_text()
    assert 'reelmill_rejects{catalog="catalog",reason="empty"} 1.0' in answer.text


@pytest.fixture
def logged(site, monkeypatch):
    """The flow's records. pytest may put `caplog` among Dask's handlers too, which a run mutes."""
    handler = logging.handlers.BufferingHandler(capacity=10**6)
    monkeypatch.setattr(logging.getLogger("prefect.flow_runs"), "handlers", [handler])
    return handler.buffer


def test_prefect_logs_each_stage_and_links_to_a_report_that_a_guest_can_open(
    site, stranger, prefect_server, monkeypatch, logged
):
    monkeypatch.setenv("REELMILL_PAGE_URL", site.url)
    monkeypatch.setattr(stages, "LOG_EVERY_S", 0.01)
    (site.archive / "new and empty.mp4").touch()
    (site.archive / "old.ts").rename(site.root / "old.ts")
    run = site.catalog.run(site.archive)
    log = "\n".join(record.getMessage() for record in logged)
    assert all(f"{stage} took " in log for stage in run["steps_s"] if stage != "commit")
    assert "plan: 0:00:00 so far" in log
    warnings = [record.getMessage() for record in logged if record.levelname == "WARNING"]
    assert [text for text in warnings if text.startswith("rejected") and "new and empty.mp4" in text]
    assert [text for text in warnings if text.startswith("missing") and "old.ts" in text]

    of_run = {"flow_runs": {"id": {"any_": [run["flow_run_id"]]}}}
    (artifact,) = httpx.post(f"{prefect_server}/artifacts/filter", json=of_run).json()
    link = re.search(r"\[Report\]\(<(.*?)>\)", artifact["data"])[1]
    assert "<form>" in stranger.get(link, headers={"accept": "text/html"}).text
    page = stranger.get(link, params={"token": site.token})
    assert (page.url, f"Run {run['run_id']} passed" in page.text) == (link, True)
    assert "new and empty.mp4" in page.text
    assert str(site.root) not in page.text
    assert "<img src=x" not in page.text
    assert str(site.archive / "old.ts") in site.client.get(link).text


def test_a_guest_gets_no_report_that_does_not_mark_its_paths(site):
    (site.folder / "reports/20270102-115244-5209bd.html").write_text("/srv/videos/a.mp4")
    assert site.client.get("reports/20270102-115244-5209bd.html").status_code == 200
    assert site.client.get("reports/20270102-115244-5209bd.html", headers=GUEST).status_code == 403
    assert site.client.get("reports/20270102-115244-000000.html").status_code == 404
