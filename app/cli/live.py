"""Progress: a line that updates in a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reelmill.cli.output import say

LOG_EVERY_S = 30


@contextmanager
def showing(line: Callable[[], str]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live

    if sys.stderr.isatty():
        with Live(
            console=Console(stderr=True),
            get_renderable=line,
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
