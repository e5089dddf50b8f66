"""Handing a training to a worker, and a run's stage that trains what its recipe lacks."""

from contextvars import copy_context

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import Card
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.tally import Tally, start_tally
from reelmill.data_catalog.training_settings import KINDS
from reelmill.data_catalog.writer import Writer
from reelmill.flows.runtime import worker
from reelmill.flows.runtime.cluster import TRAINING_SHARE, Cluster
from reelmill.flows.runtime.dispatch import LazyCluster, on_workers
from reelmill.flows.runtime.interrupt import polling_for_signals
from reelmill.models import extras
from reelmill.models.encoders.contract import ModelError
from reelmill.tasks.lifecycle.going_live import with_trained
from reelmill.tasks.search.project import project
from reelmill.tasks.train import nightly
from reelmill.tasks.train.job import TrainingJob


def train_models(writer: Writer, recipe: Recipe, cluster: LazyCluster, summary: RunSummary) -> Recipe:
    """Returns the recipe with the revisions that are fit to serve. Thumbnails learn from search, so come second."""
    for kind in KINDS:
        if recipe != writer.store.manifest().newest:
            break
        if not nightly.is_due(writer.store, recipe, kind):
            continue
        project(writer, recipe, on_workers(cluster))
        try:
            job = nightly.job_for(writer.store, recipe, kind)
            extras.require(extras.TRAINING)
            with polling_for_signals():
                card, notes = train_on(cluster(), job)
        except (InputError, ModelError) as error:  # the night's other work must go on
            summary.failures.append(f"{kind} could not be trained: {error}")
            continue
        summary.note_once(notes)
        nightly.tell_outcome(recipe, card, summary)
        if not card.objections:
            recipe = with_trained(writer, recipe, card)
    return recipe


def train_on(cluster: Cluster, job: TrainingJob) -> tuple[Card, list[str]]:
    """With the notes on its device."""
    tallies: dict[str, Tally] = {}
    stage = copy_context()  # the news comes on another thread

    def hear(news: tuple[str, float, int, str]) -> None:
        unit, done, total, scores = news
        if unit not in tallies:
            for earlier in tallies.values():
                earlier.end()
            tallies[unit] = stage.run(start_tally, unit, dict.fromkeys(range(total), 1))
        tallies[unit].name = f"{unit} of {job.name}{scores}"
        for number in range(tallies[unit].done, min(int(done) + 1, total)):
            tallies[unit].advance(number, done - number)

    if cluster.checks:
        cluster.checks.require([extras.TRAINING], gpu=cluster.gpu)
    options = {"topic": cluster.listen(hear), "gpu": cluster.gpu}
    ((card, notes),) = cluster.work_off(worker.train, [job], gpu_share=TRAINING_SHARE, **options)
    for unit, tally in tallies.items():
        tally.name = f"{unit} of {job.name}"
        tally.end()
    return card, notes
