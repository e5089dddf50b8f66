"""The options of a run, which the command, the Python method and the flow all take from here."""
# ruff: noqa: RUF009

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any


def option(description: str, metavar: str | None = None) -> Any:
    """Without a `metavar`, it is a switch."""
    return field(default=None if metavar else False, metadata={"description": description, "metavar": metavar})


@dataclass(frozen=True)
class RunOptions:
    recipe: str | None = option("Default: the catalog's own, or else `default`.", "NAME|FILE")
    model: str | None = option("A trained model, in place of the recipe's own.", "NAME")
    sentences: str | None = option("A table of videos and sentences, for thumbnails.", "FILE")
    metadata: str | None = option("A table of videos and their fields, to filter on.", "FILE")
    date_order: str | None = option("Whether its dates have the day or the month first.", "dmy|mdy")
    video_column: str | None = option("The file's column that names the video.", "NAME")
    text_column: str | None = option("The file's column that holds the text.", "NAME")
    images: bool = option("Take images too, each as one clip.")
    since: datetime | None = option("Only files modified on or after this.", "DATE")
    until: datetime | None = option("Only files modified before this.", "DATE")
    include: list[str] | None = option("Only files that match. Repeatable.", "GLOB")
    exclude: list[str] | None = option("No files that match. Repeatable.", "GLOB")
    limit: int | None = option("Read at most this many files, newest first.", "N")
    retry_rejects: bool = option("Try rejected files again.")
    allow_missing: bool = option("Confirm a large loss of videos.")
    prune: bool = option("Delete the rows of missing videos.")
    scheduler: str | None = option("Work on this Dask cluster.", "ADDRESS")
    workers: int | None = option("Local workers. Default: one a core.", "N")
    accept_losses: bool = option("Let a new recipe go live, though some videos then leave search.")
    recheck: bool = option("Read older videos in full, for faults that their headers cannot show.")
    force: bool = option("Use the model of --model, though it failed its checks.")

    @property
    def needs_sources(self) -> bool:
        return not (self.recipe or self.model or self.metadata)


def with_run_options[Function: Callable[..., Any]](
    annotation_of: Callable[[Any], Any] = lambda each: each.type,
) -> Callable[[Function], Function]:
    """Spell out a function's `**options`, for Prefect and Typer, which read its signature."""

    def spelled_out(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [parameter for parameter in signature.parameters.values() if parameter.name != "options"]
        options = [
            inspect.Parameter(o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default, annotation=annotation_of(o))
            for o in fields(RunOptions)
        ]
        function.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
        function.__annotations__ |= {each.name: each.annotation for each in options}
        del function.__annotations__["options"]
        return function

    return spelled_out
