"""What only a whole column of one file can tell: whether the day or the month comes first, and what a comma means.

Cells are rewritten in one form before they join those of other files, which may follow other conventions.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import time

from reelmill.data_catalog.dates import DAY_FIRST, MONTH_FIRST, Period, readings
from reelmill.data_catalog.field_types import PLACEHOLDERS
from reelmill.data_catalog.numbers import stored_number

ORDERS = {DAY_FIRST: "day first", MONTH_FIRST: "month first"}

_NUMERIC_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_GROUP = "['\u2019\u00a0\u202f]"
_WITH_POINT = re.compile(rf"-?(0|[1-9]\d*|[1-9]\d{{0,2}}((,|{_GROUP})\d{{3}})+)(\.\d+)?")
_WITH_COMMA = re.compile(rf"-?(0|[1-9]\d*|[1-9]\d{{0,2}}((\.|{_GROUP})\d{{3}})+)(,\d+)?")


@dataclass(frozen=True)
class Rewriting:
    texts: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None  # as the cells or the user told it
    remark: str = ""


def rewriting(texts: Collection[str], *, date_order: str | None, earlier_order: str | None) -> Rewriting:
    """Of a column's distinct texts. `earlier_order` is the one that this field's dates last had."""
    given = [text for text in texts if text.lower() not in PLACEHOLDERS]
    if any(map(_NUMERIC_DATE.match, given)):
        return _of_dates(given, date_order, earlier_order)
    return _of_numbers(given)


def _of_dates(texts: list[str], wanted: str | None, earlier: str | None) -> Rewriting:
    meant = {text: periods for text in texts if (periods := readings(text))}
    if 2 * len(meant) < len(texts):
        return Rewriting()
    shown = {order for periods in meant.values() if len(periods) == 1 for order in periods if order}
    doubts = [text for text, periods in meant.items() if len(set(periods.values())) > 1]
    known = next(iter(shown)) if len(shown) == 1 else wanted
    order = known or (None if shown else earlier)
    remark = ""
    if doubts and not order:
        why = "it has dates with the day first and with the month first, so " if shown else ""
        remark = (
            f"{why}the day and month of {doubts[0]} are ambiguous, and the field stays text; "
            f"give the file again with --date-order {DAY_FIRST} or {MONTH_FIRST}, or write dates as 2019-03-25"
        )
    elif doubts and order and not known:
        remark = (
            f"the day and month of {doubts[0]} are ambiguous, and were read {ORDERS[order]}, as in an earlier file; "
            "if that is wrong, give the file again with --date-order"
        )
    elif known and wanted and known != wanted:
        remark = f"its dates can only be read {ORDERS[known]}, so --date-order {wanted} was not followed"
    rewritten = {
        text: _iso(periods.get(order or "") or next(iter(periods.values())))
        for text, periods in meant.items()
        if "" not in periods and (order or len(set(periods.values())) == 1)
    }
    return Rewriting(rewritten, known, remark)


def _iso(period: Period) -> str:
    return (period.start.date() if period.start.time() == time() else period.start).isoformat()


def _of_numbers(texts: list[str]) -> Rewriting:
    if all(stored_number(text) is not None for text in texts):
        return Rewriting()
    has_points, has_commas = (all(map(form.fullmatch, texts)) for form in (_WITH_POINT, _WITH_COMMA))
    if has_points and has_commas and all(re.fullmatch(r"-?\d{1,3},\d{3}", text) for text in texts):
        return Rewriting(remark="its commas could mark thousands or decimals, so the field stays text; leave them out")
    if has_points:
        return Rewriting({text: re.sub(r"[^-.\d]", "", text) for text in texts})
    # With dots alone, they may be versions or addresses. 2018,2019 is two years.
    if has_commas and any("," in text for text in texts) and not any(re.fullmatch(r"\d{4},\d{4}", t) for t in texts):
        return Rewriting({text: re.sub(r"[^-,\d]", "", text).replace(",", ".") for text in texts})
    return Rewriting()
