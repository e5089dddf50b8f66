"""Trying a recipe's models on this machine's GPUs, as a run would before it used them."""

import functools

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.models.runtime.devices import DeviceTrial, try_gpus
from reelmill.models.runtime.gpus import gpus_to_try
from reelmill.tasks.search.recipe_features import search_space, to_extract
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.steps.registry import steps_of
from reelmill.tasks.steps.work import loaded_on


def try_devices(store: Store, recipe: Recipe) -> list[DeviceTrial]:
    """The recipe is pinned. The store may hold no catalog yet."""
    from reelmill.models.encoders import load_encoder
    from reelmill.models.encoders.batcher import checked_loader

    if recipe.device == "cpu" or not gpus_to_try():
        return []
    trials = []
    for settings in to_extract(store, recipe).values():
        load = checked_loader(load_encoder(identity_of(settings)), threads=1, exact=settings.precision == "fp32")
        trials += try_gpus(settings.model, load)[1]
    space = identity_of(searched) if (searched := search_space(recipe)) else None
    for step in steps_of(store, recipe):
        if step.wants_gpu:
            load_step = functools.partial(loaded_on, step, store.url, space if "vectors" in step.needs else None)
            trials += try_gpus(f"the step {step.name}", load_step)[1]
    return trials
