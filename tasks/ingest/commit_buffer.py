"""Outcomes on their way into the catalog. They count in the summary once they are in."""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context

from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.runs import RunSummary
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Pending, Rejected

COMMIT_EVERY_S = 20
COMMIT_EVERY_CLIPS = 8192
MOST_WAITING_CLIPS = 32 * COMMIT_EVERY_CLIPS  # then no more work is handed out, as a crash would lose too much
# After many faults in a row, or a few that took long, the surroundings are taken to be down.
MANY_FAULTS = 200
FEW_FAULTS = 4
LONG_S = 900

Commit = Callable[[Sequence[Extracted | Duplicate | Rejected]], list[Outcome]]


class CommitBuffer:
    def __init__(
        self, commit: Commit, summary: RunSummary, old_rejects: Collection[str], record: Callable[[], None]
    ) -> None:
        """`commit` returns what became of each outcome. A file among `old_rejects` that fails again is no news."""
        self._commit = commit
        self._record = record
        self._summary = summary
        self._old_rejects = old_rejects
        self._held: list[Extracted | Duplicate | Rejected] = []
        self._under_way: tuple[int, Future[list[Outcome]]] | None = None  # for so many of those held
        self._committed_at = -float("inf")
        self._faults = 0
        self._faults_in_a_row: list[float] = []  # when each came
        self.early_copies: list[Duplicate] = []  # whose original is not in the catalog yet

    def take(self, outcome: Outcome) -> None:
        if isinstance(outcome, Pending):
            self._count(outcome)
            self._faults += outcome.is_fault
            self._faults_in_a_row += [time.monotonic()] * outcome.is_fault
        else:
            self._held.append(outcome)
            self._faults_in_a_row = []

    def note(self, notes: Sequence[str]) -> None:
        self._summary.note_once(notes)

    def is_hopeless(self) -> bool:
        times = self._faults_in_a_row
        return len(times) >= MANY_FAULTS or (len(times) >= FEW_FAULTS and times[-1] - times[0] >= LONG_S)

    def commit_if_due(self) -> None:
        """In the background, so that work is handed out meanwhile."""
        clips = sum(outcome.facts.clips for outcome in self._held if isinstance(outcome, Extracted))
        if self._under_way and (self._under_way[1].done() or clips > MOST_WAITING_CLIPS):
            self._finish()
        is_due = time.monotonic() - self._committed_at > COMMIT_EVERY_S or clips > COMMIT_EVERY_CLIPS
        if is_due and not self._under_way:
            self._start()

    def commit(self) -> None:
        self._finish()
        self._start()
        self._finish()

    def _start(self) -> None:
        if self._held:
            thread = ThreadPoolExecutor(1, "reelmill-commit")
            self._under_way = (
                len(self._held),
                thread.submit(copy_context().run, self._commit, [*self._held, *self.early_copies]),
            )
            thread.shutdown(wait=False)

    def _finish(self) -> None:
        """If the commit has failed, its outcomes are held for the next."""
        if not self._under_way:
            return
        count, future = self._under_way
        wait([future])
        self._under_way = None
        committed = future.result()
        paths = {outcome.file.path for outcome in committed}
        offered = [*self._held[:count], *self.early_copies]
        self.early_copies = [o for o in offered if isinstance(o, Duplicate) and o.file.path not in paths]
        del self._held[:count]
        self._committed_at = time.monotonic()
        for outcome in committed:
            self._count(outcome)
        self._record()

    def judge(self, limits: Limits, *, is_empty: bool) -> None:
        """Note what makes the run a failure."""
        summary = self._summary
        tried = summary.processed + summary.rejected
        if summary.rejected > max(limits.rejects_always_allowed, limits.max_reject_share * tried):
            summary.failures.append(
                f"{summary.rejected} of {tried} files were rejected, which passes limits.max_reject_share "
                f"({limits.max_reject_share:.0%}); the `rejects` table says why"
            )
        elif summary.rejected and is_empty:
            summary.failures.append("every file was rejected, so the catalog is empty; the `rejects` table says why")
        if self._faults:
            summary.failures.append(
                f"{self._faults} files could not be fetched or worked on; mend the cause, and run again"
            )

    def _count(self, outcome: Outcome) -> None:
        summary = self._summary
        path = outcome.file.path
        if isinstance(outcome, Pending):
            summary.pending += 1
            summary.count_step("extract", waiting=1)
            summary.give_example("pending", f"{path}: {outcome.message}", outcome.reason)
        elif isinstance(outcome, Rejected) and path not in self._old_rejects:
            summary.rejected += 1
            summary.give_example("rejected", f"{path}: {outcome.message}", outcome.reason)
        elif isinstance(outcome, Extracted):
            facts = outcome.facts
            summary.processed += 1
            summary.clips += facts.clips
            summary.footage_s += facts.duration_s
            summary.bytes += outcome.file.size
            if facts.truncated:
                summary.give_example("truncated", f"{path}: it ends early; its good clips are kept")
            if facts.tracks > 1:
                summary.give_example(
                    "with_several_tracks",
                    f"{path}: of its {facts.tracks} video tracks, only track {facts.track} (from 0) was read",
                )
        else:
            summary.skipped += 1
