"""Outliving a restart of Prefect's server."""

import time
from contextlib import AbstractContextManager
from typing import Any

from prefect import flow_engine, settings
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext

from reelmill.flows.runtime.interrupt import stop_if_interrupted

PATIENCE_S = 60  # of a run that has ended, for the server to come back


def without_retries() -> AbstractContextManager[object]:
    """Prefect would try each request again for a minute."""
    return settings.temporary_settings({"client.max_retries": 0})


def server_answers(*, may_wait: bool = False) -> bool:
    deadline = time.monotonic() + PATIENCE_S * may_wait
    with without_retries(), get_client(sync_client=True) as client:
        while client.api_healthcheck():
            if time.monotonic() > deadline:
                return False
            stop_if_interrupted()
            time.sleep(0.5)
    return True


def _lenient_lease(*args: Any, keep: Any = flow_engine.maintain_concurrency_lease, **options: Any) -> Any:
    """A deployment's concurrency limit is a lease in the server's memory, and Prefect ends a flow that cannot renew
    it. Ours may go on, because two runs on one catalog share the work."""
    context = FlowRunContext.get()
    if context and context.flow and context.flow.fn.__module__.startswith("reelmill."):
        options["raise_on_lease_renewal_failure"] = False
    return keep(*args, **options)


flow_engine.maintain_concurrency_lease = _lenient_lease
