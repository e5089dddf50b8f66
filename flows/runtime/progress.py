"""A run as it unfolds, for whoever called the flow to watch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from reelmill.data_catalog.runs import RunSummary, timed
from reelmill.data_catalog.tally import Tally, shown_tallies, time_left_s
from reelmill.data_catalog.wording import clock


@dataclass
class Progress:
    summary: RunSummary = field(default_factory=RunSummary)
    line: str = "starting"  # for a flow that has no stages
    tallies: list[Tally] = field(default_factory=list)  # of the stage that is running, or that ran last
    footage_s: dict[str, float] = field(default_factory=dict)  # that this stage has read, by file
    _stage_began: float = field(default_factory=time.monotonic)

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        self.tallies = []
        self.footage_s = {}
        self.summary.step = step
        self._stage_began = time.monotonic()
        with shown_tallies.set(self.tallies), timed(self.summary, step):
            yield

    def counts(self) -> list[str]:
        return [str(tally) for tally in self.tallies if tally.total or tally.done]

    def stage_line(self) -> str:
        now = time.monotonic()
        elapsed_s = now - self._stage_began
        parts = self.counts()
        if footage_s := sum(self.footage_s.copy().values()):
            parts += [f"{clock(footage_s)} of footage", f"{footage_s / elapsed_s:,.1f}x real time"]
        left_s = time_left_s(self.tallies, now)
        parts.append(f"{clock(elapsed_s)} so far" if left_s is None else f"{clock(left_s)} left")
        if self.summary.step == "extract" and self.tallies and not footage_s:
            parts.append("loading the model (the first run downloads it)")
        return f"{self.summary.step}: {', '.join(parts)}"


# Not a flow parameter, because Prefect copies those and stores them.
watched: ContextVar[Progress | None] = ContextVar("reelmill_progress", default=None)


def current_progress() -> Progress:
    return watched.get() or Progress()
