"""Tables as people save them: CSV with any usual separator, JSON Lines, Parquet or a spreadsheet."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.text_file import numbered_lines, read_bytes, read_text

Aliases = Mapping[str, Sequence[str]]  # what we call a column -> what its header may say, best first
Line = tuple[int, Sequence[Any]]

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
TOO_MANY_CELLS = "it has more cells than the header; put quotes around text that holds the separator"
SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}


@dataclass(frozen=True)
class Row:
    file: str
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.file_name(column).lstrip()

    def file_name(self, column: str) -> str:
        """With any spaces that it starts with, which may be part of it."""
        return self.cells.get(column, "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {problem}")

    def seconds(self, column: str) -> float | None:
        """From 12.5, 12,5 or 0:00:12.5. None if the cell is empty."""
        text = self[column]
        if not text:
            return None
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"{text} could be {text.replace(',', '')} s or {text.replace(',', '.')} s; write one")
        if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?", text):
            raise self.error(f"{text!r} is not a time; write seconds, as in 12.5, or 0:00:12.5")
        return sum(float(part) * 60**power for power, part in enumerate(text.replace(",", ".").split(":")[::-1]))


@dataclass(frozen=True)
class Sheet:
    """Every column of a table, with each value as the file has it. A line is as long as the header."""

    header: list[str]
    lines: list[Line]

    def find(self, choices: Sequence[str]) -> list[int]:
        """The columns that are called so, the best first."""
        return _called(self.header, choices)

    def column(self, number: int) -> list[Any]:
        return [values[number] for _, values in self.lines]


class NoHeaderError(InputError):
    pass


def is_binary(path: str) -> bool:
    return PurePath(path).suffix.lower() in (*SPREADSHEETS, ".parquet")


def read_table(path: str, required: Aliases, optional: Aliases | None = None, *, several: str = "") -> list[Row]:
    """The rows under the first header that names every required column. Blank rows are left out.

    A list in the column `several` gives a row for each of its items.
    """
    first_seen: Sequence[Any] = ()
    tables: list[list[Row]] = []
    for lines in _readings(path):
        for _, header in itertools.islice((line for line in lines if any(map(cell_text, line[1]))), HEADER_WITHIN_ROWS):
            first_seen = max(first_seen, header, key=len)
            found = _columns(header, {**required, **(optional or {})})
            if required.keys() <= found.keys():
                tables.append(list(_rows(path, header, found, _spread(lines, found.get(several)))))
                break
        if tables and not is_binary(path):  # the other readings are of the same lines
            break
    if not tables:
        raise _no_header(path, first_seen, required.values())
    _check_one_sheet(path, tables)
    return max(tables, key=len)


def read_sheet(path: str, key_column: Sequence[str]) -> Sheet:
    """The table whose header has a column that is called one of these, and any other."""
    first_seen: Sequence[Any] = ()
    found: list[tuple[Line, Iterator[Line]]] = []
    refusals = []
    for lines in _readings(path):
        widest = 0
        try:
            for line in itertools.islice((line for line in lines if any(map(cell_text, line[1]))), HEADER_WITHIN_ROWS):
                titles = list(filter(None, map(cell_text, line[1])))
                first_seen = max(first_seen, line[1], key=len)
                # Neither `File: export.csv` above the table is its header, nor a row in it whose type is `Video`.
                is_widest = len(titles) > widest or len(titles) == 2
                if len(titles) > 1 and is_widest and not titles[0].endswith(":") and _called(line[1], key_column):
                    found.append((line, lines))
                    break
                widest = max(widest, len(titles))
        except InputError as error:  # perhaps only with this separator
            refusals.append(error)
    if not found:
        raise refusals[0] if refusals else _no_header(path, first_seen, [key_column])
    if not is_binary(path):  # the readings are of the same lines
        found = [min(found, key=lambda reading: (reading[0][0], -len(reading[0][1])))]
    sheets = [_sheet(path, header, lines) for (_, header), lines in found]
    _check_one_sheet(path, [sheet.lines for sheet in sheets])
    return max(sheets, key=lambda sheet: len(sheet.lines))


def _sheet(path: str, header: Sequence[Any], lines: Iterable[Line]) -> Sheet:
    sheet = Sheet([cell_text(title).strip() for title in header], [])
    for number, values in lines:
        if any(map(cell_text, values[len(header) :])):
            raise Row(path, number, {}).error(TOO_MANY_CELLS)
        values = [*values, *[None] * len(header)][: len(header)]
        is_header = all(_key(value) == _key(title) for value, title in zip(values, header, strict=True))
        if any(map(cell_text, values)) and not is_header:  # joined files repeat it
            sheet.lines.append((number, values))
    return sheet


def _check_one_sheet(path: str, tables: Sequence[Sequence[Any]]) -> None:
    if (sheets := sum(map(bool, tables))) > 1:
        raise InputError(f"{path}: {sheets} of its sheets have these columns; save the rows that you mean as one sheet")


def _no_header(path: str, first_seen: Sequence[Any], required: Iterable[Sequence[str]]) -> NoHeaderError:
    wanted = " and ".join(f"one of {'/'.join(names)}" for names in required)
    seen = ", ".join(cell_text(title).lstrip() for title in first_seen)[:120] or "nothing"
    return NoHeaderError(f"{path}: no header row names the columns (found: {seen}); add one with {wanted}")


def _spread(lines: Iterable[Line], column: int | None) -> Iterator[Line]:
    for number, values in lines:
        if column is not None and column < len(values) and isinstance(items := values[column], list):
            yield from ((number, [*values[:column], item, *values[column + 1 :]]) for item in items)
        else:
            yield number, values


def _rows(path: str, header: Sequence[Any], columns: dict[str, int], lines: Iterable[Line]) -> Iterator[Row]:
    names = list(map(_key, header))
    for column in columns.values():
        if names.count(names[column]) > 1:
            raise InputError(f"{path}: two columns are called {header[column]}; rename one")
    padded = {index for index, title in enumerate(header) if cell_text(title).startswith(" ")}  # as in `a, b, c`
    for number, values in lines:
        cells = [text.lstrip() if index in padded else text for index, text in enumerate(map(cell_text, values))]
        row = Row(path, number, {name: cells[index] for name, index in columns.items() if index < len(cells)})
        if any(cells[len(header) :]):
            raise row.error(TOO_MANY_CELLS)
        if any(row.cells.values()) and not all(_key(row[name]) == names[i] for name, i in columns.items()):
            yield row  # the second test drops the header that joined files repeat


def _columns(header: Sequence[Any], aliases: Aliases) -> dict[str, int]:
    return {column: places[0] for column, choices in aliases.items() if (places := _called(header, choices))}


def _called(header: Sequence[Any], choices: Sequence[str]) -> list[int]:
    names = list(map(_key, header))
    return [names.index(key) for key in dict.fromkeys(map(_key, choices)) if key in names]


def _key(header: Any) -> str:
    return re.sub(r"[\W_]", "", cell_text(header).casefold())


def cell_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).rstrip()


def _readings(path: str) -> Iterator[Iterator[Line]]:
    """Each way in which the file could be a table: one for each sheet, or for each separator."""
    suffix = PurePath(path).suffix.lower()
    if suffix in SPREADSHEETS:
        yield from _sheets(path)
    elif suffix == ".parquet":
        yield _parquet(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        yield _json_lines(path)
    else:
        text = read_text(path)
        yield from (_separated(path, text, separator) for separator in SEPARATORS)


def _separated(path: str, text: str, separator: str) -> Iterator[Line]:
    lines = io.StringIO(text, newline=None).readlines()
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": separator != "\t"}
    reader = csv.reader(lines, **dialect)
    start = 0
    try:
        for cells in reader:
            if reader.line_num > start + 1 or '"' in lines[start]:
                cells = _quoted_cells(lines[start : reader.line_num], dialect)
            else:
                cells = lines[start].split(separator)  # the reader drops the spaces that a cell starts with
            yield start + 1, cells
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1}: a quote opens here and never closes; close it") from error


def _quoted_cells(lines: list[str], dialect: dict[str, Any]) -> list[str]:
    """Quotes that break the rules within a line were typed as text. Across lines, they would swallow rows."""
    if not re.search(f'(^|[{dialect["delimiter"]}]) +"', "".join(lines)):  # only a quote needs its padding skipped
        dialect = {**dialect, "skipinitialspace": False}
    try:
        return next(csv.reader(lines, strict=True, **dialect))
    except csv.Error:
        if len(lines) > 1:
            raise
        return next(csv.reader(lines, quoting=csv.QUOTE_NONE, **dialect))


def _sheets(path: str) -> Iterator[Iterator[Line]]:
    import python_calamine

    try:
        book = python_calamine.load_workbook(io.BytesIO(read_bytes(path)))
        for name in book.sheet_names:
            yield enumerate(book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False), 1)
    except python_calamine.CalamineError as error:
        raise InputError(f"{path}: this is not a readable spreadsheet; save it again as .xlsx") from error


def _parquet(path: str) -> Iterator[Line]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        columns = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read().to_pydict()
    except pa.ArrowException as error:
        raise InputError(f"{path}: this is not a readable Parquet file; write it again") from error
    return enumerate([list(columns), *zip(*columns.values(), strict=True)])


def _json_lines(path: str) -> Iterator[Line]:
    records = {}
    titles: dict[str, str] = {}  # each key as it was first spelled
    for number, line in numbered_lines(path):
        try:
            if line.strip():
                given = json.loads(line).items()
                records[number] = {titles.setdefault(_key(key) or key, key): value for key, value in given}
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: not a JSON object; write one object on each line") from error
    header = list(titles.values())
    return iter([(0, header), *((n, [record.get(key) for key in header]) for n, record in records.items())])
