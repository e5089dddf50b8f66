"""The nightly job: discover, extract, index, pick thumbnails, evaluate."""

import functools
from contextlib import ExitStack
from datetime import datetime

from prefect import flow

from reelmill.data_catalog.captions import CaptionFile, read_captions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import open_writer
from reelmill.flows.run import Run
from reelmill.flows.runtime.artifact import reported
from reelmill.flows.runtime.cluster import connect
from reelmill.flows.runtime.deployed import lasting_store
from reelmill.flows.runtime.progress import current_progress
from reelmill.flows.runtime.steps import local_step
from reelmill.tasks.ingest.discover import Selection, distinct_sources, wants_images
from reelmill.tasks.ingest.discover import discover as list_source
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.lifecycle.follow_ups import follow_ups_of
from reelmill.tasks.search.index import build_index

discover, index = local_step(list_source), local_step(build_index)


@flow(name="catalog", persist_result=False)
def catalog_flow(
    sources: list[str],
    catalog: str = "catalog",
    recipe: str | None = None,
    model: str | None = None,
    sentences: str | None = None,
    video_column: str | None = None,
    text_column: str | None = None,
    images: bool = False,
    since: datetime | None = None,
    until: datetime | None = None,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    limit: int | None = None,
    retry_rejects: bool = False,
    allow_missing: bool = False,
    prune: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
) -> RunSummary:
    """Bring a catalog up to date with the videos under `sources`."""
    progress, store = current_progress(), lasting_store(catalog)
    selection = Selection(since, until, include or (), exclude or (), limit)
    selection.check(prune=prune)
    with progress.timing("discover"):
        chosen = recipes.choose_recipe(store, recipe, model)
        captions = read_captions(CaptionFile(sentences, video_column, text_column)) if sentences else []
        sources = distinct_sources(store, sources, needed=not (recipe or model))
        listings = [discover(source, images or wants_images(store, source)) for source in sources]

    with (
        open_writer(store, create_with=chosen) as writer,
        reported(writer, progress.summary) as results,
        recipes.reverted_on_model_error(writer, chosen),
        ExitStack() as stack,
    ):
        run = Run(writer, chosen, progress)
        paths = [store.url, *(listing.files[0].path for listing in listings)]
        cluster = functools.cache(lambda: stack.enter_context(connect(scheduler, workers, chosen.device, paths)))
        with progress.timing("plan"):
            plan = run.plan(listings, selection, captions, retry_rejects)
        with progress.timing("extract"):
            run.extract(plan, cluster)
        if selection.is_everything:
            run.note_losses(listings, allow_missing, prune)
        with progress.timing("index"):
            index(writer, chosen)
        results.update(run.evaluate_and_go_live())
        run.match_sentences()
        for name in follow_ups_of(store.manifest().active):
            with progress.timing(name):
                run.follow_up(name, cluster)
    return progress.summary
