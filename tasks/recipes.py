"""Which recipe a catalog uses: search stays on the active one until the next is complete."""

import importlib.util
from pathlib import Path

import pyarrow as pa

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import BUILT_IN, DEFAULT_MODEL, DEFAULT_REVISION, Recipe, load_recipe
from reelmill.data_catalog.store import Manifest, Store, has_encoder, present, without
from reelmill.data_catalog.writer import Writer
from reelmill.models.encoders.contract import EncoderId
from reelmill.models.encoders.hub import current_revision


def encoder_of(recipe: Recipe) -> EncoderId:
    assert recipe.encoder.revision, "choose_recipe pins the revision"
    return EncoderId(recipe.encoder.family, recipe.encoder.model, recipe.encoder.revision)


def choose_recipe(store: Store, given: str | None) -> Recipe:
    """The given recipe, or else the one that the catalog remembers, with its model's revision pinned."""
    if given is None and store.exists():
        return store.manifest().newest
    recipe = load_recipe(given) if given else BUILT_IN["default"]
    if recipe.decoder == "decord" and not importlib.util.find_spec("decord"):
        raise InputError(f"{given}: decord is not installed, and is built only for x86-64; use `decoder: pyav`")
    model, revision = recipe.encoder.model, recipe.encoder.revision
    if model == DEFAULT_MODEL and not revision:
        revision = DEFAULT_REVISION
    elif Path(model).is_absolute() or len(revision or "") != len(DEFAULT_REVISION):
        revision = current_revision(model, revision or "main")
    return recipe.model_copy(update={"encoder": recipe.encoder.model_copy(update={"revision": revision})})


def encoders_needed(store: Store, recipe: Recipe) -> tuple[EncoderId, ...]:
    """The active recipe's too, so that new videos are searchable while the next one is computed."""
    serving = [store.manifest().active] if store.exists() and store.read("videos").num_rows else []
    return tuple({encoder.name: encoder for encoder in map(encoder_of, [*serving, recipe])}.values())


def begin(writer: Writer, recipe: Recipe) -> None:
    with writer.transaction():
        manifest = writer.store.manifest()
        if not writer.store.read("videos").num_rows:
            wanted = Manifest(active=recipe)  # there is no search to keep up
        else:
            wanted = manifest.model_copy(update={"next": None if recipe == manifest.active else recipe})
        if wanted != manifest:
            writer.put_manifest(wanted)


def videos_lacking(store: Store, recipe: Recipe) -> pa.Table:
    videos = without(present(store.read("videos")), "path", store.read("rejects")["path"])
    return videos.filter(~has_encoder(videos, encoder_of(recipe).name))


def go_live(writer: Writer, recipe: Recipe) -> None:
    with writer.transaction():
        manifest = writer.store.manifest()
        if manifest.next == recipe and not len(videos_lacking(writer.store, recipe)):
            writer.put_manifest(Manifest(active=recipe, previous=manifest.active))


def roll_back(writer: Writer) -> None:
    with writer.transaction():
        manifest = writer.store.manifest()
        if manifest.next:
            writer.put_manifest(manifest.model_copy(update={"next": None}))
        elif not manifest.previous:
            raise InputError(f"{writer.store.url}: the catalog has had only one recipe, so there is none to go back to")
        elif len(videos_lacking(writer.store, manifest.previous)):
            writer.put_manifest(manifest.model_copy(update={"next": manifest.previous}))
        else:
            writer.put_manifest(Manifest(active=manifest.previous, previous=manifest.active))
