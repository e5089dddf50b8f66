"""Choosing a run's recipe, with every revision pinned."""

import importlib.util
import re
from typing import TypeVar

from reelmill.data_catalog.encoder_settings import DEFAULT_MODEL, DEFAULT_REVISION, EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.model_store import find_model, list_models
from reelmill.data_catalog.recipe import (
    IndexSettings,
    ObjectSettings,
    Recipe,
    SpeechSettings,
    ThumbnailSettings,
    load_recipe,
)
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.training_settings import Kind
from reelmill.models.runtime import hub
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.steps.registry import pinned_steps

Pretrained = TypeVar("Pretrained", EncoderSettings, ObjectSettings, SpeechSettings)
Trained = TypeVar("Trained", IndexSettings, ThumbnailSettings)


def choose_recipe(store: Store, given: str | None, model: str | None = None) -> Recipe:
    """The given recipe, or else the one that the catalog remembers, with every revision pinned.

    `model` names a trained model that takes the place of the recipe's own.
    """
    recipe = store.manifest().newest if given is None and store.exists() else load_recipe(given or "default")
    if recipe.decoder == "decord" and not importlib.util.find_spec("decord"):
        raise InputError(f"{given}: decord is not installed, and is built only for x86-64; use `decoder: pyav`")
    index, thumbnails = recipe.index, recipe.thumbnails
    if model and find_model(store, model).kind == "w2vvpp":
        index = IndexSettings(model=model, train=index.train if index else None)
    elif model:
        thumbnails = thumbnails.model_copy(update={"model": model, "revision": None})
    pinned = {
        "name": model or recipe.name,
        "features": {label: _pinned(encoder) for label, encoder in recipe.features.items() if encoder},
        "index": index and _pinned_model(store, index, "w2vvpp"),
        "thumbnails": _pinned_model(store, thumbnails, "guided-dvtg"),
        "encoder": recipe.encoder and _pinned(recipe.encoder),
        **pinned_steps(store, recipe),
    }
    return recipe.model_copy(update=pinned)


def _pinned(settings: Pretrained) -> Pretrained:
    family, model, revision = getattr(settings, "family", ""), settings.model, settings.revision
    if family in ("imported", "w2vvpp") or len(revision or "") == len(DEFAULT_REVISION):
        return settings.model_copy(update={"revision": revision or ""})
    if family == "c3d":
        from reelmill.models.encoders.c3d import check_present

        check_present(model)
    if family == "timm" and re.fullmatch(r"[^/]+|timm/[^/.]+", model):
        from reelmill.models.encoders.timm_model import hub_name

        model = hub_name(model)
    if model == DEFAULT_MODEL and not revision:
        revision = DEFAULT_REVISION
    else:
        revision = hub.current_revision(model, revision or "main", getattr(settings, "pca", None))
    return settings.model_copy(update={"model": model, "revision": revision})


def _pinned_model(store: Store, settings: Trained, kind: Kind) -> Trained:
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
