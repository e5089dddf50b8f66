"""The nightly job. Whatever cannot be undone comes last."""

from contextlib import ExitStack
from typing import Any

from prefect import flow

from reelmill.data_catalog.run_options import RunOptions, with_run_options
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import open_writer
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.dispatch import extract, on_demand, on_workers
from reelmill.flows.runtime.early_steps import EarlySteps
from reelmill.flows.runtime.head_start import survey_of
from reelmill.flows.runtime.progress import current_progress
from reelmill.flows.runtime.reporting import reported
from reelmill.flows.runtime.step_dispatch import choose_thumbnails, run_steps
from reelmill.flows.runtime.training import train_models
from reelmill.tasks.lifecycle.going_live import evaluate, go_live, taken_up
from reelmill.tasks.lifecycle.headers import older_videos, read_headers
from reelmill.tasks.lifecycle.preparing import prepare, reconcile
from reelmill.tasks.lifecycle.purge import prune_if_safe
from reelmill.tasks.search.index import build_index
from reelmill.tasks.search.word_index import build_word_index, has_unindexed_words
from reelmill.tasks.steps.runner import may_have_work
from reelmill.tasks.train.preflight import check_ready


@flow(name="catalog", persist_result=False)
@with_run_options()
def catalog_flow(sources: list[str], catalog: str = "catalog", **options: Any) -> RunSummary:
    """Bring a catalog up to date with the videos under `sources`."""
    store = lasting_store(catalog)
    given = RunOptions(**options)
    progress = current_progress()
    summary = progress.summary
    summary.had_sources = bool(sources)
    with reported(store, progress) as stage, ExitStack() as stack:
        check_ready(store, given, warn=True)
        survey = stage("discover", survey_of, store, sources, given)
        writer = stack.enter_context(open_writer(store, create_with=survey.recipe))
        recipe = stack.enter_context(taken_up(writer, survey.recipe, survey.manifest, summary))
        cluster = on_demand(stack, store, survey.listings, recipe, given)
        if len(older_videos(store, recheck=given.recheck)):
            stage("headers", read_headers, writer, survey, recipe.limits, summary, recheck=given.recheck)
        plan = stage("plan", prepare, writer, survey, recipe, given, summary)
        early = EarlySteps(stack, writer, survey, recipe, summary)
        stage("extract", extract, writer, plan, recipe, cluster, stage, early)
        stage("reconcile", reconcile, writer, survey, plan, given, summary)
        if recipe.trains and not given.model:
            recipe = stage("train", train_models, writer, recipe, cluster, summary)
        stage("index", build_index, writer, recipe, on_workers(cluster))
        results = stage("evaluate", evaluate, writer, recipe, summary, accept_losses=given.accept_losses)
        stage.recorder.results.update(results or {})
        stage("go live", go_live, writer, recipe, results, summary, accept_losses=given.accept_losses)
        stage("thumbnails", choose_thumbnails, writer, cluster, summary)
        if may_have_work(store):
            stage("steps", run_steps, writer, cluster, summary, survey.at_hand(), early.handover)
        if has_unindexed_words(store):
            stage("words", build_word_index, writer, on_workers(cluster))
        if given.prune:
            stage("prune", prune_if_safe, writer, survey, plan, summary)
    return summary
