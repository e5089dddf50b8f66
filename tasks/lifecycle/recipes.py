"""Choosing a run's recipe, with every revision pinned."""

import importlib.util

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import find_model, list_models
from reelmill.data_catalog.recipe import IndexSettings, Recipe, ThumbnailSettings, load_recipe
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.training_settings import Kind
from reelmill.tasks.lifecycle.pinning import pinned_encoder
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.steps.registry import pinned_steps


def choose_recipe(store: Store, given: str | None, model: str | None = None) -> Recipe:
    """The given recipe, or else the one that the catalog remembers, with every revision pinned.

    `model` names a trained model that takes the place of the recipe's own.
    """
    if given is None and store.exists():
        recipe = store.manifest().newest
    else:
        recipe = _with_pinned_encoders(store, load_recipe(given or "default"))
    if recipe.decoder == "decord" and not importlib.util.find_spec("decord"):
        raise InputError(f"{given}: decord is not installed, and is built only for x86-64; use `decoder: pyav`")
    index = recipe.index
    thumbnails = recipe.thumbnails
    if model and find_model(store, model).kind == "w2vvpp":
        index = IndexSettings(model=model, train=index.train if index else None)
    elif model:
        thumbnails = thumbnails.model_copy(update={"model": model, "revision": None})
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
    """A model whose recipe says how to train it need not exist yet."""
    if not settings.model or (settings.train and not list_models(store, settings.model)):
        return settings
    card = find_model(store, settings.model, settings.revision)
    if card.kind != kind:
        raise InputError(f"{card.name}: this is a {card.kind} model, and the recipe needs a {kind} one in its place")
    return settings.model_copy(update={"revision": card.revision})


def recipe_to_score(store: Store, given: str | None) -> Recipe:
    store.check_exists()
    recipe = choose_recipe(store, given)
    if not recipe.benchmarks:
        raise InputError(f"recipe {recipe.name} names no benchmarks; add some under `benchmarks:` and give its file")
    if not len(searchable(store, encoder_of(recipe).name)):
        raise InputError(f"{store.url}: it has no features from recipe {recipe.name}; run reelmill with it first")
    return recipe
