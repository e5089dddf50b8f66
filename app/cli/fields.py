"""`reelmill fields`."""

from typing import Annotated, Any

import typer

from reelmill.cli.output import CatalogOption, JsonOption, option, print_json, print_table, say
from reelmill.cli.reading import catalog_to_read
from reelmill.data_catalog.wording import counted

LONGEST_VALUE = 40


def fields(
    query: Annotated[str, typer.Argument(description="Count only the videos that its filters let through.")] = "",
    catalog: CatalogOption = "catalog",
    field: Annotated[str, option("NAME", "Only this field.")] = "",
    start: Annotated[str, option("TEXT", "Only values in which a word begins so.")] = "",
    values: Annotated[int, option("N", "How many of each field's commonest values.")] = 10,
    as_json: JsonOption = False,
) -> None:
    """List the fields that a query can filter on, and count their values.

    Example: reelmill fields "rights:cleared" --field programme --values 50
    """
    found = catalog_to_read(catalog).fields(query, field=field, start=start, values=values)
    if as_json:
        print_json(found)
        return
    rows = (
        [each["name"], each["type"] + " list" * each["list"], f"{each['videos']:,}", _summary(each)]
        for each in found["fields"]
    )
    print_table(["field", "type", "videos", "values"], rows)
    say(f"Of {counted(found['videos'], 'video')}.")


def _summary(field: dict[str, Any]) -> str:
    if not field["values"]:
        low, high = (round(end, 1) if isinstance(end, float) else end for end in map(field.get, ("low", "high")))
        return "" if low is None else f"{low} to {high}"
    shown = [f"{_short(str(each['value']))} ({each['videos']:,})" for each in field["values"]]
    more = field["distinct"] - len(shown)
    return ", ".join([*shown, f"and {more:,} more"] if more else shown)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."
