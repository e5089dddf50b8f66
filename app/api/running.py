"""Bringing a catalog up to date, and tending it."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Any

from reelmill.api.handle import Handle
from reelmill.data_catalog.captions import CaptionFile, read_captions
from reelmill.data_catalog.dates import moment
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.recipe import locate_recipe
from reelmill.data_catalog.section import one_or_more
from reelmill.data_catalog.writer import check_can_hold_catalog, open_writer
from reelmill.models.runtime.machine import usable_cores
from reelmill.scoring import Location
from reelmill.tasks.ingest.discover import Selection, discover, distinct_sources, wants_images
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.recipe_features import to_extract

if TYPE_CHECKING:
    from reelmill.flows.runtime.progress import Progress


class Running(Handle):
    def run(
        self,
        sources: Location | Sequence[Location] = (),
        *,
        recipe: Location | None = None,
        model: str | None = None,
        sentences: Location | None = None,
        video_column: str | None = None,
        text_column: str | None = None,
        images: bool = False,
        since: date | str | None = None,
        until: date | str | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        limit: int | None = None,
        retry_rejects: bool = False,
        allow_missing: bool = False,
        prune: bool = False,
        scheduler: str | None = None,
        workers: int | None = None,
        dry_run: bool = False,
        progress: "Progress | None" = None,
    ) -> dict[str, Any]:
        """Bring the catalog up to date with these folders, files or URLs.

        Raises RunFailedError, whose `summary` has the counts, if the run ends but must not pass for a success.
        """
        paths = distinct_sources(self._store, one_or_more(sources), needed=not (recipe or model))
        selection = Selection(moment(since), moment(until), [*one_or_more(include)], [*one_or_more(exclude)], limit)
        selection.check(prune=prune)
        recipe = locate_recipe(os.fspath(recipe)) if recipe else None
        check_can_hold_catalog(self._store)
        chosen = recipes.choose_recipe(self._store, recipe, model)  # a mistake shows before Prefect starts
        if dry_run:
            from reelmill.tasks.ingest.plan import make_plan
            from reelmill.tasks.report.status import forecast

            if sentences:
                read_captions(CaptionFile(normalise(sentences), video_column, text_column))
            listings = [discover(path, images or wants_images(self._store, path)) for path in paths]
            encoders = list(to_extract(self._store, chosen))
            plan = make_plan(self._store, listings, encoders, selection, retry_rejects=retry_rejects)
            return forecast(self._store, listings, plan, workers or usable_cores())

        from reelmill.flows.runtime.launch import launch

        parameters = {
            "sources": paths,
            "catalog": self._store.url,
            "recipe": recipe,
            "model": model,
            "sentences": normalise(sentences) if sentences else None,
            "video_column": video_column,
            "text_column": text_column,
            "images": images,
            **asdict(selection),
            "retry_rejects": retry_rejects,
            "allow_missing": allow_missing,
            "prune": prune,
            "scheduler": scheduler,
            "workers": workers,
        }
        return asdict(launch("catalog.catalog_flow", parameters, progress))

    def use(self, model: str, *, progress: "Progress | None" = None) -> dict[str, Any]:
        """Put a trained model to work on the stored features. No video is decoded."""
        self._store.check_exists()
        return self.run(model=model, progress=progress)

    def status(self) -> dict[str, Any]:
        from reelmill.tasks.report.status import status

        return status(self._store)

    def remove(self, video: Location, *, undo: bool = False) -> dict[str, Any]:
        """Purge a video and keep it out; with `undo`, let the next run take it again. No source file is touched."""
        from reelmill.tasks.lifecycle import upkeep
        from reelmill.tasks.search import index

        with open_writer(self._store) as writer:
            if undo:
                return {"readmitted": upkeep.readmit(writer, os.fspath(video))}
            video_id, removed = upkeep.remove(writer, os.fspath(video))
            index.forget_cached(self._store)
            index.build_index(writer, self._store.manifest().active)
            return {"video_id": video_id, "removed": removed}

    def verify(self) -> dict[str, Any]:
        from reelmill.tasks.lifecycle.verify import verify

        verdict = verify(self._store)
        return {"ok": not verdict.problems, **asdict(verdict)}

    def rollback(self) -> dict[str, Any]:
        """Go back to the previous recipe, or give up the one that is being computed."""
        with open_writer(self._store) as writer:
            recipes.roll_back(writer)
        return {key: value for key, value in self.status().items() if key in ("recipe", "next_recipe")}
