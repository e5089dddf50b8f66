"""What comes just before extraction, and just after it."""

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.writer import Writer
from reelmill.models.runtime.gpus import idle_gpu_note
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.plan import Plan, make_plan, unread_sizes
from reelmill.tasks.ingest.source_files import storable
from reelmill.tasks.lifecycle import metadata, missing, purge, sentences
from reelmill.tasks.lifecycle.survey import Survey
from reelmill.tasks.lifecycle.verify import settle_strays
from reelmill.tasks.search.recipe_features import features_needed, to_extract
from reelmill.tasks.steps.sidecar_files import follow_sidecars


def prepare(writer: Writer, survey: Survey, recipe: Recipe, options: RunOptions, summary: RunSummary) -> Plan:
    store = writer.store
    listings = survey.listings
    store.check_nothing_lost(features_needed(store, recipe))
    settle_strays(writer)
    purge.finish_removals(writer)
    checkpoints.discard_abandoned(store.side_files)
    sentences.remember(writer, survey.captions)
    metadata.remember(writer, survey.metadata, summary)
    for listing in listings:
        for path in listing.unreadable:
            summary.give_example("unreadable", f"{storable(path)}: cannot be read; check its permissions or link")
        for suffix, count in listing.passed_over.items():
            summary.passed_over[suffix] = summary.passed_over.get(suffix, 0) + count
    if listings and not any(survey.selection.admits(file) for listing in listings for file in listing.files):
        summary.notes.append("No file matches the dates and globs that were given.")
    if recipe.device == "auto" and not options.scheduler and (note := idle_gpu_note()):
        summary.notes.append(note)
    encoders = to_extract(store, recipe)
    plan = make_plan(store, listings, recipe, encoders, survey.selection, retry_rejects=options.retry_rejects)
    summary.skipped += plan.skipped
    summary.count_step("extract", waiting=plan.past_the_limit)
    return plan


def reconcile(writer: Writer, survey: Survey, plan: Plan, options: RunOptions, summary: RunSummary) -> None:
    """Bring the catalog's idea of where each video is, and what is said of it, in line with the listings."""
    if survey.selection.is_everything:
        missing.mark_missing(writer, survey.listings, survey.known_paths, summary, confirmed=options.allow_missing)
    missing.follow_moves(writer, survey.listings, summary)
    if survey.sidecar_suffixes:
        follow_sidecars(writer, survey.listings)
    unread = unread_sizes(writer.store, plan)
    sentences.match(writer, unread, summary)
    metadata.match(writer, unread, summary)
