"""Choosing a run's recipe, with every revision pinned."""

import importlib.util

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import Card, find_model, list_models
from reelmill.data_catalog.recipe import IndexSettings, Recipe, ThumbnailSettings, load_recipe
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.training_settings import Kind
from reelmill.tasks.lifecycle.pinning import pinned_encoder
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.steps.registry import pinned_steps


def choose_recipe(store: Store, given: str | None, model: str | None = None, *, force: bool = False) -> Recipe:
    """The given recipe, or else the one that the catalog remembers, with every revision pinned.

    `model` names a trained model that takes the place of the recipe's own. With `force`, it need not work.
    """
    if given is None and store.exists():
        recipe = store.manifest().newest
    else:
        recipe = _with_pinned_encoders(store, load_recipe(given or "default"))
    if recipe.decoder == "decord" and not importlib.util.find_spec("decord"):
        raise InputError(f"{given}: decord is not installed, and is built only for x86-64; use `decoder: pyav`")
    index = recipe.index
    thumbnails = recipe.thumbnails
    card = _usable(find_model(store, model), force=force) if model else None
    if card and card.kind == "w2vvpp":
        index = IndexSettings(model=card.name, revision=card.revision, train=index.train if index else None)
    elif card:
        thumbnails = thumbnails.model_copy(update={"model": card.name, "revision": card.revision})
    pinned = {
        "name": model or recipe.name,
        "index": index and _pinned_model(store, index, "w2vvpp"),
        "thumbnails": _pinned_model(store, thumbnails, "guided-dvtg"),
        **pinned_steps(store, recipe),
    }
    return recipe.model_copy(update=pinned)


def _with_pinned_encoders(store: Store, recipe: Recipe) -> Recipe:
    stored = store.manifest().encoders.values() if store.exists() else ()
    features = {label: pinned_encoder(encoder, stored) for label, encoder in recipe.features.items() if encoder}
    encoder = recipe.encoder and pinned_encoder(recipe.encoder, stored)
    return recipe.model_copy(update={"features": features, "encoder": encoder})


def _pinned_model[Trained: (IndexSettings, ThumbnailSettings)](store: Store, settings: Trained, kind: Kind) -> Trained:
    """The newest revision that works. A model whose recipe says how to train it need have none yet."""
    if not settings.model:
        return settings
    revision = settings.revision
    if not revision:
        manifest = store.manifest() if store.exists() else None
        sections = [recipe.section_of(kind) for recipe in (manifest.active, manifest.newest)] if manifest else []
        forced = {section.revision for section in sections if section}
        fit = [card for card in list_models(store, settings.model) if not card.objections or card.revision in forced]
        if settings.train and not fit:
            return settings
        revision = fit[0].revision if fit else _usable(find_model(store, settings.model), force=False).revision
    card = find_model(store, settings.model, revision)
    if card.kind != kind:
        raise InputError(f"{card.name}: this is a {card.kind} model, and the recipe needs a {kind} one in its place")
    return settings.model_copy(update={"revision": card.revision})


def _usable(card: Card, *, force: bool) -> Card:
    if card.problems and not force:
        raise InputError(
            f"{card.name}: on its validation data {', and '.join(card.problems)}; train it on more captions or for "
            f"longer, or insist with `reelmill use {card.name} --force`"
        )
    return card


def recipe_to_score(store: Store, given: str | None) -> Recipe:
    store.check_exists()
    recipe = choose_recipe(store, given)
    if not recipe.benchmarks:
        raise InputError(f"recipe {recipe.name} names no benchmarks; add some under `benchmarks:` and give its file")
    if not len(searchable(store, encoder_of(recipe).name)):
        raise InputError(f"{store.url}: it has no features from recipe {recipe.name}; run reelmill with it first")
    return recipe
