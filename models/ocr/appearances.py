"""From the lines of each frame to one row for each time that a text is up."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from reelmill.models.ocr.reader import Line

SURE = 0.9  # two readings whose every character is this sure differ because the text does
ALIKE = 0.8


@dataclass
class Appearance:
    line: Line  # its surest reading
    start_s: float
    end_s: float = 0


def appearances(frames: Iterable[tuple[float, list[Line]]], duration_s: float) -> Iterator[Appearance]:
    """As they end, and then in the order of reading. A frame stands for the time until the next."""
    up: list[tuple[Appearance, Line]] = []  # each with its line in the last frame
    for number, (time_s, lines) in enumerate(frames):
        since_s = time_s if number else 0
        staying = []
        for line in sorted(lines, key=lambda line: not any(_key(line) == _key(last) for _, last in up)):
            alike = (place for place, (_, last) in enumerate(up) if _is_the_same(last, line))
            nearest = max(alike, key=lambda place: line.box.share_in(up[place][1].box), default=None)
            appearance = Appearance(line, since_s) if nearest is None else up.pop(nearest)[0]
            appearance.line = max(appearance.line, line, key=lambda each: each.reading.confidence)
            staying.append((appearance, line))
        yield from _ended(up, since_s)
        up = staying
    yield from _ended(up, duration_s)


def _ended(up: list[tuple[Appearance, Line]], end_s: float) -> Iterator[Appearance]:
    rows: list[list[tuple[Appearance, Line]]] = []
    for each in sorted(up, key=lambda each: (each[0].start_s, each[1].box.area[1])):
        first, line = rows[-1][0] if rows else each
        if rows and first.start_s == each[0].start_s and each[1].box.corners[:, 1].mean() < line.box.area[3]:
            rows[-1].append(each)
        else:
            rows.append([each])
    for row in rows:
        for appearance, _ in sorted(row, key=lambda each: each[1].box.area[0]):
            appearance.end_s = end_s
            yield appearance


def _key(line: Line) -> str:
    return "".join(filter(str.isalnum, line.reading.text.casefold()))


def _is_the_same(one: Line, other: Line) -> bool:
    """Wherever it has moved to. Or else in the same place, with a letter misread. A digit is never taken for that."""
    if _key(one) == _key(other):
        return True
    return (
        min(one.reading.least, other.reading.least) < SURE
        and one.box.share_in(other.box) > 0.5
        and re.findall(r"\d", _key(one)) == re.findall(r"\d", _key(other))
        and difflib.SequenceMatcher(None, _key(one), _key(other)).ratio() >= ALIKE
    )
