"""Which recipe is live: search stays on the active one until the next has every video that it has."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import among, has_encoder, present
from reelmill.data_catalog.model_store import Card, find_model
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import NOT_SEARCHABLE, RunSummary
from reelmill.data_catalog.store import Manifest, Store
from reelmill.data_catalog.wording import counted
from reelmill.data_catalog.writer import Writer
from reelmill.models.encoders.contract import ModelError
from reelmill.tasks.evaluate.gate import evaluate_recipe
from reelmill.tasks.evaluate.history import Results
from reelmill.tasks.lifecycle.recipes import choose_recipe
from reelmill.tasks.search.recipe_features import features_of, search_space, why_unsearchable
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.thumbnails.picks import unreadable_queries


@contextmanager
def taken_up(writer: Writer, chosen: Recipe, seen: Manifest | None, summary: RunSummary) -> Iterator[Recipe]:
    """The recipe that this run works for. `chosen` was decided on while the manifest was `seen`, so it yields to any
    later decision, such as a rollback.

    A new recipe whose model cannot be used is given up again, or it would stop every later run too.
    """
    store = writer.store
    with writer.transaction():
        before = store.manifest()
        recipe = chosen
        if seen and (seen.active, seen.next) != (before.active, before.next):
            recipe = choose_recipe(store, None)
        if recipe != chosen:
            summary.notes.append(f"The catalog turned to recipe {recipe.name} as this run began, so it followed.")
        wanted = before.but(encoders=before.encoders | features_of(store, recipe))
        if had_videos := store.read("videos").num_rows:
            wanted = wanted.but(next=None if recipe == before.active else recipe)
        else:
            wanted = wanted.but(active=recipe, next=None, previous=None)  # there is no search to keep up
        if wanted != before:
            writer.put_manifest(wanted)
    summary.recipe = recipe.name
    try:
        yield recipe
    except ModelError as error:
        outcome = f"If recipe {recipe.name} is at fault, correct it and give it again with --recipe"
        with writer.transaction():
            if had_videos and before.newest != recipe == (now := store.manifest()).next:
                writer.put_manifest(now.but(next=before.next))
                outcome = f"Recipe {recipe.name} was not taken up, and search stays on {now.active.name}"
        raise ModelError(f"{error}. {outcome}") from error


def with_trained(writer: Writer, recipe: Recipe, card: Card) -> Recipe:
    """The recipe with this revision. It is next in line, unless the catalog has turned to another meanwhile."""
    section = recipe.section_of(card.kind)
    assert section
    key = "index" if card.kind == "w2vvpp" else "thumbnails"
    revised = recipe.model_copy(update={key: section.model_copy(update={"revision": card.revision})})
    with writer.transaction():
        manifest = writer.store.manifest()
        if manifest.newest == recipe:
            writer.put_manifest(
                manifest.but(next=revised, encoders=manifest.encoders | features_of(writer.store, revised))
            )
    return revised


def is_searchable(store: Store, videos: pa.Table) -> np.ndarray:
    """(videos,) bool: whether the active recipe has its vectors."""
    space = search_space(store.manifest().active)
    return has_encoder(videos, identity_of(space).name) if space else np.zeros(len(videos), bool)


def unsearchable(store: Store) -> pa.Table:
    """The present videos that the active recipe has no vectors for."""
    videos = store.read("videos")
    return present(videos.filter(~is_searchable(store, videos)))


def videos_lacking(store: Store, recipe: Recipe) -> pa.Table:
    """What keeps a recipe from going live. Only a video that is out of search already may be beyond help."""
    videos = store.read("videos", ["path", "missing", "encoders"])
    needed = features_of(store, recipe)
    imported = (name for name, settings in needed.items() if settings.family == "imported")
    hopeless = among(videos, "path", store.read("rejects")["path"]).to_numpy() | ~has_encoder(videos, *imported)
    spared = hopeless & ~is_searchable(store, videos)
    return present(videos.filter(~spared & ~has_encoder(videos, *needed)))


def evaluate(writer: Writer, recipe: Recipe, summary: RunSummary, *, accept_losses: bool) -> Results | None:
    """The scores of a recipe that is fit to serve, or None. One with gaps is not scored, as they would count as
    misses."""
    store = writer.store
    manifest = store.manifest()
    staying = f"Search stays on recipe {manifest.active.name}, because {recipe.name}"
    if recipe != manifest.newest:
        summary.notes.append(f"{staying} was given up during this run.")
        return None
    if not search_space(recipe):
        summary.notes.append(f"{NOT_SEARCHABLE}: {why_unsearchable(recipe)}.")
        if search_space(manifest.active):
            summary.notes.append(f"{staying} cannot be searched.")
            return None
        return {}
    if recipe.thumbnails.model and not recipe.thumbnails.revision:
        summary.notes.append(f"Thumbnails are zero-shot until {recipe.thumbnails.model} has been trained, and works.")
    if recipe.adapt and recipe.index and not recipe.index.revision:
        summary.notes.append("Search is not adapted until the catalog has sentences from which it gains.")
    if manifest.next and not accept_losses and len(lacking := videos_lacking(store, recipe)):
        summary.count_step(f"recipe {recipe.name}", waiting=len(lacking))
        _name(store, lacking, "without_new_vectors", summary)
        summary.notes.append(
            f"{staying} has {counted(len(lacking), 'video')} to go. Run on their sources and mend what is rejected, "
            "or give --accept-losses to let those videos leave search."
        )
        return None
    return evaluate_recipe(writer, recipe, summary)


def go_live(
    writer: Writer, recipe: Recipe, results: Results | None, summary: RunSummary, *, accept_losses: bool
) -> None:
    store = writer.store
    with writer.transaction():
        manifest = store.manifest()
        if manifest.next == recipe and results is not None:
            if any(failure.startswith("benchmark ") for failure in summary.failures):
                summary.notes.append(
                    f"Search stays on recipe {manifest.active.name}, because {recipe.name} failed its benchmarks; "
                    "`reelmill rollback` gives it up."
                )
            elif accept_losses or not len(videos_lacking(store, recipe)):
                before = manifest.active
                # A recipe that still waited for its training is nothing to go back to.
                previous = manifest.previous if before.trains and not search_space(before) else before
                writer.put_manifest(manifest.but(active=recipe, next=None, previous=previous))
                summary.note_once(_change_of_index(store, manifest.active, recipe))
    active = store.manifest().active
    for query in unreadable_queries(store, active):
        summary.notes.append(f"The saved query {query!r} has no previews: the model knows none of its words.")
    if search_space(active):
        _name(store, unsearchable(store), "out_of_search", summary)


def roll_back(writer: Writer) -> None:
    with writer.transaction():
        manifest = writer.store.manifest()
        if manifest.next:
            writer.put_manifest(manifest.but(next=None))
        elif not manifest.previous:
            raise InputError(f"{writer.store.url}: the catalog has had only one recipe, so there is none to go back to")
        elif len(videos_lacking(writer.store, manifest.previous)):
            writer.put_manifest(manifest.but(next=manifest.previous))
        else:
            writer.put_manifest(manifest.but(active=manifest.previous, previous=manifest.active))


def _change_of_index(store: Store, before: Recipe, after: Recipe) -> list[str]:
    old = search_space(before)
    new = search_space(after)
    if not (old and new and new.is_trained) or old == new:
        return []
    if change := find_model(store, new.model, new.revision).comparisons.get(str(old.revision)):
        return [
            f"On validation, {new.model} is {'worse' if change.ours < change.theirs else 'no worse'} than {change}."
        ]
    return [
        f"{new.model} was not compared with {old.model}, which it replaces; `reelmill evaluate retrieval` scores it."
    ]


def _name(store: Store, videos: pa.Table, kind: str, summary: RunSummary) -> None:
    rejects = {row["path"]: row for row in store.read("rejects").to_pylist()} if len(videos) else {}
    for path in videos["path"].to_pylist():
        why = rejects.get(path, {"reason": "", "message": "it has not been encoded with this recipe"})
        summary.give_example(kind, f"{path}: {why['message']}", why["reason"])
