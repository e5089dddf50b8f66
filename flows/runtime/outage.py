"""Outliving a restart of Prefect's server."""

import queue
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import httpx
from prefect import flow_engine
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext, SettingsContext, get_settings_context
from prefect.events.worker import EventsWorker

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.runs import RunFailedError, RunSummary
from reelmill.flows.runtime.interrupt import stop_if_interrupted

PATIENCE_S = 60  # of a run that has ended, for the server to come back

_until_the_call_ends: ContextVar[ExitStack | None] = ContextVar("reelmill_call", default=None)


def without_retries() -> AbstractContextManager[object]:
    """Prefect would try each request again for a minute."""
    # Copied by hand, as `temporary_settings` reads every setting anew, which is slow.
    now = get_settings_context()
    client = now.settings.client.model_copy(update={"max_retries": 0})
    return SettingsContext(profile=now.profile, settings=now.settings.model_copy(update={"client": client}))


def server_answers(*, may_wait: bool = False) -> bool:
    deadline = time.monotonic() + PATIENCE_S * may_wait
    with without_retries(), get_client(sync_client=True) as client:
        while client.api_healthcheck():
            if time.monotonic() > deadline:
                return False
            stop_if_interrupted()
            time.sleep(0.5)
    return True


@contextmanager
def outlived(summary: RunSummary | None) -> Iterator[None]:
    """Around a flow's call. If the server is still away as the flow ends, the run's own outcome stands."""
    with ExitStack() as stack:
        stack.callback(_until_the_call_ends.reset, _until_the_call_ends.set(stack))
        try:
            yield
        except httpx.TransportError as error:
            if not summary or summary.outcome == "running":
                raise SurroundingsError("Prefect's server stopped answering; start it, and run again") from error
            if summary.outcome == "interrupted":
                raise KeyboardInterrupt from error
            if summary.failures:
                raise RunFailedError(summary) from error


def give_up_on_server(summary: RunSummary) -> None:
    summary.notes.append("Prefect's server did not answer as the run ended. The next run will tell it the outcome.")
    if stack := _until_the_call_ends.get():
        stack.enter_context(without_retries())
    _drop_unsent_events()


def _drop_unsent_events() -> None:
    """Before it lets the process exit, Prefect would try each for seven seconds. A night has thousands."""
    for sender in list(EventsWorker._instances.values()):  # type: ignore[misc]
        if isinstance(sender, EventsWorker):
            with suppress(queue.Empty):
                while event := sender._queue.get_nowait():
                    sender._on_item_dropped(event)
                    sender._queue.task_done()
            sender.wait_until_empty()


def _lenient_lease(*args: Any, keep: Any = flow_engine.maintain_concurrency_lease, **options: Any) -> Any:
    """A deployment's concurrency limit is a lease in the server's memory, and Prefect ends a flow that cannot renew
    it. Ours may go on, because two runs on one catalog share the work."""
    context = FlowRunContext.get()
    if context and context.flow and context.flow.fn.__module__.startswith("reelmill."):
        options["raise_on_lease_renewal_failure"] = False
    return keep(*args, **options)


flow_engine.maintain_concurrency_lease = _lenient_lease
