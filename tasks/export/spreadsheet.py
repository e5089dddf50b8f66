"""Events as CSV, in which no text is taken for a formula."""

import csv
import io
from collections.abc import Sequence

from reelmill.tasks.export.events import Event, reels_of

COLUMNS = ("event", "video_id", "path", "reel", "start_s", "end_s", "source_in", "source_out", "fps", "score")
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms
BYTE_ORDER_MARK = "\ufeff"  # by which Excel knows UTF-8


def as_csv(events: Sequence[Event], title: str) -> str:
    """With a column for each field of the spans' metadata."""
    fields = list(dict.fromkeys(field for event in events for field in event.span.metadata or ()))
    header = list(COLUMNS)
    for field in fields:
        name = field
        while name in header or (name != field and name in fields):
            name = f"meta_{name}"
        header.append(name)
    rows: list[Sequence[object]] = [header]
    for number, (event, reel) in enumerate(zip(events, reels_of(events), strict=True), 1):
        source = event.source
        times = [round(time_s, 6) for time_s in event.times_s]
        fps = round(float(source.timecode.rate), 3)
        values = map((event.span.metadata or {}).get, fields)
        rows.append([number, source.video_id, source.path, reel, *times, *event.labels, fps, event.span.score, *values])
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_STRINGS).writerows(map(_cell, row) for row in rows)
    return BYTE_ORDER_MARK + text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value
