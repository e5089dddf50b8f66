"""Subtitles as plain timed text. FFmpeg turns every format into ASS, whose markup is dropped here."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
from av.subtitles.subtitle import AssSubtitle

FIELDS_BEFORE_TEXT = 8
OVERRIDE = re.compile(r"(?<!\\)(\{[^{}]*\})")
DRAWING = re.compile(r"\\p(\d+)")
HTML_TAG = re.compile(r"</?(?:[biusv]|font|span|ruby|lang|c)(?:[ .][^<>]*)?>", re.IGNORECASE)
INVISIBLE = re.compile("[\x00-\x08\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
TOUCHING_S = 0.05
LONGEST_WITHOUT_END_S = 5


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str  # its lines, until they are `tidied`


def decoded(packet: av.Packet, zero_s: float = 0) -> Iterator[Cue]:
    if packet.pts is None or packet.time_base is None:
        return
    start_s = float(packet.pts * packet.time_base) - zero_s
    length_s = float(packet.duration * packet.time_base) if packet.duration and packet.duration > 0 else 0
    for each in packet.decode():
        if isinstance(each, AssSubtitle):
            marked_up = each.ass.decode(errors="replace").split(",", FIELDS_BEFORE_TEXT)[-1]
            yield Cue(start_s, start_s + (length_s or LONGEST_WITHOUT_END_S), _plain(marked_up))


def tidied(cues: Iterable[Cue]) -> list[Cue]:
    """In order, each on one line. A line that stays up from one cue to the next, as captions roll, is kept once."""
    kept: list[Cue] = []
    shown = Cue(0, -1, "")
    for cue in sorted(cues):
        lines = [" ".join(line.split()) for line in INVISIBLE.sub("", cue.text).splitlines()]
        if not (lines := [line for line in lines if any(map(str.isalnum, line))]):
            continue
        before = shown.text.split("\n") if cue.start_s <= shown.end_s + TOUCHING_S else []
        shown = cue._replace(text="\n".join(lines))
        repeated = next((count for count in range(len(lines), 0, -1) if lines[:count] == before[-count:]), 0)
        if lines[repeated:]:
            kept.append(Cue(round(cue.start_s, 3), round(max(cue[:2]), 3), " ".join(lines[repeated:])))
        else:
            kept[-1] = kept[-1]._replace(end_s=max(kept[-1].end_s, round(cue.end_s, 3)))
    return kept


def _plain(marked_up: str) -> str:
    text = ""
    is_drawing = False
    for number, part in enumerate(OVERRIDE.split(marked_up)):
        if number % 2 == 0:
            text += "" if is_drawing else part
        elif scales := DRAWING.findall(part):
            is_drawing = int(scales[-1]) > 0
    text = re.sub(r"\\([{}])", r"\1", re.sub(r"\\[Nn]", "\n", text)).replace(r"\h", " ")
    return re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), HTML_TAG.sub("", text))
