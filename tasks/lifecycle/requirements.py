"""The extras that a run with a recipe needs."""

from reelmill.data_catalog.model_store import find_model
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.models.extras import Requirement
from reelmill.tasks.search.model_requirements import of_trained_model
from reelmill.tasks.search.recipe_features import to_extract


def requirements_of(store: Store, recipe: Recipe) -> list[Requirement]:
    """On this machine and on every worker. The recipe is pinned."""
    encoders = [settings for settings in to_extract(store, recipe).values() if settings.family != "siglip"]
    requirements = [Requirement("torch", f"the encoder {settings.model}") for settings in encoders]
    requirements += [Requirement("torch", f"the step {key}") for key in ("objects", "speech") if getattr(recipe, key)]
    for section in (recipe.index, recipe.thumbnails):
        if section and section.revision:
            requirements += of_trained_model(find_model(store, str(section.model), section.revision))
    return requirements
