"""What a run did."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from reelmill.data_catalog.errors import SurroundingsError

EXAMPLES_OF_A_REASON = 100
NOT_SEARCHABLE = "Not searchable yet"
COUNTS = ("processed", "skipped", "rejected", "pending", "missing", "pruned", "clips", "thumbnails")

Outcome = Literal["running", "ok", "failed", "interrupted", "died"]


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + uuid.uuid4().hex[:3]


def started_at(run_id: str) -> float:
    """Seconds since the epoch."""
    return datetime.strptime(run_id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp()


def seconds_taken(steps_s: Mapping[str, float]) -> float:
    return sum(seconds for step, seconds in steps_s.items() if step != "commit")  # which is a part of `extract`


@dataclass
class RunSummary:
    processed: int = 0
    skipped: int = 0
    rejected: int = 0
    clips: int = 0
    pending: int = 0
    missing: int = 0
    pruned: int = 0
    thumbnails: int = 0
    unmatched_sentences: int = 0
    metadata_rows: int = 0  # of the file that this run was given
    unmatched_metadata: int = 0
    footage_s: float = 0
    bytes: int = 0  # of the processed files
    made: dict[str, int] = field(default_factory=dict)  # by each step after extraction
    waiting: dict[str, int] = field(default_factory=dict)  # what each step has left for a later run
    passed_over: dict[str, int] = field(default_factory=dict)  # large files that are not taken for video, by suffix
    run_id: str = field(default_factory=new_run_id)
    outcome: Outcome = "running"
    step: str = "start"  # the last one that it began
    had_sources: bool = False  # an evaluation has none, nor has a change of model
    recipe: str = ""
    flow_run_id: str | None = None  # Prefect's
    steps_s: dict[str, float] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    report: str | None = None
    examples: dict[str, list[str]] = field(default_factory=dict)  # of what was rejected, pending and so on
    reasons: dict[str, dict[str, int]] = field(default_factory=dict)  # how many of each there are in all
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def give_example(self, kind: str, text: str, reason: str = "") -> None:
        """The list starts with one of each reason, so that no reason is lost wherever it is cut."""
        examples = self.examples.setdefault(kind, [])
        counts = self.reasons.setdefault(kind, {})
        counts[reason] = counts.get(reason, 0) + 1
        if counts[reason] <= EXAMPLES_OF_A_REASON:
            examples.insert(len(counts) - 1 if counts[reason] == 1 else len(examples), text)

    def note_once(self, notes: Iterable[str]) -> None:
        self.notes += [note for note in dict.fromkeys(notes) if note not in self.notes]

    def total(self, kind: str) -> int:
        return sum(self.reasons[kind].values())

    def count_step(self, step: str, *, made: int = 0, waiting: int = 0) -> None:
        for counts, more in ((self.made, made), (self.waiting, waiting)):
            if more:
                counts[step] = counts.get(step, 0) + more


class RunFailedError(SurroundingsError):
    """The run went to its end, and must not pass for a success."""

    def __init__(self, summary: RunSummary) -> None:
        super().__init__(summary)
        self.summary = summary

    def __str__(self) -> str:
        return "; ".join(self.summary.failures)


@contextmanager
def timed(summary: RunSummary, step: str) -> Iterator[None]:
    began = time.monotonic()
    try:
        yield
    finally:
        summary.steps_s[step] = round(summary.steps_s.get(step, 0) + time.monotonic() - began, 3)
