"""Telling Prefect how a run went. The catalog's record comes first, and no run depends on Prefect's server."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

import httpx
from prefect import get_run_logger, states
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.runtime import flow_run

from reelmill.data_catalog.run_records import last_runs, report_name
from reelmill.data_catalog.runs import COUNTS, RunFailedError, RunSummary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.wording import harmless
from reelmill.flows.runtime import outage
from reelmill.flows.runtime.interrupt import noting_signals
from reelmill.flows.runtime.progress import Progress
from reelmill.flows.runtime.stages import Stages
from reelmill.tasks.report.recording import recorded

RUNS_LOOKED_BACK = 10
EXAMPLES_SHOWN = 20


@contextmanager
def reported(store: Store, progress: Progress) -> Iterator[Stages]:
    """Raises RunFailedError if the run ends with failures."""
    summary = progress.summary
    summary.flow_run_id = flow_run.id
    try:
        with recorded(store, summary) as recorder, noting_signals():
            _end_abandoned_flow_runs(store)
            yield Stages(progress, recorder)
    except BaseException as error:
        with suppress(Exception):  # what ended the run matters more
            _publish(summary, may_wait=isinstance(error, Exception))
        raise
    _publish(summary, may_wait=True)
    if summary.failures:
        raise RunFailedError(summary)


def _end_abandoned_flow_runs(store: Store) -> None:
    """A run that died, or that ended while the server was away, would stay there as running, or as crashed."""
    runs = last_runs(store, RUNS_LOOKED_BACK)
    ended = {UUID(run["flow_run_id"]): run for run in runs if run["flow_run_id"] and run["outcome"] != "running"}
    if not ended:
        return
    with suppress(httpx.HTTPError), outage.without_retries(), get_client(sync_client=True) as client:
        for stored in client.read_flow_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=list(ended)))):
            run = ended[stored.id]
            misreported = stored.state and stored.state.is_crashed() and run["outcome"] in ("ok", "failed")
            if misreported or (stored.state and stored.state.is_running()):
                state = {"ok": states.Completed, "failed": states.Failed}.get(run["outcome"], states.Crashed)
                client.set_flow_run_state(stored.id, state(message="; ".join(run["failures"]) or None), force=True)


def _publish(summary: RunSummary, *, may_wait: bool) -> None:
    _log(summary)
    steps = dict.fromkeys([*summary.steps_s, *summary.made, *summary.waiting])
    parts = [
        f"# reelmill run {summary.run_id}: {summary.outcome}",
        *([_link_to_report(summary)] if summary.report else []),
        *(f"**Failed:** {_text(failure)}" for failure in summary.failures),
        *map(_text, summary.notes),
        _counts(summary),
        markdown_table(
            ["step", "seconds", "made", "waiting"],
            [
                [s, f"{summary.steps_s.get(s, 0):.1f}", summary.made.get(s, ""), summary.waiting.get(s, "")]
                for s in steps
            ],
        ),
    ]
    if summary.scores:
        parts.append(markdown_table(list(summary.scores[0]), [list(score.values()) for score in summary.scores]))
    for kind in summary.examples:
        header, shown = _examples(summary, kind)
        parts.append(markdown_table([header], [[example] for example in shown]))
    if outage.server_answers(may_wait=may_wait):
        create_markdown_artifact("\n\n".join(parts), key="reelmill-run", description="What the run did, step by step")
    else:
        outage.give_up_on_server(summary)


def _link_to_report(summary: RunSummary) -> str:
    stored = _text(str(summary.report))
    if page := os.environ.get("REELMILL_PAGE_URL"):
        return f"[Report](<{page.rstrip('/')}/{report_name(summary.run_id)}>), kept at {stored}"
    remedy = "For a link that opens anywhere, set `REELMILL_PAGE_URL` to the address of `reelmill serve`."
    return f"[Report](<{summary.report}>): {stored}\n\n{remedy}"


def _log(summary: RunSummary) -> None:
    logger = get_run_logger()
    for step in dict.fromkeys([*summary.made, *summary.waiting]):
        logger.info(f"{step}: {summary.made.get(step, 0):,} made, {summary.waiting.get(step, 0):,} left for later")
    for note in summary.notes:
        logger.info(harmless(note))
    for kind in summary.examples:
        header, shown = _examples(summary, kind)
        logger.warning("\n  ".join(map(harmless, [header, *shown])))
    logger.info(_counts(summary))


def _counts(summary: RunSummary) -> str:
    return ", ".join(f"{getattr(summary, name):,} {name}" for name in COUNTS)


def _examples(summary: RunSummary, kind: str) -> tuple[str, list[str]]:
    """A header, and the examples under it."""
    shown = summary.examples[kind][: max(EXAMPLES_SHOWN, len(summary.reasons[kind]))]
    return f"{kind.replace('_', ' ')}: {len(shown):,} of {summary.total(kind):,}", shown


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [
        " | ".join(f"{cell:.4g}" if isinstance(cell, float) else _text(str(cell)) for cell in row)
        for row in (header, *rows)
    ]
    lines.insert(1, " | ".join("---" for _ in header))
    return "\n".join(f"| {line} |" for line in lines)


def _text(text: str) -> str:
    """File names stay text, whatever Markdown or HTML they spell."""
    return re.sub(r"[\\`*_\[\]<>|&!#~\n\r]|:(?=//)", lambda found: f"&#{ord(found[0])};", text)
