"""Scoring a catalog against labels."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from reelmill.api.handle import Handle
from reelmill.data_catalog.captions import CaptionFile
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.runs import RunSummary, new_run_id, timed
from reelmill.data_catalog.writer import open_writer
from reelmill.scoring import Location, by_method, path_of
from reelmill.tasks.evaluate.scores import Scores


class Evaluating(Handle):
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
        from reelmill.tasks.search.recipe_features import space_of

        file = CaptionFile(os.fspath(captions), video_column, text_column)
        scores = evaluate_retrieval(self._store, space_of(self._store.manifest().active), file, by=by, frozen=frozen)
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
        from reelmill.tasks.evaluate.gate import evaluate_recipe
        from reelmill.tasks.lifecycle.recipes import recipe_to_score
        from reelmill.tasks.report.recording import recorded

        chosen = recipe_to_score(self._store, path_of(recipe))
        summary = RunSummary(recipe=chosen.name, step="evaluate")
        with recorded(self._store, summary) as recorder, open_writer(self._store) as writer, timed(summary, "evaluate"):
            recorder.results.update(evaluate_recipe(writer, chosen, summary))
        return asdict(summary)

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
