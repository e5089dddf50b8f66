"""What a run did, and the catalog's memory of it."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from reelmill.data_catalog.errors import SurroundingsError
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer

RUNS = "_runs"
EXAMPLES = 20
NOT_SEARCHABLE = "Not searchable yet"
COUNTS = ("processed", "skipped", "rejected", "pending", "missing", "clips", "thumbnails")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + uuid.uuid4().hex[:3]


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
    footage_s: float = 0
    bytes: int = 0  # of the processed files
    made: dict[str, int] = field(default_factory=dict)  # by the optional steps
    run_id: str = field(default_factory=new_run_id)
    recipe: str = ""
    steps_s: dict[str, float] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    report: str | None = None
    examples: dict[str, list[str]] = field(default_factory=dict)  # of what was rejected, pending and so on
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def give_example(self, kind: str, text: str) -> None:
        if len(examples := self.examples.setdefault(kind, [])) < EXAMPLES and text not in examples:
            examples.append(text)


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


def record(writer: Writer, summary: RunSummary) -> None:
    with writer.transaction():
        writer.put(f"{RUNS}/{summary.run_id}.json", json.dumps(asdict(summary)).encode())


def last_runs(store: Store, count: int) -> list[dict[str, Any]]:
    """Newest first."""
    names = sorted((name for name in store.folder.listing(RUNS) if name[:1].isdigit()), reverse=True)
    return [json.loads(store.folder.read(f"{RUNS}/{name}")) for name in names[:count]]
