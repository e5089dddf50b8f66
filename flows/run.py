"""The steps of one run of the catalog flow, and what each adds to its summary."""

from collections.abc import Callable, Sequence
from itertools import chain

from reelmill.data_catalog.captions import Caption
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.lock import scratch_of
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import NOT_SEARCHABLE
from reelmill.data_catalog.writer import Writer
from reelmill.flows.evaluate import evaluate
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import Cluster
from reelmill.flows.runtime.dispatch import CommitBuffer, extract_all
from reelmill.flows.runtime.interrupt import polling_for_ctrl_c
from reelmill.flows.runtime.progress import Progress
from reelmill.flows.runtime.steps import local_step
from reelmill.tasks.evaluate.history import Results
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.discover import Listing, Selection
from reelmill.tasks.ingest.extract import ExtractConfig
from reelmill.tasks.ingest.outcomes import Pending
from reelmill.tasks.ingest.plan import Plan, make_plan, storable
from reelmill.tasks.lifecycle import recipes, sentences, upkeep
from reelmill.tasks.lifecycle.follow_ups import FOLLOW_UPS
from reelmill.tasks.lifecycle.verify import settle_strays
from reelmill.tasks.search.recipe_features import features_needed, search_space, to_extract, why_unsearchable
from reelmill.tasks.thumbnails import picks

plan_work = local_step(make_plan)


class Run:
    def __init__(self, writer: Writer, recipe: Recipe, progress: Progress) -> None:
        self.writer, self.store, self.recipe = writer, writer.store, recipe
        self.progress, self.summary = progress, progress.summary
        self.scratch = scratch_of(writer.lock.id)
        self.summary.recipe = recipe.name

    def plan(self, listings: Sequence[Listing], selection: Selection, captions: list[Caption], retry: bool) -> Plan:
        self.store.check_nothing_lost(features_needed(self.store, self.recipe))
        settle_strays(self.writer)
        checkpoints.discard_abandoned(self.store.folder)
        recipes.begin(self.writer, self.recipe)
        if captions:
            sentences.remember(self.writer, captions)
        for path in (path for listing in listings for path in listing.unreadable):
            self.summary.give_example("unreadable", f"{storable(path)}: cannot be read; check its permissions or link")
        if listings and not any(selection.admits(file) for listing in listings for file in listing.files):
            self.summary.notes.append("No file matches the dates and globs that were given.")
        encoders = list(to_extract(self.store, self.recipe))
        plan: Plan = plan_work(self.store, listings, encoders, selection, retry_rejects=retry)
        self.summary.skipped += plan.skipped
        return plan

    def extract(self, plan: Plan, cluster: Callable[[], Cluster]) -> None:
        buffer, jobs = CommitBuffer(self.writer, self.progress), plan.jobs
        for outcome in plan.settled:
            buffer.take(outcome)
        if jobs:
            with self.writer.transaction():
                taken = self.writer.lock.claim([job.file.path for job in jobs])
            for job in (job for job in jobs if job.file.path in taken):
                buffer.take(Pending(job.file, "another run is working on it", is_fault=False))
            jobs = [job for job in jobs if job.file.path not in taken]
        if jobs:
            encoders = to_extract(self.store, self.recipe)
            config = ExtractConfig(self.store.url, self.recipe, encoders, self.scratch, cluster().gpu)
            with polling_for_ctrl_c():
                extract_all(cluster(), jobs, config, buffer, self.progress)
        buffer.commit()
        self._judge(buffer.faults)

    def note_losses(self, listings: Sequence[Listing], confirmed: bool, prune: bool) -> None:
        for listing in listings:
            try:
                self.summary.missing += upkeep.mark_missing(self.writer, listing, confirmed=confirmed)
            except InputError as error:
                self.summary.failures.append(str(error))
                return
        # A pending file may be a missing video under a new name.
        if prune and (self.summary.pending or self.summary.failures):
            self.summary.notes.append("Nothing was pruned, because files are pending or the run has failed.")
        elif prune:
            self.summary.pruned = upkeep.prune(self.writer, [listing.source for listing in listings])

    def evaluate_and_go_live(self) -> Results:
        """A recipe that is still being computed is not scored, because its gaps would count as misses."""
        results: Results = {}
        manifest, failures_before = self.store.manifest(), len(self.summary.failures)
        staying = f"Search stays on recipe {manifest.active.name}, because {self.recipe.name}"
        if not search_space(self.recipe):
            self.summary.notes.append(f"{NOT_SEARCHABLE}: {why_unsearchable(self.recipe)}.")
            if search_space(manifest.active):
                self.summary.notes.append(f"{staying} cannot be searched.")
            else:
                recipes.go_live(self.writer, self.recipe)
            return results
        if self.recipe.thumbnails.model and not self.recipe.thumbnails.revision:
            self.summary.notes.append("Thumbnails are zero-shot until `reelmill train guided-dvtg` has been run.")
        if manifest.next and (left := len(recipes.videos_lacking(self.store, self.recipe))):
            self.summary.notes.append(f"{staying} has {left} videos to go; run on their sources.")
            return results
        if self.recipe.benchmarks:
            with self.progress.timing("evaluate"):
                results = evaluate(self.writer, self.recipe, self.summary)
        if len(self.summary.failures) == failures_before:
            recipes.go_live(self.writer, self.recipe)
        elif manifest.next:
            self.summary.notes.append(f"{staying} failed its benchmarks; `reelmill rollback` gives it up.")
        return results

    def match_sentences(self) -> None:
        for query in picks.unreadable_queries(self.store, self.store.manifest().active):
            self.summary.notes.append(f"The saved query {query!r} has no previews: the model knows none of its words.")
        for row in sentences.match(self.writer):
            self.summary.unmatched_sentences += 1
            self.summary.give_example("unmatched_sentences", f"{row.name}: {row.problem}")

    def follow_up(self, name: str, cluster: Callable[[], Cluster]) -> None:
        step, active = FOLLOW_UPS[name], self.store.manifest().active
        batches = step.outdated(self.store, active)
        if first := next(batches, None):  # with nothing to do, no cluster is started
            gpu, task = step.wants_gpu and cluster().gpu, worker.follow_up.with_options(name=name)
            config = {"name": name, "catalog": self.store.url, "recipe": active, "gpu": gpu, "on_gpu": gpu}
            for result in cluster().work_off(task, chain([first], batches), **config):
                step.keep(self.writer, result, self.summary)

    def _judge(self, faults: int) -> None:
        summary, limits = self.summary, self.recipe.limits
        tried = summary.processed + summary.rejected
        if summary.rejected > max(limits.rejects_always_allowed, limits.max_reject_share * tried):
            summary.failures.append(
                f"{summary.rejected} of {tried} files were rejected, which passes limits.max_reject_share "
                f"({limits.max_reject_share:.0%}); the `rejects` table says why"
            )
        elif summary.rejected and not len(self.store.read("videos")):
            summary.failures.append("every file was rejected, so the catalog is empty; the `rejects` table says why")
        if faults:
            summary.failures.append(f"{faults} files could not be fetched or worked on; mend the cause, and run again")
