"""Handing what follows extraction to the workers: choosing thumbnails, and the recipe's steps."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import shelves, worker
from reelmill.flows.runtime.cluster import FEEDING_SHARE, Cluster, Submission, workers_of
from reelmill.tasks.ingest.kept import Ledger
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.steps.runner import Failed, StepRunner
from reelmill.tasks.steps.work import Merged, StepResults
from reelmill.tasks.thumbnails import picks


@dataclass(frozen=True)
class Handover:
    """From extraction to the stage `steps`."""

    copies: Ledger = field(default_factory=Ledger)
    failed: Failed = field(default_factory=set)


def choose_thumbnails(writer: Writer, cluster: Callable[[], Cluster], summary: RunSummary) -> None:
    recipe = writer.store.manifest().active
    if batches := list(picks.outdated(writer.store, recipe)):
        tally = start_tally("videos", Counter(subject.video_id for batch in batches for subject in batch.subjects))
        for picked in cluster().work_off(worker.thumbnails, batches, catalog=writer.store.url, recipe=recipe):
            picks.store_picks(writer, picked, summary)
            for video_id in picked.thumbnails["video_id"].to_pylist():
                tally.advance(video_id)


def run_steps(
    writer: Writer,
    cluster: Callable[[], Cluster],
    summary: RunSummary,
    at_hand: Iterable[SourceFile],
    handover: Handover,
) -> None:
    runner = StepRunner(writer, summary, writer.store.manifest().active, handover.failed)
    runner.add_all(file.path for file in at_hand)
    if not runner.unfinished:
        return
    topic = runner.config.scratch + worker.PACE
    cluster().client.subscribe_topic(topic, lambda event: runner.hear(*event[1]))
    try:
        for outcomes in cluster().keep_busy(lambda: next_for_steps(runner, cluster(), handover.copies)):
            for outcome in outcomes:
                take_from_steps(runner, cluster(), handover.copies, outcome)
    finally:
        runner.count_waiting()


def next_for_steps(runner: StepRunner, cluster: Cluster, copies: Ledger) -> Submission | None:
    if results := runner.next_merge():
        return Submission(worker.merge, results, {"config": runner.config}, on_lost=runner.lose_merge)
    if jobs := runner.next_batch():
        gpu = cluster.gpu and runner.wants_gpu(jobs)
        kept = [copies.kept[job.video["video_id"]] for job in jobs if job.video["video_id"] in copies.kept]
        if kept:  # asking a worker that has left would take a connection's whole timeout, for each video
            present = workers_of(cluster.client)
            kept = [each for each in kept if each.worker in present]
        parameters = {"config": runner.config, "gpu": gpu, "kept": kept}
        return Submission(worker.steps, jobs, parameters, FEEDING_SHARE if gpu else 0, runner.lose_job)
    # Passing over the last videos of a stopped step may have completed a shard.
    return next_for_steps(runner, cluster, copies) if runner.has_results_ready() else None


def take_from_steps(runner: StepRunner, cluster: Cluster, copies: Ledger, outcome: StepResults | Merged) -> None:
    runner.take(outcome)
    if isinstance(outcome, StepResults):
        shelves.discard(cluster.client, copies.remove(outcome.video_ids))
