"""The steps that follow extraction and read the catalog. A new one is a file and a line here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.tasks.steps import finished, recognition
from reelmill.tasks.thumbnails import picks, previews, sprites


@dataclass(frozen=True)
class FollowUp:
    section: str  # of the recipe, which turns it on
    outdated: Callable[[Store, Recipe], Iterator[Any]]  # batches of work
    work: Callable[[Store, Recipe, Any], Any]  # on a worker
    keep: Callable[[Writer, Any, RunSummary], None]
    wants_gpu: bool = False


FOLLOW_UPS = {
    "thumbnails": FollowUp("thumbnails", picks.outdated, picks.pick_batch, picks.store_picks),
    "previews": FollowUp("previews", previews.outdated, previews.render_batch, previews.keep),
    "sprites": FollowUp("previews", sprites.outdated, sprites.draw_batch, sprites.keep),
    "objects": FollowUp("objects", recognition.outdated_objects, recognition.find_objects, finished.keep, True),
    "speech": FollowUp("speech", recognition.outdated_speech, recognition.transcribe, finished.keep, True),
}


def follow_ups_of(recipe: Recipe) -> list[str]:
    return [name for name, step in FOLLOW_UPS.items() if getattr(recipe, step.section)]
