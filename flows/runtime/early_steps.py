"""Steps during extraction, when the downloads that wait for them would not fit on the workers' disks."""

from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, suppress
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import Writer, open_writer
from reelmill.flows.runtime import shelves, worker
from reelmill.flows.runtime.cluster import Cluster, Submission
from reelmill.flows.runtime.step_dispatch import Handover, next_for_steps, take_from_steps
from reelmill.tasks.ingest.extract import BatchResult
from reelmill.tasks.ingest.kept import CROWDED, FULL
from reelmill.tasks.lifecycle.early_work import EarlyWork, wanted_by
from reelmill.tasks.lifecycle.survey import Survey
from reelmill.tasks.steps.registry import steps_of
from reelmill.tasks.steps.work import Merged, StepResults


class EarlySteps:
    def __init__(self, stack: ExitStack, writer: Writer, survey: Survey, recipe: Recipe, summary: RunSummary) -> None:
        """The workers keep their downloads until `stack` is closed, at the latest."""
        is_remote = any(is_url(listing.source) for listing in survey.listings)
        self.wanted = wanted_by(steps_of(writer.store, recipe)) if is_remote else None
        self.handover = Handover()
        self._copies = self.handover.copies
        self._stack = stack
        self._writer = writer
        self._survey = survey
        self._recipe = recipe
        self._summary = summary
        self._not_begun: set[str] = set()  # of the videos that are kept
        self._work: EarlyWork | None = None

    def keep_busy(
        self,
        cluster: Cluster,
        next_extraction: Callable[[], Submission | None],
        waiting: Sized,
        commit: Callable[[], None],
    ) -> Iterator[Iterator[Any]]:
        """As `Cluster.keep_busy` for the files that are `waiting`. Steps go first, and only on what is committed."""

        def next_submission() -> Submission | None:
            if coming := self._next(cluster):
                return coming
            if len(waiting) and self._not_begun and self._copies.passes(CROWDED):
                commit()
                self._begin()
                return next_submission()
            return None if self._copies.passes(FULL) else next_extraction()

        self._stack.callback(self._clear, cluster)
        for results in cluster.keep_busy(next_submission):
            yield (result for result in results if not self._takes(cluster, result))

    def _begin(self) -> None:
        with suppress(InputError):  # the stage `steps` will raise it, when extraction has ended
            if not self._work:
                with ExitStack() as stack:  # the run's own writer commits on another thread
                    writer = stack.enter_context(open_writer(self._writer.store))
                    self._work = EarlyWork(writer, self._survey, self._recipe, self._summary, self.handover.failed)
                    self._stack.push(stack.pop_all())
            self._work.begin(self._not_begun)
        self._not_begun = set()

    def _next(self, cluster: Cluster) -> Submission | None:
        work = self._work
        if work and work.to_pick:
            parameters = {"catalog": self._writer.store.url, "recipe": work.live_recipe}
            batch = [work.to_pick.popleft()]
            return Submission(worker.early_thumbnails, batch, parameters, on_lost=lambda own: work.take_picks([own]))
        if work and (coming := next_for_steps(work.runner, cluster, self._copies)):
            return coming
        if len(self._copies.kept) > len(self._not_begun):  # some may have had no step to wait for
            spare = self._copies.kept.keys() - self._not_begun - (work.unfinished if work else set())
            shelves.discard(cluster.client, self._copies.remove(spare))
        return None

    def _takes(self, cluster: Cluster, result: object) -> bool:
        if isinstance(result, BatchResult):
            for kept in result.kept:
                self._copies.add(kept)
                self._not_begun.add(kept.video_id)
        elif self._work and isinstance(result, worker.EarlyPicks):
            self._work.take_picks(result.batches, result.picked)
            return True
        elif self._work and isinstance(result, StepResults | Merged):
            take_from_steps(self._work.runner, cluster, self._copies, result)
            return True
        return False

    def _clear(self, cluster: Cluster) -> None:
        with suppress(Exception):  # the workers then do so themselves
            shelves.discard(cluster.client, self._copies.remove(list(self._copies.kept)))
