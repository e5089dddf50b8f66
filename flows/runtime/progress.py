"""A run as it unfolds, for whoever called the flow to watch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from reelmill.data_catalog.runs import RunSummary, timed


@dataclass
class Progress:
    summary: RunSummary = field(default_factory=RunSummary)
    step_began: float = field(default_factory=time.monotonic)
    line: str = "starting"  # for a flow that has no files to count
    files: int = 0
    files_done: int = 0
    bytes: int = 0
    bytes_done: float = 0
    footage_s: float = 0
    _sizes: dict[str, int] = field(default_factory=dict)
    _reached: dict[str, tuple[float, float]] = field(default_factory=dict)

    def expect(self, sizes: dict[str, int]) -> None:
        self._sizes, self.files, self.bytes = sizes, len(sizes), sum(sizes.values())

    def advance(self, path: str, share_done: float, footage_s: float) -> None:
        share_before, footage_before_s = self._reached.get(path, (0, 0))
        if share_done > share_before and path in self._sizes:
            self._reached[path] = share_done, max(footage_s, footage_before_s)
            self.bytes_done += (share_done - share_before) * self._sizes[path]
            self.footage_s += max(footage_s - footage_before_s, 0)
            self.files_done += share_done == 1

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        self.summary.step = step
        self.step_began = time.monotonic()
        with timed(self.summary, step):
            yield


# Not a flow parameter, because Prefect copies those and stores them.
watched: ContextVar[Progress | None] = ContextVar("reelmill_progress", default=None)


def current_progress() -> Progress:
    return watched.get() or Progress()
