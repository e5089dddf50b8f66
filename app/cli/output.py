"""What every command shares: its common options, and how it prints."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NoReturn

import typer

from reelmill.data_catalog.wording import harmless


def option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, description=description)


SchedulerOption = Annotated[str | None, option("ADDRESS", "Work on this Dask cluster.")]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", ge=1, description="Local workers. Default: one a core.")
]
CatalogOption = Annotated[str, typer.Option("--catalog", metavar="DIR", description="The catalog's folder or URL.")]
JsonOption = Annotated[bool, typer.Option("--json", description="Print one JSON value.")]
OverdueOption = Annotated[float, option("N", "A run is overdue this many hours after the last one began.")]
VideoColumnOption = Annotated[
    str | None, typer.Option(metavar="NAME", description="The file's column that names the video.")
]
TextColumnOption = Annotated[
    str | None, typer.Option(metavar="NAME", description="The file's column that holds the text.")
]


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def say(text: str = "", *, error: bool = False) -> None:
    print(harmless(text), file=sys.stderr if error else sys.stdout)


def fail(message: str, status: int, *details: str) -> NoReturn:
    for line in (f"error: {message}", *details):
        say(line, error=True)
    sys.exit(status)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, error: bool = False) -> None:
    """Never wraps or cuts a cell, so that a path can be copied."""
    lines = [[harmless(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip(), error=error)


def print_scores(figures: Sequence[Mapping[str, Any]], *, error: bool = False) -> None:
    def number(figure: Mapping[str, Any], key: str) -> str:
        return "-" if figure[key] is None else f"{figure[key]:{'g' if figure['measure'] == 'median_rank' else '.4f'}}"

    if figures:
        labels = [key for key in ("benchmark", "method", "measure") if key in figures[0]]
        rows = (
            [*(f[key] for key in labels), number(f, "value"), f"{number(f, 'low')} to {number(f, 'high')}"]
            for f in figures
        )
        print_table([*labels, "value", "95% interval"], rows, error=error)
