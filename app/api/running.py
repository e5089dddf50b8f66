"""Bringing a catalog up to date, and tending it."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from reelmill.api.handle import Handle
from reelmill.data_catalog.constants import OVERDUE_HOURS
from reelmill.data_catalog.dates import moment
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.recipe import locate_recipe
from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.section import one_or_more
from reelmill.data_catalog.writer import check_can_hold_catalog, open_writer
from reelmill.flows.runtime.interrupt import noting_signals
from reelmill.flows.runtime.progress import Progress
from reelmill.scoring import Location, path_of
from reelmill.tasks.ingest.discover import distinct_sources


class Running(Handle):
    def run(
        self,
        sources: Location | Sequence[Location] = (),
        *,
        dry_run: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Bring the catalog up to date with these folders, files or URLs. `options` are named as the command's are.

        Raises RunFailedError, whose `summary` has the counts, if the run ends but must not pass for a success.
        """
        from reelmill.flows.runtime.launch import launch
        from reelmill.tasks.lifecycle.survey import selection_of
        from reelmill.tasks.report.recording import recorded
        from reelmill.tasks.train.preflight import check_ready, ready_recipe

        store = self._store
        given = _as_run_options(options)
        paths = distinct_sources(store, one_or_more(sources), needed=given.needs_sources)
        selection_of(given)
        check_can_hold_catalog(store)
        if dry_run:
            from reelmill.tasks.report.status import forecast

            check_ready(store, given)
            return forecast(store, paths, given)
        progress = progress or Progress()
        progress.summary.had_sources = bool(paths)
        with noting_signals(), recorded(store, progress.summary):
            given = replace(given, recipe=given.recipe and locate_recipe(given.recipe))
            ready_recipe(store, given)  # a mistake shows before Prefect starts
            launch("catalog.catalog_flow", {"sources": paths, "catalog": store.url, **asdict(given)}, progress)
        return asdict(progress.summary)

    def use(
        self, model: str, *, accept_losses: bool = False, force: bool = False, progress: Progress | None = None
    ) -> dict[str, Any]:
        """Put a trained model to work on the stored features. No video is decoded. With `force`, it need not work."""
        self._store.check_exists()
        return self.run(model=model, accept_losses=accept_losses, force=force, progress=progress)

    def status(self, *, check: bool = False, overdue_hours: float = OVERDUE_HOURS) -> dict[str, Any]:
        """With `check`, it also has `ok`, and the `problems` if the last run failed or one is overdue."""
        from reelmill.tasks.report import health
        from reelmill.tasks.report.status import status

        state = status(self._store)
        if not check:
            return state
        problems = health.problems(self._store, overdue_hours)
        return state | {"ok": not problems, "problems": problems}

    def doctor(
        self,
        sources: Location | Sequence[Location] = (),
        *,
        recipe: Location | None = None,
        images: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Try what a run with these options would need. The sources are by default those that the catalog knows."""
        from reelmill.flows.runtime.doctor import examine

        options = RunOptions(recipe=path_of(recipe), images=images, scheduler=scheduler)
        paths = list(dict.fromkeys(map(normalise, one_or_more(sources))))
        machines = examine(self._store, paths, options, progress or Progress())
        findings = [{"machine": name, **asdict(finding)} for name, found in machines.items() for finding in found]
        return {"ok": all(finding["verdict"] != "fault" for finding in findings), "findings": findings}

    def remove(self, video: Location, *, undo: bool = False) -> dict[str, Any]:
        """Purge a video and keep it out; with `undo`, let the next run take it again. No source file is touched."""
        from reelmill.tasks.lifecycle import purge

        with open_writer(self._store) as writer:
            if undo:
                return {"readmitted": purge.readmit(writer, os.fspath(video))}
            return asdict(purge.remove(writer, os.fspath(video)))

    def retire(self, source: Location, *, allow_missing: bool = False, prune: bool = False) -> dict[str, Any]:
        """Forget a source that has moved or gone for good. With `prune`, delete the videos that only it had."""
        from reelmill.tasks.lifecycle import missing, purge

        with open_writer(self._store) as writer:
            files, lost = missing.retire(writer, source := normalise(source), confirmed=allow_missing)
            pruned = purge.prune(writer, [source]) if prune else []
        if not (files or prune):
            known = ", ".join(self._store.read("files")["source"].unique().to_pylist()[:10])
            raise InputError(f"{source}: the catalog has no such source; name one of: {known}")
        return {"source": source, "files": files, "missing": lost["path"].to_pylist(), "pruned": pruned}

    def verify(self) -> dict[str, Any]:
        from reelmill.tasks.lifecycle.verify import verify

        verdict = verify(self._store)
        return {"ok": not verdict.problems, **asdict(verdict)}

    def rollback(self) -> dict[str, Any]:
        """Go back to the previous recipe, or give up the one that is being computed."""
        from reelmill.tasks.lifecycle.going_live import roll_back

        with open_writer(self._store) as writer:
            roll_back(writer)
        return {key: value for key, value in self.status().items() if key in ("recipe", "next_recipe")}


def _as_run_options(options: dict[str, Any]) -> RunOptions:
    """From paths, dates and single globs, as a caller may give them."""
    given = RunOptions(**options)
    return replace(
        given,
        recipe=path_of(given.recipe),
        sentences=given.sentences and normalise(given.sentences),
        metadata=given.metadata and normalise(given.metadata),
        since=moment(given.since),
        until=moment(given.until),
        include=list(one_or_more(given.include or ())),
        exclude=list(one_or_more(given.exclude or ())),
    )
