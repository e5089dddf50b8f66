"""Feeding batches of files to the workers, and committing what comes back."""

import time
from collections import deque
from contextlib import suppress

import distributed

from reelmill.data_catalog.runs import timed
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import Cluster
from reelmill.flows.runtime.progress import Progress
from reelmill.flows.runtime.steps import local_step
from reelmill.tasks.ingest.commit import commit as commit_outcomes
from reelmill.tasks.ingest.extract import ExtractConfig
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Pending, Rejected
from reelmill.tasks.ingest.plan import Job

BATCH_FILES = 64
BATCH_BYTES = 2 * 1024**3
COMMIT_EVERY_S = 20
COMMIT_EVERY_CLIPS = 8192
# After many faults in a row, or a few that took long, the surroundings are taken to be down.
MANY_FAULTS, FEW_FAULTS, LONG_S = 200, 4, 900

commit = local_step(commit_outcomes)


class CommitBuffer:
    """Outcomes on their way into the catalog. They count in the summary once they are in."""

    def __init__(self, writer: Writer, progress: Progress) -> None:
        self._writer, self._progress, self._summary = writer, progress, progress.summary
        self._held: list[Extracted | Duplicate | Rejected] = []
        self._committed_at = -float("inf")
        self.early_copies: list[Duplicate] = []
        self.faults = 0
        self._faults_in_a_row: list[float] = []  # when each came

    def take(self, outcome: Outcome) -> None:
        self._progress.advance(outcome.file.path, 1, 0)
        if isinstance(outcome, Pending):
            self._summary.pending += 1
            self._summary.give_example("pending", f"{outcome.file.path}: {outcome.message}")
            self.faults += outcome.is_fault
            self._faults_in_a_row += [time.monotonic()] * outcome.is_fault
        else:
            self._held.append(outcome)
            self._faults_in_a_row = []

    def is_hopeless(self) -> bool:
        times = self._faults_in_a_row
        return len(times) >= MANY_FAULTS or (len(times) >= FEW_FAULTS and times[-1] - times[0] >= LONG_S)

    def commit_if_due(self) -> None:
        clips = sum(outcome.facts.clips for outcome in self._held if isinstance(outcome, Extracted))
        if time.monotonic() - self._committed_at > COMMIT_EVERY_S or clips > COMMIT_EVERY_CLIPS:
            self.commit()

    def commit(self) -> None:
        if not self._held:
            return
        outcomes, summary = [*self._held, *self.early_copies], self._summary
        with timed(summary, "commit"):
            self.early_copies = commit(self._writer, outcomes)
        self._held, self._committed_at = [], time.monotonic()
        summary.skipped += sum(isinstance(outcome, Duplicate) for outcome in outcomes) - len(self.early_copies)
        for outcome in outcomes:
            if isinstance(outcome, Rejected):
                summary.rejected += 1
                summary.give_example("rejected", f"{outcome.file.path}: {outcome.message}")
            elif isinstance(outcome, Extracted):
                summary.processed += 1
                summary.clips += outcome.facts.clips
                summary.footage_s += outcome.facts.duration_s
                summary.bytes += outcome.file.size
                if outcome.facts.truncated:
                    summary.give_example("truncated", f"{outcome.file.path}: it ends early; its good clips are kept")


def extract_all(
    cluster: Cluster, jobs: list[Job], config: ExtractConfig, buffer: CommitBuffer, progress: Progress
) -> None:
    progress.expect({job.file.path: job.file.size for job in jobs})
    cluster.client.subscribe_topic(config.scratch, lambda event: progress.advance(*event[1]))
    try:
        _work_off(cluster, deque(jobs), config, buffer)
    except BaseException:
        with suppress(Exception):  # keep what is finished, and report what ended the run
            buffer.commit()
        raise
    buffer.commit()
    # Their originals were rejected or are pending, so each copy must speak for itself.
    orphans, buffer.early_copies = buffer.early_copies, []
    _work_off(cluster, deque(Job(copy.file, may_be_known=False) for copy in orphans), config, buffer)
    buffer.commit()


def _work_off(cluster: Cluster, waiting: deque[Job], config: ExtractConfig, buffer: CommitBuffer) -> None:
    suspects: deque[Job] = deque()  # they shared a batch with whatever killed a worker

    def next_batch() -> list[Job]:
        return [suspects.popleft()] if suspects else _next_batch(waiting, max(1, cluster.slots()))

    for done in cluster.keep_busy(worker.extract, next_batch, on_gpu=True, config=config):
        for future, batch in done.items():
            try:
                result = cluster.result(future)
            except distributed.KilledWorker:
                if len(batch) > 1:
                    suspects += batch
                else:
                    buffer.take(Pending(batch[0].file, "its worker was lost several times"))
                continue
            waiting.extendleft(reversed(result.not_started))
            for outcome in result.outcomes:
                buffer.take(outcome)
        if buffer.is_hopeless():
            while waiting:
                buffer.take(Pending(waiting.popleft().file, "not tried, after so many faults in a row"))
        buffer.commit_if_due()


def _next_batch(waiting: deque[Job], slots: int) -> list[Job]:
    """Batches shrink towards the end, so that the workers finish together."""
    batch: list[Job] = []
    count, size = min(BATCH_FILES, -(-len(waiting) // (2 * slots))), 0
    while len(batch) < count and size < BATCH_BYTES:
        batch.append(waiting.popleft())
        size += batch[-1].file.size
    return batch
