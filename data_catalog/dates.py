"""Dates as people give them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from reelmill.data_catalog.errors import InputError

DAY = timedelta(days=1)
DAY_FIRST = "dmy"
MONTH_FIRST = "mdy"
FIRST_SHORT_YEAR = 1950  # so 49 is 2049, as in spreadsheets

_NAMES = "january february march april may june july august september october november december".split()
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES, 1) for length in (3, 4, None)}
_DATE_AND_TIME = re.compile(
    r"""(?P<date>.{4,20}?)
    (?: (?:T|,?\ ) (?P<hour>\d\d?) : (?P<minute>\d\d) (?P<second>:\d\d(?:\.\d+)?)? (?:\ ?(?P<half>[ap])m)?
        (?:\ ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?))? )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_YEAR_FIRST = re.compile(r"([1-9]\d{3})(?:-(\d\d)|[-/.:](\d\d?)[-/.:](\d\d?))?", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]([12]\d{3}|9999)", re.ASCII)
_SHORT_YEAR_LAST = re.compile(r"(\d\d?)/(\d\d?)/(\d\d)", re.ASCII)  # with dots or dashes, it may well be a code
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_NAMED_MONTH = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_DAY}[- /](?P<month>[a-z]+)\.?,?[- /](?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>[a-z]+)\.? {_DAY},? (?P<year>\d{{4}})",
        r"(?P<month>[a-z]+)\.?[- ](?P<year>\d{4})",
    )
]


def moment(given: date | str | None) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(str(given).strip()) if given else None
        if parsed:
            parsed.timestamp()  # which fails for the first and last years
        return parsed
    except (ValueError, OverflowError) as error:
        raise InputError(f"{given!r} is not a date; write it as 2026-12-31 or 2026-12-31T22:00") from error


@dataclass(frozen=True)
class Period:
    """What a date stands for: `2019` is all of that year. In UTC, and without its end."""

    start: datetime
    end: datetime

    @property
    def is_whole_date(self) -> bool:
        return self.end - self.start <= DAY


def readings(text: str) -> dict[str, Period]:
    """What a text can mean as a date, by the order that it is read in. The key is empty if no order is in question."""
    if not (found := _DATE_AND_TIME.fullmatch(text.strip())):
        return {}
    periods = {}
    for order, parts in _dates(found["date"]).items():
        with suppress(ValueError, OverflowError):
            periods[order] = _period(parts, found)
    return periods


def _dates(text: str) -> dict[str, Sequence[int]]:
    """Year, month and day, as far as they are given."""
    if found := _YEAR_FIRST.fullmatch(text):
        return {"": [int(part) for part in found.groups() if part]}
    if found := _YEAR_LAST.fullmatch(text) or _SHORT_YEAR_LAST.fullmatch(text):
        first, second = int(found[1]), int(found[2])
        return {DAY_FIRST: (_year(found[3]), second, first), MONTH_FIRST: (_year(found[3]), first, second)}
    for form in _NAMED_MONTH:
        if (found := form.fullmatch(text)) and (month := _MONTHS.get(found["month"].lower())):
            day = found.groupdict().get("day")
            return {"": (_year(found["year"]), month, *([int(day)] if day else []))}
    return {}


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else FIRST_SHORT_YEAR + (year - FIRST_SHORT_YEAR) % 100


def _period(parts: Sequence[int], time: re.Match[str]) -> Period:
    year, month, day = (*parts, 1, 1)[:3]
    start = datetime(year, month, day, tzinfo=UTC)
    if len(parts) < 3:
        if time["hour"]:
            raise ValueError("a time needs a day")
        months = month if len(parts) == 2 else 12
        return Period(start, datetime(year + months // 12, months % 12 + 1, 1, tzinfo=UTC))
    if not time["hour"]:
        return _lasting(start, DAY)
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"].lower() == "p")
    zone = (time["zone"] or "").upper().removeprefix("UTC").removeprefix("GMT") or "Z"
    start = datetime.fromisoformat(f"{start:%Y-%m-%d}T{hour:02d}:{time['minute']}{time['second'] or ''}{zone}")
    return _lasting(start.astimezone(UTC), timedelta(seconds=1 if time["second"] else 60))


def _lasting(start: datetime, length: timedelta) -> Period:
    """Rights that never expire do so on 31 December 9999, which has no next day."""
    return Period(start, start + min(length, datetime.max.replace(tzinfo=UTC) - start))
