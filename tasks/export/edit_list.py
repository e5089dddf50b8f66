"""Spans of videos as a file that an editing program opens."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from reelmill.data_catalog.constants import MAX_HOURS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.recipe import Limits
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.wording import harmless
from reelmill.tasks.export.edl import as_edl
from reelmill.tasks.export.events import Event, Span, events_of, has_footage
from reelmill.tasks.export.files import check_out, written_whole
from reelmill.tasks.export.spreadsheet import as_csv
from reelmill.tasks.export.timelines import as_fcp_xml, as_otio
from reelmill.tasks.search.query import Hit
from reelmill.tasks.search.spans import merged
from reelmill.tasks.shots.boundaries import exact_spans

Times = tuple[float, float]

WRITERS: dict[str, Callable[[Sequence[Event], str], str]] = {
    ".otio": as_otio,
    ".edl": as_edl,
    ".xml": as_fcp_xml,
    ".csv": as_csv,
}
MOST_EVENTS = {".edl": 999, ".xml": 5000}  # an EDL numbers them with three digits; the XML adapter's time is quadratic


def edit_list(
    store: Store, spans: Sequence[Span], suffix: str, title: str, handles_s: float = 0, apart: Limits | None = None
) -> tuple[bytes, list[Event]]:
    """The spans as they are, in order. With `apart`, the sources' headers are read in a decoder process."""
    _check_count(len(spans), suffix)
    _check_handles(handles_s)
    events = events_of(store, spans, handles_s, apart)
    return WRITERS[suffix](events, harmless(title)).encode(errors="replace"), events


def check_edit_list(store: Store, out: Path, handles_s: float) -> None:
    """Before anything is searched."""
    check_out(store, out, WRITERS)
    _check_handles(handles_s)


def write_hits(store: Store, hits: Sequence[Hit], out: Path, handles_s: float) -> list[Hit]:
    """Merges the clips, and cuts them to their shots. Returns those spans, with their times in the list."""
    exact = _within_shots(store, hits, out.suffix.lower())
    spans = [Span(h["video_id"], h["start_s"], h["end_s"], score=h["score"], metadata=h["metadata"]) for h in exact]
    written = _write(store, spans, out, handles_s)
    return [cast(Hit, {**hit, **times}) for hit, times in zip(exact, written, strict=True)]


def write_spans(store: Store, given: Iterable[Mapping[str, Any]], out: Path, handles_s: float) -> list[dict[str, Any]]:
    names = VideoNames(store)
    spans = []
    for span in given:
        try:
            name = str(span.get("video_id") or span["path"])
            times_s = float(span["start_s"]), float(span["end_s"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{span!r} is no span; give a `video_id` or `path`, a `start_s` and an `end_s`") from error
        spans.append(Span(names.require(name), *times_s, score=span.get("score"), metadata=span.get("metadata")))
    return _write(store, spans, out, handles_s)


def _write(store: Store, spans: Sequence[Span], out: Path, handles_s: float) -> list[dict[str, Any]]:
    data, events = edit_list(store, spans, out.suffix.lower(), out.stem, handles_s)
    with written_whole(out) as staged:
        staged.write_bytes(data)
    return [
        {
            "video_id": event.source.video_id,
            "path": event.source.path,
            "start_s": round(event.times_s[0], 6),
            "end_s": round(event.times_s[1], 6),
            "timecode": event.labels[0],
        }
        for event in events
    ]


def _within_shots(store: Store, hits: Sequence[Hit], suffix: str) -> list[Hit]:
    """A span for each shot that matched, without the frames of other shots at its clips' ends."""
    spans = merged(hits)
    _check_count(len(spans), suffix)
    times: dict[str, list[Times]] = defaultdict(list)
    for span in spans:
        times[span["video_id"]].append((span["start_s"], span["end_s"]))
    pieces = {}
    for video in only(store.read("videos"), "video_id", times).to_pylist():
        own = sorted(times[video["video_id"]])
        for (start_s, _), found in zip(own, _pieces(store, video, own), strict=True):
            pieces[video["video_id"], start_s] = found
    hit_at = {(hit["video_id"], hit["clip"]): hit for hit in hits}
    exact = []
    for span in spans:
        clips = [hit_at[span["video_id"], clip] for clip in span["clips"]]
        for start_s, end_s in pieces.get((span["video_id"], span["start_s"]), ()):  # none if it was just removed
            inside = [hit for hit in clips if min(hit["end_s"], end_s) - max(hit["start_s"], start_s) > 0] or clips
            best = max(inside, key=lambda hit: hit["score"])
            exact.append(cast(Hit, {**best, "start_s": start_s, "end_s": end_s, "clips": [h["clip"] for h in inside]}))
    return exact


def _pieces(store: Store, video: Mapping[str, Any], spans: list[Times]) -> list[list[Times]]:
    if has_footage(video):
        try:
            return exact_spans(store, video["video_id"], spans)
        except (InputError, OSError) as error:
            warnings.warn(f"{error}. Its spans end where their clips do, and not at its shots.", stacklevel=2)
    return [[span] for span in spans]


def _check_count(count: int, suffix: str) -> None:
    if count > MOST_EVENTS.get(suffix, count):
        raise InputError(
            f"there are {count:,} spans, and {suffix} takes {MOST_EVENTS[suffix]:,}; ask for fewer, or write .otio"
        )


def _check_handles(handles_s: float) -> None:
    if not (isinstance(handles_s, int | float) and 0 <= handles_s <= MAX_HOURS * 3600):
        raise InputError(f"handles are {handles_s!r}; give seconds, from 0 up")
