"""The features that a recipe needs, and the joint space that it searches."""

from reelmill.data_catalog.encoder_settings import TRAINED_FAMILY, EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.search.spaces import identity_of, inputs_of, with_sources


def search_space(recipe: Recipe) -> EncoderSettings | None:
    """The joint space that the recipe searches, if it has one yet."""
    if recipe.index and recipe.index.revision:
        return as_features(recipe.index.model, recipe.index.revision)
    if recipe.index and not recipe.adapt:
        return None
    return recipe.encoder if recipe.encoder and recipe.encoder.is_joint else None


def as_features(model: str, revision: str) -> EncoderSettings:
    return EncoderSettings(family=TRAINED_FAMILY, model=model, revision=revision)


def space_of(recipe: Recipe) -> EncoderSettings:
    if space := search_space(recipe):
        return space
    raise InputError(why_unsearchable(recipe))


def encoder_of(recipe: Recipe) -> EncoderId:
    return identity_of(space_of(recipe))


def why_unsearchable(recipe: Recipe) -> str:
    model = recipe.index.model if recipe.index else "w2vvpp"
    in_one = "give the run --sentences FILE, or " if recipe.index and recipe.index.train else ""
    return (
        f"recipe {recipe.name} has features, and no model yet that matches sentences to them; {in_one}run "
        f"`reelmill train w2vvpp --captions FILE`, then `reelmill use {model}`"
    )


def features_of(store: Store, *recipes: Recipe) -> dict[str, EncoderSettings]:
    """By folder: all that these recipes and their models need, each after what it is made from."""
    named: list[EncoderSettings] = []
    for recipe in recipes:
        if recipe.thumbnails.revision:
            named += inputs_of(store, recipe.thumbnails.model, recipe.thumbnails.revision)
        named += [*filter(None, [search_space(recipe)]), *recipe.encoders.values()]
    return {identity_of(source).name: source for settings in named for source in with_sources(store, settings)}


def features_needed(store: Store, recipe: Recipe) -> dict[str, EncoderSettings]:
    """The active recipe's too, so that new videos are searchable while the next one is computed."""
    serving = [store.manifest().active] if store.exists() and store.read("videos").num_rows else []
    return features_of(store, *serving, recipe)


def to_extract(store: Store, recipe: Recipe) -> dict[str, EncoderSettings]:
    return {name: settings for name, settings in features_needed(store, recipe).items() if settings.is_extracted}
