"""Which of a field's distinct values meet a filter. docs/metadata.md has the syntax."""

import functools
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.dates import Period, readings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.folding import folded, folded_column
from reelmill.data_catalog.numbers import amount

# A verdict. A value such as `circa 1950` is neither in a range of years nor out of it.
NO, UNKNOWN, YES = -1, 0, 1
MOST_CHOICES = 100

_QUOTES = '["“”]'
_QUOTED = '["“][^"“”]*["”]'
_CHOICE = re.compile(rf"(?:{_QUOTED}|[^|])+")
_RANGE = re.compile(rf'({_QUOTED}|[^"“”]*?)\.\.({_QUOTED}|[^"“”]*)')
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Range = tuple[str, str]  # an open end is empty


class FieldValues:
    def __init__(self, field: str, distinct: pa.Array) -> None:
        self.field = field
        self.distinct = distinct
        kind = distinct.type
        self.type = (
            "text"
            if pa.types.is_string(kind)
            else "boolean"
            if pa.types.is_boolean(kind)
            else "date"
            if pa.types.is_temporal(kind)
            else "number"
        )

    def verdicts(self, typed: str) -> np.ndarray:
        """(distinct,) int8, for what follows the colon."""
        choices = _CHOICE.findall(typed)
        if not 1 <= len(choices) <= MOST_CHOICES:
            raise self._error(typed, f"give from 1 to {MOST_CHOICES} values, with | between them")
        return np.asarray(functools.reduce(np.maximum, map(self._verdicts, choices)))

    @functools.cached_property
    def keys(self) -> pa.Array:
        """Text as it is compared. Quotes are left out, so that any value can be put in them."""
        bare = pc.replace_substring_regex(folded_column(self.distinct), _QUOTES, "")
        return pc.utf8_trim_whitespace(pc.replace_substring_regex(bare, r"\s+", " "))

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """Dates are in seconds since 1970. A text that is no number is NaN."""
        if self.type == "text":
            return np.array([amount(key) for key in self.keys.to_pylist()], float)
        if self.type == "date":
            return np.asarray(self.distinct.to_numpy(zero_copy_only=False).astype("datetime64[us]").astype(int) / 1e6)
        return np.asarray(self.distinct.to_numpy(zero_copy_only=False), float)

    def _verdicts(self, choice: str) -> np.ndarray:
        if choice == "*":
            return np.full(len(self.distinct), YES, np.int8)
        found = _RANGE.fullmatch(choice)
        ends = (key_of(found[1]), key_of(found[2])) if found else None
        if self.type == "text":
            return self._of_text(choice, ends)
        if self.type == "boolean":
            if key_of(choice) not in _TRUTH:
                raise self._error(choice, "give true or false")
            return _either(self.numbers == _TRUTH[key_of(choice)])
        if self.type == "date":
            return self._of_dates(choice, ends or (key_of(choice),) * 2)
        return self._of_numbers(choice, ends)

    def _of_numbers(self, choice: str, ends: Range | None) -> np.ndarray:
        if not (bounds := _amounts(ends or (key_of(choice),) * 2)):
            raise self._error(choice, "it holds numbers, so give one, or a range such as 10..20, 10.. or ..20")
        low, high = self._in_order(choice, bounds)
        if self.field == "duration" and not ends:  # few videos last a whole number of seconds
            return _either(np.abs(self.numbers - low) <= 0.5)
        return _either((low <= self.numbers) & (self.numbers <= high))

    def _of_dates(self, choice: str, ends: Range) -> np.ndarray:
        if not (bounds := _moments(ends)):
            raise self._error(choice, "it holds dates, so give one as 2019, 2019-03 or 2019-03-25, or as 2018..2020")
        start, end = self._in_order(choice, bounds)
        return _either((start <= self.numbers) & (self.numbers < end))

    def _of_text(self, choice: str, ends: Range | None) -> np.ndarray:
        """A column stays text if even one cell is, so its other cells still count as numbers and dates."""
        key = key_of(choice)
        equal = _as_numpy(pc.equal(self.keys, key))
        if ends and any(ends) and not equal.any():
            return self._of_text_range(choice, ends)
        if "*" in re.sub(_QUOTED, "", choice):
            pattern = re.sub(r"([%_\\])", r"\\\1", key).replace("*", "%")
            return _either(_as_numpy(pc.match_like(self.keys, pattern)))
        verdicts = _either(equal)
        if moments := _moments((key, key)):
            dated, within = self._within(choice, *moments)
            verdicts[dated] = np.maximum(verdicts[dated], within)
        return verdicts

    def _of_text_range(self, choice: str, ends: Range) -> np.ndarray:
        amounts = _amounts(ends)
        moments = _moments(ends)
        if not (amounts or moments):
            self._in_order(choice, (ends[0], ends[1] or ends[0]))
            heads = pc.utf8_slice_codeunits(self.keys, 0, len(ends[1]))  # so that a..c includes `cat`
            return _either(_as_numpy(pc.and_(pc.greater_equal(self.keys, ends[0]), pc.less_equal(heads, ends[1]))))
        verdicts = np.full(len(self.distinct), UNKNOWN, np.int8)
        if moments:
            dated, within = self._within(choice, *self._in_order(choice, moments))
            verdicts[dated] = within
        if amounts:
            low, high = self._in_order(choice, amounts)
            known = ~np.isnan(self.numbers)
            verdicts[known] = _either((low <= self.numbers) & (self.numbers <= high))[known]
        return verdicts

    def _within(self, choice: str, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """The texts that are dates, and their verdicts."""
        dated, periods = self._periods
        inside = (start <= periods[..., 0]) & (periods[..., 1] <= end)
        outside = (periods[..., 1] <= start) | (end <= periods[..., 0])
        each = inside.astype(np.int8) - outside
        if len(doubts := dated[each[:, 0] != each[:, 1]]):
            raise self._error(
                choice,
                f"in dates such as {self.distinct[int(doubts[0])]}, the day and month are ambiguous; "
                "ask for whole years, or give the file to `reelmill run` again with --date-order dmy or mdy",
            )
        return dated, each[:, 0]

    @functools.cached_property
    def _periods(self) -> tuple[np.ndarray, np.ndarray]:
        """The texts that are dates, and (dates, 2 readings, start and end)."""
        short = pc.and_(pc.less(pc.binary_length(self.keys), 48), pc.match_substring_regex(self.keys, r"\d\d"))
        places = np.flatnonzero(_as_numpy(short))
        meant = [list(readings(key).values()) for key in self.keys.take(places).to_pylist()]
        periods = [(_seconds(each[0]), _seconds(each[-1])) for each in meant if each]
        return places[np.array(list(map(bool, meant)), bool)], np.array(periods, float).reshape(-1, 2, 2)

    def _in_order[T: (float, str)](self, choice: str, bounds: tuple[T, T]) -> tuple[T, T]:
        is_empty = bounds[0] >= bounds[1] if self.type == "date" else bounds[0] > bounds[1]
        if is_empty:
            raise self._error(choice, "the range ends before it starts; put the lower end first")
        return bounds

    def _error(self, typed: str, problem: str) -> InputError:
        return InputError(f"{self.field}:{typed[:80]}: {problem}")


def key_of(text: str) -> str:
    return " ".join(re.sub(_QUOTES, "", folded(text)).split())


def _amounts(ends: Range) -> tuple[float, float] | None:
    low = amount(ends[0]) if ends[0] else -np.inf
    high = amount(ends[1]) if ends[1] else np.inf
    return None if low is None or high is None or not any(ends) else (low, high)


def _moments(ends: Range) -> tuple[float, float] | None:
    """From the start of the first date to the end of the second. An ambiguous date is none."""
    meant = [{_seconds(period) for period in readings(end).values()} if end else {(-np.inf, np.inf)} for end in ends]
    if not any(ends) or any(len(each) != 1 for each in meant):
        return None
    return meant[0].pop()[0], meant[1].pop()[1]


def _seconds(period: Period) -> tuple[float, float]:
    return (period.start - _EPOCH).total_seconds(), (period.end - _EPOCH).total_seconds()


def _either(met: np.ndarray) -> np.ndarray:
    return np.where(met, YES, NO).astype(np.int8)


def _as_numpy(array: pa.Array) -> np.ndarray:
    return np.asarray(array.to_numpy(zero_copy_only=False))
