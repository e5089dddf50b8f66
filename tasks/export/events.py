"""An edit list's events: spans of videos, in frames of each source's own timecode, with its reel."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path, PurePosixPath
from statistics import mode
from typing import Any
from urllib.parse import quote

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.location import is_url
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.schemas import IMPORTED
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.timecode import SMPTE_RATES, Timecode, smpte_rate
from reelmill.data_catalog.wording import harmless
from reelmill.tasks.decode.contract import is_image
from reelmill.tasks.decode.editing import EditingFacts, editing_facts
from reelmill.tasks.ingest.originals import from_original

STILLS_FPS = 25  # in a list that has only pictures
REEL_FIELDS = ("reel", "reel_name", "tape", "tape_name")
NOT_REELS = {"AX", "BL", "BLK", "BLACK", "BARS"}  # an EDL means no tape by these


@dataclass(frozen=True)
class Span:
    video_id: str
    start_s: float
    end_s: float
    path: str | None = None  # to be shown in place of the catalog's
    score: float | None = None
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Source:
    video_id: str
    path: str
    timecode: Timecode
    frames: int
    size: tuple[int, int]
    channels: int  # of sound

    @property
    def name(self) -> str:
        return harmless(PurePosixPath(self.path).name)

    @property
    def url(self) -> str:
        if is_url(self.path):
            return quote(self.path, safe="/:")
        return Path(self.path).as_uri() if self.path.startswith("/") else quote(self.path)


@dataclass(frozen=True)
class Event:
    span: Span
    source: Source
    reel: str | None  # the tape's name, where the metadata or the file gives it
    source_in: int
    source_out: int  # the first frame after it

    @property
    def frames(self) -> int:
        return self.source_out - self.source_in

    @property
    def labels(self) -> tuple[str, str]:
        return self.source.timecode.label(self.source_in), self.source.timecode.label(self.source_out)

    @property
    def times_s(self) -> tuple[float, float]:
        return self.source.timecode.time_of(self.source_in), self.source.timecode.time_of(self.source_out)


def events_of(store: Store, spans: Sequence[Span], handles_s: float, apart: Limits | None) -> list[Event]:
    """Handles stop at a video's ends."""
    ids = {span.video_id for span in spans}
    videos = {video["video_id"]: video for video in only(store.read("videos"), "video_id", ids).to_pylist()}
    if unknown := ids - videos.keys():
        raise InputError(f"{min(unknown)}: no such video in {store.url}; it may have been removed")
    facts = {video_id: _facts(store, video, apart) for video_id, video in videos.items()}
    rates = {video_id: video["fps"] or facts[video_id].fps for video_id, video in videos.items()}
    usual_fps = mode([*filter(None, rates.values())] or [STILLS_FPS])
    events = []
    for span in spans:
        video = videos[span.video_id]
        check_span(video, span.start_s, span.end_s)
        timecode = Timecode.of(video["timecode"], rates[span.video_id] or usual_fps)
        last = max(timecode.frame_at(video["duration_s"]), timecode.first_frame + 1)
        size = video["width"] or 0, video["height"] or 0
        own = facts[span.video_id]
        source = Source(
            span.video_id, span.path or video["path"], timecode, last - timecode.first_frame, size, own.channels
        )
        handle = round(handles_s * timecode.rate)
        source_in = min(max(timecode.frame_at(span.start_s) - handle, timecode.first_frame), last - 1)
        source_out = max(min(timecode.frame_at(min(span.end_s, video["duration_s"])) + handle, last), source_in + 1)
        given = (value for field in REEL_FIELDS if (value := (span.metadata or {}).get(field)) not in (None, []))
        reel = next((str(value[0] if isinstance(value, list) else value) for value in given), own.reel)
        events.append(Event(span, source, reel, source_in, source_out))
    return events


def check_span(video: Mapping[str, Any], start_s: float, end_s: float) -> None:
    if not 0 <= start_s < end_s:
        raise InputError(
            f"{video['path']}: {start_s:g} s to {end_s:g} s is no span; start from 0 up, and end after that"
        )
    if start_s >= video["duration_s"]:
        raise InputError(
            f"{video['path']}: it ends at {video['duration_s']:g} s; start before that, not at {start_s:g} s"
        )


def has_footage(video: Mapping[str, Any]) -> bool:
    return video["decoder"] != IMPORTED and not is_image(video["path"])


def list_timecode(events: Sequence[Event]) -> Timecode:
    """The list's own: that of most of its events at a usual rate, or of the first among equals."""
    timecodes = [event.source.timecode for event in events]
    kinds = [(smpte_rate(t.rate), t.drop_frame) for t in [t for t in timecodes if t.rate in SMPTE_RATES] or timecodes]
    rate = mode([rate for rate, _ in kinds] or [Fraction(STILLS_FPS)])
    return Timecode(rate, mode([drop for own, drop in kinds if own == rate] or [False])).at_rate(rate)


def reels_of(events: Iterable[Event], longest: int = 32) -> list[str]:
    """In letters, digits and `_`. Two tapes, or two files without one, never share a name."""
    keys = [(e.reel, "") if e.reel else (PurePosixPath(e.source.path).stem, e.source.video_id) for e in events]
    names: dict[tuple[str, str], str] = {}
    taken = set(NOT_REELS)
    for key in sorted(set(keys), key=lambda key: (bool(key[1]), key)):  # tapes have the first choice
        letters = unicodedata.normalize("NFKD", key[0]).encode("ascii", "ignore").decode()
        name = wanted = (re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_") or key[1] or "REEL")[:longest]
        number = 1
        while name.upper() in taken:
            number += 1
            name = f"{wanted[: longest - len(str(number)) - 1]}_{number}"
        names[key] = name
        taken.add(name.upper())
    return [names[key] for key in keys]


def _facts(store: Store, video: Mapping[str, Any], apart: Limits | None) -> EditingFacts:
    try:
        return from_original(store, video["video_id"], apart, editing_facts) if has_footage(video) else EditingFacts()
    except (InputError, OSError) as error:
        warnings.warn(f"{error}. Its events have no sound, nor any reel that the file names.", stacklevel=2)
        return EditingFacts()
