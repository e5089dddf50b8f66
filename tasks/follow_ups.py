"""The steps that follow extraction and read the catalog. A new one is a file and a line here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks import thumbnails
from reelmill.tasks.runs import RunSummary


@dataclass(frozen=True)
class FollowUp:
    outdated: Callable[[Store, Recipe], Iterator[Any]]  # batches of work
    work: Callable[[Store, Recipe, Any], Any]  # on a worker
    keep: Callable[[Writer, Any, RunSummary], None]
    wants_gpu: bool = False


# Each is named after its section of the recipe.
FOLLOW_UPS = {
    "thumbnails": FollowUp(thumbnails.outdated, thumbnails.pick_batch, thumbnails.store_picks),
}


def follow_ups_of(recipe: Recipe) -> list[str]:
    return [name for name in FOLLOW_UPS if getattr(recipe, name)]
