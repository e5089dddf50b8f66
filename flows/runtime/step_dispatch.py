"""Handing what follows extraction to the workers: choosing thumbnails, and the recipe's steps."""

from itertools import chain

from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import Submission
from reelmill.flows.runtime.dispatch import LazyCluster
from reelmill.flows.runtime.progress import Progress
from reelmill.tasks.steps.runner import StepRunner
from reelmill.tasks.thumbnails import picks


def choose_thumbnails(writer: Writer, cluster: LazyCluster, summary: RunSummary) -> None:
    recipe = writer.store.manifest().active
    batches = picks.outdated(writer.store, recipe)
    if first := next(batches, None):
        waiting = chain([first], batches)
        for picked in cluster().work_off(worker.thumbnails, waiting, catalog=writer.store.url, recipe=recipe):
            picks.store_picks(writer, picked, summary)


def run_steps(writer: Writer, cluster: LazyCluster, progress: Progress) -> None:
    progress.line = "steps: finding what is outdated"
    runner = StepRunner(writer, progress.summary)
    if not runner.videos:
        return

    def next_submission() -> Submission | None:
        if results := runner.next_merge():
            return Submission(worker.merge, results, {"config": runner.config}, on_lost=runner.lose_merge)
        if jobs := runner.next_batch():
            gpu = cluster().gpu and runner.wants_gpu(jobs)
            return Submission(worker.steps, jobs, {"config": runner.config, "gpu": gpu}, gpu, runner.lose_job)
        # Passing over the last videos of a stopped step may have completed a shard.
        return next_submission() if runner.has_results_ready() else None

    try:
        for outcomes in cluster().keep_busy(next_submission):
            for outcome in outcomes:
                runner.take(outcome)
            progress.line = f"steps: {runner.videos_done:,} of {runner.videos:,} videos"
    finally:
        runner.count_waiting()
