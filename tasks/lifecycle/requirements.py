"""The extras that a run with a recipe needs."""

from reelmill.data_catalog.encoder_settings import DEFAULT_FAMILY
from reelmill.data_catalog.model_store import find_model
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.models.encoders import extra_of
from reelmill.models.extras import Requirement
from reelmill.tasks.search.model_requirements import of_trained_model
from reelmill.tasks.search.recipe_features import to_extract
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.steps.registry import steps_of


def requirements_of(store: Store, recipe: Recipe) -> list[Requirement]:
    """On this machine and on every worker. The recipe is pinned."""
    requirements = [
        Requirement(extra_of(identity_of(settings)), f"the encoder {settings.model}")
        for settings in to_extract(store, recipe).values()
        if settings.family != DEFAULT_FAMILY  # it needs none, and a run with nothing to do should not import it
    ]
    requirements += [Requirement(step.extra, f"the step {step.name}") for step in steps_of(store, recipe)]
    for section in (recipe.index, recipe.thumbnails):
        if section and section.revision:
            requirements += of_trained_model(find_model(store, str(section.model), section.revision))
    return requirements
