"""Handing what follows extraction to the workers: choosing thumbnails, and the recipe's steps."""

from collections import Counter
from collections.abc import Iterable

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.tally import start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import FEEDING_SHARE, Submission
from reelmill.flows.runtime.dispatch import LazyCluster
from reelmill.tasks.steps.runner import StepRunner
from reelmill.tasks.thumbnails import picks


def choose_thumbnails(writer: Writer, cluster: LazyCluster, summary: RunSummary) -> None:
    recipe = writer.store.manifest().active
    if batches := list(picks.outdated(writer.store, recipe)):
        tally = start_tally("videos", Counter(subject.video_id for batch in batches for subject in batch.subjects))
        for picked in cluster().work_off(worker.thumbnails, batches, catalog=writer.store.url, recipe=recipe):
            picks.store_picks(writer, picked, summary)
            for video_id in picked.thumbnails["video_id"].to_pylist():
                tally.advance(video_id)


def run_steps(writer: Writer, cluster: LazyCluster, summary: RunSummary, at_hand: Iterable[str]) -> None:
    runner = StepRunner(writer, summary, at_hand)
    if not runner.videos:
        return
    topic = runner.config.scratch + worker.PACE
    cluster().client.subscribe_topic(topic, lambda event: runner.hear(*event[1]))

    def next_submission() -> Submission | None:
        if results := runner.next_merge():
            return Submission(worker.merge, results, {"config": runner.config}, on_lost=runner.lose_merge)
        if jobs := runner.next_batch():
            gpu = cluster().gpu and runner.wants_gpu(jobs)
            share = FEEDING_SHARE if gpu else 0
            return Submission(worker.steps, jobs, {"config": runner.config, "gpu": gpu}, share, runner.lose_job)
        # Passing over the last videos of a stopped step may have completed a shard.
        return next_submission() if runner.has_results_ready() else None

    try:
        for outcomes in cluster().keep_busy(next_submission):
            for outcome in outcomes:
                runner.take(outcome)
    finally:
        runner.count_waiting()
