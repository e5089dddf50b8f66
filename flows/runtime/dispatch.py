"""Feeding batches of work to the workers, and committing what comes back."""

import functools
import math
import random
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice

from reelmill.data_catalog.location import at_once
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import timed
from reelmill.data_catalog.spread import Spread
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.tally import Tally, start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import FEEDING_SHARE, Cluster, Submission, connect
from reelmill.flows.runtime.early_steps import EarlySteps
from reelmill.flows.runtime.interrupt import polling_for_signals
from reelmill.flows.runtime.progress import Progress
from reelmill.flows.runtime.stages import Stages, as_task
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.ingest.commit_buffer import CommitBuffer
from reelmill.tasks.ingest.discover import Listing
from reelmill.tasks.ingest.extract import ExtractConfig
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Pending, Rejected
from reelmill.tasks.ingest.plan import Job, Plan
from reelmill.tasks.ingest.spill import spill_files
from reelmill.tasks.lifecycle.requirements import requirements_of

BATCH_FILES = 64
BATCH_BYTES = 2 * 1024**3

# Each task costs the flow, the scheduler and Prefect's server some time, so a large cluster gets longer ones.
THREADS_AT_FULL_PACE = 100
MOST_RARITY = 3

LazyCluster = Callable[[], Cluster]


def on_demand(
    stack: ExitStack, store: Store, listings: Sequence[Listing], recipe: Recipe, options: RunOptions
) -> LazyCluster:
    """A run with nothing to do starts no cluster."""
    paths = [store.url, *(file.path for listing in listings for file in islice(listing.files, 1))]

    @functools.cache
    def connected() -> Cluster:
        cluster = stack.enter_context(connect(options.scheduler, options.workers, recipe.device, paths))
        if cluster.checks:
            cluster.checks.require(requirements_of(store, recipe), gpu=cluster.gpu)
        return cluster

    return connected


def on_workers(cluster: LazyCluster) -> Spread:
    def spread[T, R](function: Callable[[T], R], items: Collection[T]) -> list[R]:
        return cluster().beside_tasks(function, items) if items else []

    return spread


def extract(
    writer: Writer, plan: Plan, recipe: Recipe, cluster: LazyCluster, stages: Stages, early: EarlySteps
) -> None:
    summary = stages.progress.summary

    def commit_as_task(outcomes: Sequence[Extracted | Duplicate | Rejected]) -> list[Outcome]:
        with timed(summary, "commit"):
            became = as_task("commit", lambda: commit(writer, outcomes, on_workers(cluster)))[0]
            at_once(writer.store.side_files.delete, spill_files(outcomes))
            return became

    buffer = CommitBuffer(commit_as_task, summary, plan.old_rejects, stages.recorder.save)
    if plan.returned:
        commit_as_task(plan.returned)
    for reject in plan.unusable:
        buffer.take(reject)
    for file in plan.archived:
        buffer.take(Pending(file, "archived", "it is in cold storage; restore it, or leave it", is_fault=False))
    taken = writer.claim([job.file.path for job in plan.jobs]) if plan.jobs else set()
    for job in plan.jobs:
        if job.file.path in taken:
            buffer.take(Pending(job.file, "claimed", "another run is working on it", is_fault=False))
    if jobs := [job for job in plan.jobs if job.file.path not in taken]:
        config = ExtractConfig(writer.store.url, recipe, plan.encoders, writer.scratch, cluster().gpu, early.wanted)
        with polling_for_signals():
            _extract_all(cluster(), jobs, config, buffer, stages.progress, early)
    buffer.commit()
    buffer.judge(recipe.limits, is_empty=not len(writer.store.read("videos")))


def _extract_all(
    cluster: Cluster,
    jobs: list[Job],
    config: ExtractConfig,
    buffer: CommitBuffer,
    progress: Progress,
    early: EarlySteps,
) -> None:
    # A file's length is not known until it is opened, and a large one may be long or only have a high bit rate.
    tally = start_tally("videos", {job.file.path: math.sqrt(job.file.size) for job in jobs})
    footage_s = progress.footage_s

    def hear(path: str, share_done: float, reached_s: float) -> None:
        tally.advance(path, share_done)
        footage_s[path] = reached_s

    cluster.client.subscribe_topic(config.scratch, lambda event: hear(*event[1]))
    try:
        _extract_jobs(cluster, deque(jobs), config, buffer, tally, early)
    except BaseException:
        with suppress(Exception):  # keep what is finished, and report what ended the run
            buffer.commit()
        raise
    buffer.commit()
    # Their originals were rejected or are pending, so each copy must speak for itself.
    orphans = deque(Job(copy.file, may_be_known=False) for copy in buffer.early_copies)
    buffer.early_copies = []
    _extract_jobs(cluster, orphans, config, buffer, tally, early)


def _extract_jobs(
    cluster: Cluster, waiting: deque[Job], config: ExtractConfig, buffer: CommitBuffer, tally: Tally, early: EarlySteps
) -> None:
    def lose(job: Job) -> None:
        tally.close(job.file.path)
        buffer.take(Pending(job.file, "worker_lost", "its worker was lost several times"))

    def next_submission() -> Submission | None:
        slots = max(1, cluster.slots())
        batch = next_batch(waiting, slots)
        # Of differing lengths, or all would end together, and wait for one another to store their clips.
        own = replace(config, rarity=random.randint(1, min(math.ceil(slots / THREADS_AT_FULL_PACE), MOST_RARITY)))
        return Submission(worker.extract, batch, {"config": own}, FEEDING_SHARE, on_lost=lose) if batch else None

    for results in early.keep_busy(cluster, next_submission, waiting, buffer.commit):
        for result in results:
            waiting.extendleft(reversed(result.not_started))
            buffer.note(result.notes)
            for outcome in result.outcomes:
                (tally.advance if isinstance(outcome, Extracted) else tally.close)(outcome.file.path)
                buffer.take(outcome)
        if buffer.is_hopeless():
            while waiting:
                buffer.take(Pending(waiting.popleft().file, "not_tried", "not tried, after so many faults in a row"))
        buffer.commit_if_due()


def next_batch(waiting: deque[Job], slots: int) -> list[Job]:
    """Batches shrink towards the end, so that the workers finish together."""
    batch: list[Job] = []
    count = min(BATCH_FILES, -(-len(waiting) // (2 * slots)))
    size = 0
    while len(batch) < count and size < BATCH_BYTES:
        batch.append(waiting.popleft())
        size += batch[-1].file.size
    return batch
