"""Sentence and caption files: a video, a text and, if need be, a segment."""

import re
from dataclasses import dataclass

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.text_file import numbered_lines
from reelmill.data_catalog.typed_table import NoHeaderError, Row, is_binary, read_table

VIDEO_COLUMNS = ("video_id", "video", "path", "image", "file", "filename")
TEXT_COLUMNS = ("sentence", "caption", "title", "text")
SEGMENT_COLUMNS = {"start": ("start_s", "start"), "end": ("end_s", "end")}
CAPTION_LINE = re.compile(r"([^\s#]+)#\S*\s*(.*)")


@dataclass(frozen=True)
class CaptionFile:
    path: str
    video_column: str | None = None
    text_column: str | None = None


@dataclass(frozen=True)
class Caption:
    video: str  # as the file names it
    text: str
    start_s: float | None = None
    end_s: float | None = None


def read_captions(file: CaptionFile) -> list[Caption]:
    """A table, or W2VV++'s lines of `<id>#<suffix> sentence`."""
    required = {
        "video": [file.video_column] if file.video_column else VIDEO_COLUMNS,
        "text": [file.text_column] if file.text_column else TEXT_COLUMNS,
    }
    try:
        rows = read_table(file.path, required, SEGMENT_COLUMNS, several="text")
    except NoHeaderError as error:
        lines = [] if is_binary(file.path) else numbered_lines(file.path)
        found = {number: CAPTION_LINE.fullmatch(line.strip()) for number, line in lines if line.strip()}
        if not next(iter(found.values()), None):
            raise NoHeaderError(f"{error}, or name yours with --video-column and --text-column") from None
        if odd := [number for number, line in found.items() if not line]:
            raise InputError(f"{file.path}, line {odd[0]}: it is not `<id>#<suffix> sentence`; correct it") from None
        return [Caption(line[1], " ".join(line[2].split())) for line in found.values() if line]
    if not rows:
        raise InputError(f"{file.path}: there are no rows under the header; add some")
    return [_caption(row) for row in rows]


def read_video_list(path: str, video_column: str | None = None) -> list[str]:
    """A table's video column, or a name on each line, or names on one line as in a BigFile's id.txt."""
    try:
        return [row["video"] for row in read_table(path, {"video": [video_column] if video_column else VIDEO_COLUMNS})]
    except NoHeaderError:
        if is_binary(path):
            raise
    names = [name for _, line in numbered_lines(path) if (name := line.strip(' \t\n,;"'))]
    return names[0].split() if len(names) == 1 else names


def _caption(row: Row) -> Caption:
    if not row["video"]:
        raise row.error("it names no video; fill that in, or delete the row")
    return Caption(row.file_name("video"), " ".join(row["text"].split()), *segment_of(row))


def segment_of(row: Row) -> tuple[float | None, float | None]:
    start_s = row.seconds("start")
    end_s = row.seconds("end")
    if end_s is not None and end_s <= (start_s or 0):
        raise row.error(f"the segment ends at {end_s:g} s, which is not after its start; correct the times")
    return start_s, end_s
