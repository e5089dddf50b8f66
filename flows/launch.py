"""Running the catalog flow from Python or the command line."""

from typing import Any

from reelmill.flows.progress import Progress, watched
from reelmill.tasks.runs import RunSummary


def launch(parameters: dict[str, Any], progress: Progress | None) -> RunSummary:
    from reelmill.flows.catalog import catalog_flow
    from reelmill.flows.server import prefect_api

    token = watched.set(progress)
    try:
        with prefect_api():
            return catalog_flow(**parameters)
    finally:
        watched.reset(token)
