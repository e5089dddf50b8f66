"""Runs the flow runs whose ids it is given. Prefect sends a process's events to one server, so this is a process."""

import signal
import sys

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.flow_engine import run_flow


@flow(name="catalog")
def night(failure: str = "", until_killed: bool = False):
    if until_killed:
        signal.pause()
    if failure:
        raise ValueError(failure)


if __name__ == "__main__":
    for run_id in sys.argv[1:]:
        run = get_client(sync_client=True).read_flow_run(run_id)
        run_flow(night, run, run.parameters, return_type="state")
