"""Progress: a line that updates in a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import reelmill
from reelmill.cli.output import fail, say
from reelmill.data_catalog.wording import harmless
from reelmill.flows.runtime.server import start_server_if_needed

LOG_EVERY_S = 30


def run_flow(method: str, *, catalog: str, as_json: bool = False, **options: Any) -> Any:
    """Call a catalog's method with a command's options, less those that were not given."""
    start_server_if_needed()
    from reelmill.flows.runtime.progress import Progress

    progress = Progress()
    given = {
        key: value.value if isinstance(value, Enum) else value for key, value in options.items() if value is not None
    }
    try:
        with showing(lambda: progress.stage_line() if progress.tallies else progress.line):
            return getattr(reelmill.Catalog(catalog), method)(progress=progress, **given)
    except KeyboardInterrupt:
        fail("interrupted" + "; the same command goes on from the last checkpoint" * ("kind" in options), 1)


@contextmanager
def showing(line: Callable[[], str]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    if sys.stderr.isatty():
        with Live(
            console=Console(stderr=True),
            get_renderable=lambda: Text(harmless(line())),  # a plain string would be read as markup
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        ):
            yield
        return
    done = threading.Event()

    def log() -> None:
        while not done.wait(LOG_EVERY_S):
            say(line(), error=True)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        done.set()
