"""Running the catalog flow from Python or the command line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reelmill.flows.progress import Progress, watched
from reelmill.flows.server import prefect_api, start_server_if_needed
from reelmill.tasks.runs import RunSummary


def launch(parameters: dict[str, Any], progress: Progress | None) -> RunSummary:
    start_server_if_needed()
    from reelmill.flows.catalog import catalog_flow

    token = watched.set(progress)
    try:
        with _quiet_console(), prefect_api():
            return catalog_flow(**parameters)
    finally:
        watched.reset(token)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """The caller reports progress and errors itself. Logs still reach Prefect's UI."""
    prefects = [h for name in (None, "prefect") for h in logging.getLogger(name).handlers if h.name == "console"]
    consoles = [*prefects, *logging.getLogger("distributed").handlers]

    def mute(_: logging.LogRecord) -> bool:
        return False

    for console in consoles:
        console.addFilter(mute)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(mute)
