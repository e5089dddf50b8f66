"""The Python twin of each command. Each method returns what its command prints with --json.

Steps are imported where they are used, so that a command pays only for what it needs.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import normalise
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.recipe import locate_recipe
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import check_can_hold_catalog, open_writer
from reelmill.models.encoders.contract import EncoderId
from reelmill.scoring import Location, by_method, path_of
from reelmill.tasks import recipes
from reelmill.tasks.discover import Selection, discover, distinct_sources
from reelmill.tasks.evaluate.scores import Scores
from reelmill.tasks.runs import RunSummary, new_run_id, timed

if TYPE_CHECKING:
    from reelmill.flows.progress import Progress
    from reelmill.tasks.search import Hit


class Catalog:
    def __init__(self, location: Location = "catalog") -> None:
        self._store = open_store(location)

    def __repr__(self) -> str:
        return f"Catalog({self._store.url!r})"

    def run(
        self,
        sources: Location | Sequence[Location],
        *,
        recipe: Location | None = None,
        sentences: Location | None = None,
        video_column: str | None = None,
        text_column: str | None = None,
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
        paths = distinct_sources([sources] if isinstance(sources, str | os.PathLike) else sources)
        selection = Selection(_moment(since), _moment(until), _globs(include), _globs(exclude), limit)
        selection.check(prune=prune)
        recipe = locate_recipe(os.fspath(recipe)) if recipe else None
        check_can_hold_catalog(self._store)
        chosen = recipes.choose_recipe(self._store, recipe)  # a mistake shows before Prefect takes its seconds
        if dry_run:
            from reelmill.tasks.plan import make_plan
            from reelmill.tasks.status import forecast

            listings = [discover(path) for path in paths]
            encoders = [encoder.name for encoder in recipes.encoders_needed(self._store, chosen)]
            plan = make_plan(self._store, listings, encoders, selection, retry_rejects=retry_rejects)
            return forecast(self._store, listings, plan, workers or os.cpu_count() or 1)

        from reelmill.flows.launch import launch

        parameters = {
            "sources": paths,
            "catalog": self._store.url,
            "recipe": recipe,
            "sentences": normalise(sentences) if sentences else None,
            "video_column": video_column,
            "text_column": text_column,
            **asdict(selection),
            "retry_rejects": retry_rejects,
            "allow_missing": allow_missing,
            "prune": prune,
            "scheduler": scheduler,
            "workers": workers,
        }
        return asdict(launch(parameters, progress))

    def status(self) -> dict[str, Any]:
        from reelmill.tasks.status import status

        return status(self._store)

    def search(self, query: str, *, by: Literal["clip", "video"] = "clip", top: int = 10) -> list["Hit"]:
        from reelmill.tasks.search import search

        return search(self._store, self._encoder(), [query], by=by, top=top)[0]

    def search_topics(
        self,
        topics: Location,
        *,
        by: Literal["clip", "video"] = "clip",
        top: int = 1000,
        shots: Location | None = None,
        out: Location | None = None,
    ) -> list[dict[str, Any]]:
        """Rank every topic of a file, and write the run to `out` in the form that its suffix names."""
        from reelmill.data_catalog.trec import run_format, write_run
        from reelmill.tasks.topics import rank_topics

        if out:
            run_format(Path(out))
            if os.path.abspath(out) in [os.path.abspath(given) for given in (topics, shots) if given]:
                raise InputError(f"{out}: this is an input, and would be overwritten; choose another name")
        results = rank_topics(
            self._store, self._encoder(), os.fspath(topics), by=by, top=top, shots_file=path_of(shots)
        )
        if out:
            write_run(Path(out), results)
        return results

    def thumbnail(self, video: Location, sentence: str | None = None, *, out: Location | None = None) -> dict[str, Any]:
        """Without a sentence, the catalog's own for this video is used, if it has one."""
        from reelmill.tasks.one_thumbnail import thumbnail

        self._store.manifest()
        video_id = VideoNames(self._store).require(os.fspath(video))
        return thumbnail(self._store, video_id, sentence, Path(out).expanduser() if out else None)

    def remove(self, video: Location, *, undo: bool = False) -> dict[str, Any]:
        """Purge a video and keep it out; with `undo`, let the next run take it again. No source file is touched."""
        from reelmill.tasks import upkeep

        with open_writer(self._store) as writer:
            if undo:
                return {"readmitted": upkeep.readmit(writer, os.fspath(video))}
            video_id = VideoNames(self._store).require(os.fspath(video))
            return {"video_id": video_id, "removed": upkeep.remove(writer, video_id)}

    def verify(self) -> dict[str, Any]:
        from reelmill.tasks.verify import verify

        verdict = verify(self._store)
        return {"ok": not verdict.problems, **asdict(verdict)}

    def rollback(self) -> dict[str, Any]:
        """Go back to the previous recipe, or give up the one that is being computed."""
        with open_writer(self._store) as writer:
            recipes.roll_back(writer)
        return {key: value for key, value in self.status().items() if key in ("recipe", "next_recipe")}

    def evaluate_retrieval(
        self,
        captions: Location,
        *,
        by: Literal["clip", "video"] = "video",
        frozen: bool = False,
        video_column: str | None = None,
        text_column: str | None = None,
        save: bool = True,
    ) -> dict[str, Any]:
        from reelmill.tasks.evaluate.retrieval import evaluate_retrieval

        file = CaptionFile(os.fspath(captions), video_column, text_column)
        scores = evaluate_retrieval(self._store, self._encoder(), file, by=by, frozen=frozen)
        return scores.as_json() | self._saved(captions, [scores], save)

    def evaluate_thumbnails(
        self,
        annotations: Location,
        *,
        predictions: Location | None = None,
        train_annotations: Location | None = None,
        seed: int = 0,
        save: bool = True,
    ) -> dict[str, Any]:
        from reelmill.tasks.evaluate.thumbnails import evaluate_thumbnails

        methods = evaluate_thumbnails(
            os.fspath(annotations),
            catalog=(self._store, self._store.manifest().active),
            predictions_file=path_of(predictions),
            train_file=path_of(train_annotations),
            seed=seed,
        )
        return by_method(methods) | self._saved(annotations, methods, save)

    def evaluate_stitched(
        self,
        captions: Location,
        *,
        seed: int = 0,
        draws: int = 5,
        video_column: str | None = None,
        text_column: str | None = None,
        save: bool = True,
    ) -> dict[str, Any]:
        from reelmill.tasks.evaluate.stitched import evaluate_stitched

        file = CaptionFile(os.fspath(captions), video_column, text_column)
        methods = evaluate_stitched(self._store, self._store.manifest().active, file, seed=seed, draws=draws)
        return by_method(methods) | self._saved(captions, methods, save)

    def evaluate_gate(self, recipe: Location | None = None) -> dict[str, Any]:
        """Run a recipe's benchmarks. The result's `failures` say what fell short."""
        from reelmill.tasks.evaluate.gate import evaluate_recipe, recipe_to_score
        from reelmill.tasks.evaluate.report import finish_run

        chosen = recipe_to_score(self._store, path_of(recipe))
        summary = RunSummary(recipe=chosen.name)
        with open_writer(self._store) as writer:
            with timed(summary, "evaluate"):
                results = evaluate_recipe(writer, chosen, summary)
            finish_run(writer, summary, results)
        return asdict(summary)

    def _encoder(self) -> EncoderId:
        return recipes.encoder_of(self._store.manifest().active)

    def _saved(self, labels: Location, methods: Sequence[Scores], save: bool) -> dict[str, str | None]:
        """The benchmark is named after its file of labels."""
        from reelmill.tasks.evaluate import history

        if not save:
            return {"run_id": None}
        try:
            with open_writer(self._store) as writer:
                history.save(
                    writer, run_id := new_run_id(), self._store.manifest().active.name, {Path(labels).stem: methods}
                )
        except PermissionError as error:
            raise InputError(f"{self._store.url}: no permission to save the scores there; use --no-save") from error
        return {"run_id": run_id}


def _moment(given: date | str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(str(given).strip()) if given else None
    except ValueError as error:
        raise InputError(f"{given!r} is not a date; write it as 2026-12-31 or 2026-12-31T22:00") from error


def _globs(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
