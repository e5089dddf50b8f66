"""One run of a recipe's steps: what to hand out next, and what to do with what comes back."""

import time
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.tally import Tally, start_tally
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.steps import finished
from reelmill.tasks.steps.contract import steps_needed
from reelmill.tasks.steps.finished import StepJob
from reelmill.tasks.steps.publish import publish
from reelmill.tasks.steps.registry import BUILT_IN, steps_of
from reelmill.tasks.steps.tables import register
from reelmill.tasks.steps.work import Merged, StepConfig, StepResults

BACKLOG_S = 600  # of each run
PUBLISH_EVERY_S = 30  # a shard that takes longer is published in parts, so that a crash loses little

Failed = set[tuple[str, str]]  # a step, and a video that it left for the next run


def may_have_work(store: Store) -> bool:
    """Subtitles are on by default, and should not cost a quiet night a stage of its own."""
    steps = steps_of(store, store.manifest().active)
    if any(step.name not in BUILT_IN or BUILT_IN[step.name][0] != "subtitles" for step in steps):
        return True
    return len(finished.due_videos(store, steps, None)) > 0


class StepRunner:
    """Workers process batches of videos, then merge each shard's new rows. This publishes the merged files."""

    def __init__(self, writer: Writer, summary: RunSummary, recipe: Recipe, failed: Failed | None = None) -> None:
        """`failed` is shared by a run's runners, so that each step tries a video once."""
        store = writer.store
        self._writer = writer
        self._summary = summary
        self._failed = set() if failed is None else failed
        self.steps = steps_of(store, recipe)
        for step in self.steps:
            register(writer, step)
        self._records = store.manifest().steps
        space = identity_of(settings) if (settings := search_space(recipe)) else None
        made_with = {step.name: finished.marks_of(step, space)[-1] for step in self.steps}
        needed = {step.name: steps_needed(step, self.steps) for step in self.steps}
        self.config = StepConfig(store.url, recipe, space, made_with, writer.scratch, needed)
        self.unfinished: set[str] = set()  # the videos that wait for a worker, or are with one
        self._tallies: dict[str, Tally] = {}
        self._batches: deque[Iterator[list[StepJob]]] = deque()
        self._backlog_ends: float | None = None
        self._left = Counter[str]()
        self._left_in_shard = Counter[str]()
        self._stopped: set[str] = set()
        self._gathering: dict[str, tuple[float, list[StepResults]]] = {}  # by shard, with when the first came
        self._to_merge: deque[list[StepResults]] = deque()

    def add_all(self, at_hand: Iterable[str] = ()) -> None:
        """`at_hand` are the paths that this run listed and can read. Only those of the backlog are looked into."""
        due = finished.due_videos(self._writer.store, self.steps, self.config.space)
        pressing = due.filter(pc.invert(due["backlog"]))
        backlog = only(due.filter(due["backlog"]), "path", at_hand if len(pressing) < len(due) else ())
        due = pa.concat_tables([pressing, backlog])
        self._tallies = {name: start_tally(f"videos for {name}", _clips_due(due, name)) for name in self.config.needed}
        self._queue(pressing)
        self._queue(backlog)

    def add_new(self, videos: pa.Table) -> None:
        """These rows of `videos`, which this run has extracted."""
        self._queue(finished.due_videos(self._writer.store, self.steps, self.config.space, videos))

    def next_batch(self) -> list[StepJob] | None:
        while self._batches:
            for batch in self._batches[0]:
                barred = self.config.made_with if batch[0].is_backlog and self._is_backlog_over() else self._stopped
                jobs = [replace(job, steps=self._to_try(job, barred)) for job in batch]
                self._finish(batch[0].video["shard"], [job.video["video_id"] for job in jobs if not job.steps])
                if jobs := [job for job in jobs if job.steps]:
                    return jobs
            self._batches.popleft()
        return None

    def wants_gpu(self, jobs: list[StepJob]) -> bool:
        return any(step.wants_gpu and step.name in job.steps for step in self.steps for job in jobs)

    def next_merge(self) -> list[StepResults] | None:
        for shard, (since, results) in list(self._gathering.items()):
            if not self._left_in_shard[shard] or time.monotonic() - since > PUBLISH_EVERY_S:
                del self._gathering[shard]
                if any(each.parts for each in results):
                    self._to_merge.append(results)
                else:
                    self._publish(Merged(results, {}, {}, set()))
        return self._to_merge.popleft() if self._to_merge else None

    def has_results_ready(self) -> bool:
        return any(not self._left_in_shard[shard] for shard in self._gathering)

    def take(self, outcome: StepResults | Merged) -> None:
        if isinstance(outcome, Merged):
            self._publish(outcome)
            return
        self._summary.note_once(outcome.notes)
        for name, problem in outcome.problems:
            self._summary.give_example(f"without_{name}", problem)
        for name, warning in outcome.warnings:
            self._summary.give_example(f"left_out_of_{name}", warning)
        for name, cause in outcome.broken.items():
            self._stop(name, cause)
        done = {(made.step, made.video_id) for made in outcome.made if made.is_whole}
        self._failed.update(outcome.tried - done)
        self._finish(outcome.shard, outcome.video_ids)
        self._gathering.setdefault(outcome.shard, (time.monotonic(), []))[1].append(outcome)

    def hear(self, step: str, video_id: str, share_done: float, took_s: float) -> None:
        self._tallies[step].advance(video_id, share_done, took_s)

    def lose_job(self, job: StepJob) -> None:
        problems = [(name, f"{job.video['path']}: its worker was lost several times") for name in job.steps]
        tried = {(name, job.video["video_id"]) for name in job.steps}
        self.take(StepResults(job.video["shard"], [job.video["video_id"]], tried, problems=problems))

    def lose_merge(self, results: StepResults) -> None:
        for made in results.made:
            self._summary.give_example(f"without_{made.step}", f"{made.video_id}: its worker was lost several times")

    def count_waiting(self) -> None:
        for name, left in self._left.items():
            self._summary.count_step(name, waiting=left)

    def _queue(self, due: pa.Table) -> None:
        self.unfinished.update(due["video_id"].to_pylist())
        self._left.update({step.name: pc.sum(due[f"due {step.name}"]).as_py() or 0 for step in self.steps})
        self._left_in_shard.update(due["shard"].to_pylist())
        longest_first = due.sort_by([("clips", "descending")])  # in each shard, so that the workers finish together
        self._batches.append(finished.batches_of(longest_first, self.steps))

    def _to_try(self, job: StepJob, barred: Collection[str]) -> list[str]:
        return [name for name in job.steps if name not in barred and (name, job.video["video_id"]) not in self._failed]

    def _finish(self, shard: str, video_ids: Collection[str]) -> None:
        self.unfinished.difference_update(video_ids)
        self._left_in_shard[shard] -= len(video_ids)
        for tally in self._tallies.values():
            for video_id in video_ids:
                tally.close(video_id)

    def _is_backlog_over(self) -> bool:
        """Its first batch is always done, and starts the clock."""
        if self._backlog_ends is None:
            self._backlog_ends = time.monotonic() + BACKLOG_S
            return False
        return time.monotonic() > self._backlog_ends

    def _stop(self, name: str, cause: str) -> None:
        """The other steps go on, but for those that need it."""
        failure = f"step {name} cannot run: {cause}"
        if name not in self._stopped and failure not in self._summary.failures:
            self._summary.failures.append(failure)
        self._stopped.add(name)
        for step in self.steps:
            if self._stopped.intersection(self.config.needed[step.name]):
                self._stopped.add(step.name)

    def _publish(self, merged: Merged) -> None:
        store = self._writer.store
        with self._writer.transaction():
            manifest = store.manifest()
            is_wanted = self.config.recipe in (manifest.active, manifest.next) and manifest.steps == self._records
            counts = publish(self._writer, merged, self.steps, self.config.made_with) if is_wanted else None
        spent = list(merged.files.values()) if counts is None else []
        if counts is not None:
            spent += [part for results in merged.results for part in results.parts.values()]
            self._left.subtract(made.step for results in merged.results for made in results.made if made.is_whole)
            for name, count in counts.items():
                self._summary.count_step(name, made=count)
        elif is_wanted:
            self._to_merge.append(merged.results)
        elif not self._stopped.issuperset(self.config.made_with):
            self._stopped.update(self.config.made_with)
            self._summary.notes.append("The catalog's recipe or steps changed during this run, so its steps stopped.")
        for name in spent:
            store.side_files.delete(name)


def _clips_due(due: pa.Table, step: str) -> dict[str, int]:
    videos = due.filter(due[f"due {step}"])
    return dict(zip(videos["video_id"].to_pylist(), videos["clips"].to_pylist(), strict=True))
