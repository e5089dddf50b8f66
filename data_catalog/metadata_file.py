"""An asset system's export: a column that names a video, perhaps a segment, and any others, which are its fields."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np

from reelmill.data_catalog.captions import SEGMENT_COLUMNS, VIDEO_COLUMNS, segment_of
from reelmill.data_catalog.conventions import rewriting
from reelmill.data_catalog.dates import readings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.field_types import Cell, holds_ids, stray_text
from reelmill.data_catalog.metadata import PREFIX, field_name
from reelmill.data_catalog.typed_table import NoHeaderError, Row, Sheet, cell_text, read_sheet

MOST_FIELDS = 1000


@dataclass(frozen=True)
class Record:
    line: int
    video: str  # as the file names it, or empty
    start_s: float | None
    end_s: float | None
    cells: dict[str, Cell]


@dataclass(frozen=True)
class MetadataFile:
    records: list[Record] = field(default_factory=list)
    date_orders: dict[str, str] = field(default_factory=dict)  # that fields' dates turned out to have
    notes: list[str] = field(default_factory=list)


def read_metadata_file(
    path: str,
    *,
    video_columns: Sequence[str] = VIDEO_COLUMNS,
    names_a_video: Callable[[str], bool] = bool,
    taken: Collection[str] = (),
    date_order: str | None = None,
    earlier_orders: Mapping[str, str] | None = None,
) -> MetadataFile:
    """Of several `video_columns`, the one that most often `names_a_video` is used. A `taken` name gets a prefix."""
    try:
        sheet = read_sheet(path, video_columns)
    except NoHeaderError as error:
        raise NoHeaderError(f"{error}, and a field beside it, or name yours with --video-column") from None
    if not sheet.lines:
        raise InputError(f"{path}: there are no rows under the header; add some")
    video = _video_column(sheet, video_columns, names_a_video)
    keys = {"video": video, **_segment_columns(sheet)}
    # An id of the archive's own is worth having as a field, but a path is in every hit already.
    left_out = set(keys.values()) - ({video} - set(sheet.find(VIDEO_COLUMNS)))
    result = MetadataFile()
    columns: dict[str, list[Cell]] = {}
    for header, values in _columns(sheet, left_out):
        name = _free_name(header, taken, columns)
        if name != field_name(header):
            result.notes.append(f"{path}: the name of the column {header} is taken, so its field is called {name}.")
        if len(columns) == MOST_FIELDS:
            raise InputError(f"{path}: it passes the limit of {MOST_FIELDS:,} columns; leave some out")
        cells = list(map(_cell, values))
        texts = {} if holds_ids(name) else dict.fromkeys(text for cell in cells for text in _texts(cell))
        change = rewriting(texts, date_order=date_order, earlier_order=(earlier_orders or {}).get(name))
        columns[name] = [_rewritten(cell, change.texts) for cell in cells] if change.texts else cells
        if change.date_order:
            result.date_orders[name] = change.date_order
        if change.remark:
            result.notes.append(f"{path}, column {header}: {change.remark}.")
        elif texts and (stray := stray_text(columns[name])) is not None:
            result.notes.append(
                f"{path}, column {header}: line {sheet.lines[stray][0]} has no number or date, as most have, "
                "so the field is not typed as one. Ranges pass over such cells."
            )
    if not columns:
        raise InputError(f"{path}: it has no column but the video's and its segment's; add the fields")
    for place, (line, given) in enumerate(sheet.lines):
        row = Row(path, line, {key: cell_text(given[column]) for key, column in keys.items()})
        video_name = _storable(row.file_name("video"))
        result.records.append(Record(line, video_name, *segment_of(row), {n: c[place] for n, c in columns.items()}))
    return result


def _video_column(sheet: Sheet, choices: Sequence[str], names_a_video: Callable[[str], bool]) -> int:
    """An export often has its own `Video ID` beside a `File Name`."""
    first, *others = found = sheet.find(choices)
    if not others:
        return first
    return max(found, key=lambda column: sum(names_a_video(cell_text(value)) for value in sheet.column(column)))


def _segment_columns(sheet: Sheet) -> dict[str, int]:
    """A `Start` and an `End` that hold dates, as of a licence, are fields."""
    found = {key: columns[0] for key, choices in SEGMENT_COLUMNS.items() if (columns := sheet.find(choices))}
    texts = {cell_text(value) for column in found.values() for value in sheet.column(column)}
    return {} if any(period.is_whole_date for text in texts for period in readings(text).values()) else found


def _columns(sheet: Sheet, left_out: Collection[int]) -> Iterator[tuple[str, list[Any]]]:
    for column, header in enumerate(sheet.header):
        values = sheet.column(column)
        if column not in left_out and (header or any(map(cell_text, values))):
            yield from _flattened(_storable(header) or f"column_{column + 1}", values)


def _flattened(header: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """An object within a record gives `outer.inner`."""
    keys = dict.fromkeys(key for value in values if isinstance(value, dict) for key in value)
    plain = [None if isinstance(value, dict) else value for value in values]
    if not keys or any(value is not None for value in plain):
        yield header, plain
    for key in keys:
        inner = [value.get(key) if isinstance(value, dict) else None for value in values]
        yield from _flattened(_storable(f"{header}.{key}"), inner)


def _free_name(header: str, taken: Collection[str], so_far: Collection[str]) -> str:
    name = stem = PREFIX * (field_name(header) in taken) + field_name(header)
    number = 1
    while name in so_far:
        name = f"{stem}_{(number := number + 1)}"
    return name


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        return [text for item in value if (text := _text(item))] or None
    return _text(value) or None


def _text(value: Any) -> str:
    """In a form from which `field_types` gets the value back."""
    match value:
        case str():
            return _storable(value.strip())
        case bool():
            return str(value).lower()
        case float() if math.isfinite(value):
            return np.format_float_positional(value, trim="-")
        case date():
            return value.isoformat()
        case timedelta():
            return _text(value.total_seconds())
        case bytes():
            return value.decode(errors="backslashreplace")
        case dict() | list() | tuple():
            return _storable(json.dumps(value, ensure_ascii=False, default=str))
    return cell_text(value)


def _storable(text: str) -> str:
    """JSON can spell half a character."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _texts(cell: Cell) -> list[str]:
    return [cell] if isinstance(cell, str) else cell or []


def _rewritten(cell: Cell, texts: Mapping[str, str]) -> Cell:
    return texts.get(cell, cell) if isinstance(cell, str) else cell and [texts.get(item, item) for item in cell]
