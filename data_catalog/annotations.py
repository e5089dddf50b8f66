"""Thumbnail annotations (Yuan et al., 2019) and predictions. Here clips count from 0; annotation files count from 1."""

import csv
import json
import math
import operator
import re
from dataclasses import dataclass

from reelmill.data_catalog.captions import SEGMENT_COLUMNS, TEXT_COLUMNS, VIDEO_COLUMNS, segment_of
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.location import Folder, normalise
from reelmill.data_catalog.text_file import numbered_lines
from reelmill.data_catalog.typed_table import read_table

MAX_CLIPS = 5
MAX_SEGMENT_S = 48 * 3600
LAYOUT = "video, [start,end], sentence and [[clips], ...], separated by tabs"


@dataclass(frozen=True)
class Segment:
    video: str
    start_s: float
    end_s: float
    sentence: str

    @property
    def key(self) -> tuple[str, float, float, str]:
        """The same however a file rounds, spaces or capitalises it."""
        return self.video, round(self.start_s, 2), round(self.end_s, 2), " ".join(self.sentence.casefold().split())


@dataclass(frozen=True)
class Annotation:
    segment: Segment
    choices: list[frozenset[int]]  # one for each annotator


def read_annotations(path: str) -> list[Annotation]:
    annotations: list[Annotation] = []
    for number, line in numbered_lines(path):
        cells = [_unquoted(cell.strip()) for cell in line.split("\t")]
        if not any(cells) or (not annotations and cells[0].lower().replace(" ", "_") in VIDEO_COLUMNS):
            continue
        try:
            annotations.append(_annotation(cells))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    if not annotations:
        raise InputError(f"{path}: the file is empty; write lines of {LAYOUT}")
    return annotations


def read_predictions(path: str) -> list[tuple[Segment, frozenset[int]]]:
    """A table with the columns of `thumbnails/`, or that folder itself."""
    folder = Folder(normalise(path))
    shards = [f"{path}/{name}" for name in sorted(folder.listing()) if name.endswith(".parquet")]
    columns = {"video": VIDEO_COLUMNS, **SEGMENT_COLUMNS, "text": TEXT_COLUMNS, "clips": ("clips",)}
    predictions: dict[object, tuple[Segment, frozenset[int]]] = {}
    for row in (
        row for file in (shards if folder.fs.isdir(folder.path()) else [path]) for row in read_table(file, columns)
    ):
        start_s, end_s = segment_of(row)
        listed = re.findall(r"[^\s,;\[\]()]+", row["clips"])
        if start_s is None or end_s is None:
            raise row.error("the segment's start or end is empty; fill it in")
        if not all(clip.isdecimal() for clip in listed) or len(set(listed)) > MAX_CLIPS:
            raise row.error(f"clips is {row['clips'][:60]!r}; give at most {MAX_CLIPS} whole numbers, counted from 0")
        segment = Segment(row["video"], start_s, end_s, row["text"])
        clips = frozenset(map(int, listed))
        if predictions.setdefault(segment.key, (segment, clips))[1] != clips:
            raise row.error("an earlier row gives other clips for this video, segment and sentence; keep one")
    return list(predictions.values())


def _annotation(cells: list[str]) -> Annotation:
    if len(cells) < 4:
        raise ValueError(f"it has {len(cells)} columns; write {LAYOUT}")
    try:
        start_s, end_s = map(float, json.loads(cells[1]))
    except (ValueError, TypeError, RecursionError):
        start_s = end_s = math.nan
    if not 0 <= start_s < end_s <= MAX_SEGMENT_S:
        raise ValueError(f"the segment is {cells[1][:40]!r}; write [start,end] in seconds, with the start first")
    try:
        choices = [frozenset(operator.index(clip) - 1 for clip in choice) for choice in json.loads(cells[3])]
    except (ValueError, TypeError, RecursionError):
        choices = []
    if not any(choices):
        raise ValueError(f"the clips are {cells[3][:40]!r}; write a list for each annotator, as in [[1, 2], [2, 3]]")
    if min(frozenset().union(*choices)) < 0:
        raise ValueError("it names a clip below 1, and annotations count clips from 1; add 1 to each")
    return Annotation(Segment(cells[0], start_s, end_s, cells[2]), choices)


def _unquoted(cell: str) -> str:
    """A spreadsheet puts quotes around a cell that holds commas."""
    return next(csv.reader([cell]))[0] if re.fullmatch(r'"([^"]|"")*"', cell) else cell
