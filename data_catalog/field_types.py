"""From a field's cells, which are kept as text, to a typed column. A type is taken only if every cell fits it."""

import ast
import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime, time
from typing import Any

import pyarrow as pa

from reelmill.data_catalog.dates import readings
from reelmill.data_catalog.folding import folded
from reelmill.data_catalog.numbers import amount, stored_number

Cell = str | list[str] | None

# Among numbers or dates, these say that there is none. Among texts they are texts.
PLACEHOLDERS = set(
    "- -- \u2013 \u2014 ? ?? n/a #n/a na n.a. nan nat none null \\n unknown tbd tba tbc 0000-00-00".split()
)
STRAY_SHARE = 0.2
LONGEST_ITEM = 6  # words; a longer part is a clause

_IDS = re.compile(r"(^|[\W_])(ids?|barcode|isbn|ean|upc|phone|zip|postcode|timecode|tc)$")
_DATES = re.compile(r"(^|[\W_])(date|aired)|date$")
_LISTS = re.compile(r"(^|[\W_])(tags|keywords|genres|subjects|topics|categories|labels|territories|languages)$")
_PROSE = re.compile(r"title|description|synopsis|summary|notes?$|comments?$|caption|transcript|path|url|text$")


def typed_column(field: str, cells: Sequence[Cell]) -> pa.Array:
    texts = {cell for cell in cells if isinstance(cell, str)}
    lists = _as_lists(field, texts, has_lists=any(isinstance(cell, list) for cell in cells))
    if lists is None:
        kind, values = _typed(field, texts)
        return pa.array([values[cell] if isinstance(cell, str) else None for cell in cells], kind)
    listed = [lists[cell] if isinstance(cell, str) else cell or [] for cell in cells]
    kind, values = _typed(field, {item for items in listed for item in items})
    typed = ([value for item in items if (value := values[item]) is not None] for items in listed)
    return pa.array([items or None for items in typed], pa.list_(kind))


def holds_ids(field: str) -> bool:
    """They stay text even while none has a leading zero."""
    return bool(_IDS.search(field))


def stray_text(cells: Sequence[Cell]) -> int | None:
    """The first cell that keeps a column text, though nearly all its others are numbers or dates."""
    texts = {cell for cell in cells if isinstance(cell, str) and cell.lower() not in PLACEHOLDERS}
    strays = set()
    for text in texts:
        if amount(text) is None and not readings(text):
            strays.add(text)
            if len(strays) > STRAY_SHARE * len(texts):
                return None
    return next((place for place, cell in enumerate(cells) if isinstance(cell, str) and cell in strays), None)


def _typed(field: str, texts: Collection[str]) -> tuple[pa.DataType, dict[str, Any]]:
    given = [] if holds_ids(field) else [text for text in texts if text.lower() not in PLACEHOLDERS]
    nulls = dict.fromkeys(texts)
    if dates := _all(given, lambda text: _moment(text, is_compact=bool(_DATES.search(field)))):
        if all(moment.time() == time() for moment in dates.values()):
            return pa.date32(), nulls | {text: moment.date() for text, moment in dates.items()}
        return pa.timestamp("us", "UTC"), nulls | dates
    if numbers := _all(given, stored_number):
        is_whole = all(isinstance(number, int) for number in numbers.values())
        return pa.int64() if is_whole else pa.float64(), nulls | numbers
    if truths := _all(given, lambda text: {"true": True, "false": False}.get(text.lower())):
        return pa.bool_(), nulls | truths
    return pa.string(), {text: text for text in texts}


def _all[T](texts: Collection[str], parse: Callable[[str], T | None]) -> dict[str, T]:
    """Empty unless every one parses."""
    values = {}
    for text in texts:
        if (value := parse(text)) is None:
            return {}
        values[text] = value
    return values


def _moment(text: str, *, is_compact: bool) -> datetime | None:
    if is_compact:  # 20190325 is a date only under a header that says so
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    meant = set(readings(text).values())
    return period.start if len(meant) == 1 and (period := meant.pop()).is_whole_date else None


def _as_lists(field: str, texts: Collection[str], *, has_lists: bool) -> dict[str, list[str]] | None:
    """Each text's items, or None if this is no field of lists. Commas are common in names, so they seldom divide."""
    is_named_so = bool(_LISTS.search(folded(field)))
    bracketed = {text: items for text in texts if (items := _bracketed(text)) is not None}
    others = [text for text in texts if text not in bracketed]
    are_bracketed = len(bracketed) > len(others) or (bracketed and not _PROSE.search(field))
    is_divided = any(";" in text or "|" in text for text in others)
    if not (has_lists or is_named_so or are_bracketed or (is_divided and not _PROSE.search(field))):
        return None
    divider = re.compile(r"[;|\n]" if is_divided or not is_named_so else r"[,\n]")
    lists = {text: [item for part in divider.split(text) if (item := part.strip())] for text in others}
    is_prose = any(len(item.split()) > LONGEST_ITEM for items in lists.values() if len(items) > 1 for item in items)
    return None if is_prose and not (has_lists or is_named_so or are_bracketed) else lists | bracketed


def _bracketed(text: str) -> list[str] | None:
    """A list as JSON or pandas writes it into a cell."""
    if text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                items = parse(text)
                if isinstance(items, list) and all(isinstance(item, str | int | float) for item in items):
                    return [own for item in items if (own := str(item).strip().encode(errors="replace").decode())]
    return None
