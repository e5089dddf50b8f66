"""Running a flow from Python or the command line."""

import importlib
import logging
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from reelmill.flows.runtime.interrupt import noting_signals
from reelmill.flows.runtime.progress import Progress, watched
from reelmill.flows.runtime.server import prefect_api, start_server_if_needed

# Prefect, Dask, Arrow and the workers import these on first use, when the flow would have to wait for them.
LATE_IMPORTS = {
    "every": ("prefect.flow_engine", "prefect.task_engine", "fastapi", "pandas", "pyarrow.dataset"),
    "catalog": ("huggingface_hub.file_download", "reelmill.models.runtime.kernel.stages"),
    "train": ("reelmill.tasks.train.run", "matplotlib.figure"),
    "simulate": ("reelmill.models.runtime.cpu", "matplotlib.figure"),
}
# Each takes its flow's parameters, and begins what needs no server.
HEAD_STARTS = {"catalog": "reelmill.flows.runtime.head_start:head_start"}


def launch(name: str, parameters: dict[str, Any], progress: Progress | None) -> Any:
    """`name` is a module and a flow, as in `catalog.catalog_flow`. It is imported while the server starts."""
    is_starting = start_server_if_needed()
    flow = pkgutil.resolve_name(f"reelmill.flows.{name}")
    kind = name.partition(".")[0]
    for module in [*LATE_IMPORTS["every"], *LATE_IMPORTS[kind]] if is_starting else ():
        importlib.import_module(module)
    has_time = is_starting and kind in HEAD_STARTS
    meanwhile = pkgutil.resolve_name(HEAD_STARTS[kind])(**parameters) if has_time else nullcontext()

    from reelmill.flows.runtime.outage import outlived

    token = watched.set(progress)
    try:
        summary = progress.summary if progress else None
        with noting_signals(), _quiet_console(), meanwhile, prefect_api(), outlived(summary):
            return flow(**parameters)
    finally:
        watched.reset(token)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """The caller reports progress and errors itself. Logs still reach Prefect's UI."""
    loggers = map(logging.getLogger, (None, "prefect", "prefect._internal"))
    prefects = [handler for logger in loggers for handler in logger.handlers if handler.name in ("console", "debug")]
    consoles = [*prefects, *logging.getLogger("distributed").handlers]

    def mute(_: logging.LogRecord) -> bool:
        return False

    for console in consoles:
        console.addFilter(mute)
    raised = logging.raiseExceptions
    logging.raiseExceptions = False  # or Prefect prints each failure to send a log
    try:
        yield
    finally:
        logging.raiseExceptions = raised
        for console in consoles:
            console.removeFilter(mute)
