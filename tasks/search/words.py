"""Where a phrase is said, shown or written of, among some videos."""

import functools
import threading
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.store import Store
from reelmill.tasks.search import index_files
from reelmill.tasks.search.lines import METADATA, SENTENCES
from reelmill.tasks.search.postings import Phrase, Postings
from reelmill.tasks.search.query import MatchedWords
from reelmill.tasks.search.tokens import token_spans
from reelmill.tasks.search.word_index import word_indexes

CONTEXT_CHARACTERS = 80  # on each side of what matched

# An array of these is what "matches" means here. A match's clips run from `first_clip` up to `end_clip`.
MATCH = np.dtype(
    [
        (name, np.int64)
        for name in ("segment", "line", "last_line", "place", "length", "video", "first_clip", "end_clip")
    ]
    + [("start_s", np.float64), ("end_s", np.float64), ("score", np.float32)]
)
NO_MATCHES = np.zeros(0, MATCH)


class WordSegment:
    def __init__(self, table: str, opened: index_files.Opened) -> None:
        self.table = table
        self.file = opened.file
        self.arrays = opened.arrays
        self.postings = Postings(self.arrays)
        self.numbers = {
            name: self.arrays[name].to_numpy()
            for name in "first_tokens start_s end_s token_start_s token_end_s scores videos fields".split()
            if name in self.arrays
        }


class Words:
    """It reads only the catalog, so it serves a step that is not installed."""

    def __init__(self, store: Store, video_ids: pa.Array, clips: np.ndarray) -> None:
        """Each video's id, or null if it is not to be searched, and how many clips it has."""
        self.videos = len(video_ids) - video_ids.null_count
        self._store = store
        self._video_ids = video_ids
        self._clips = clips
        self._kinds = word_indexes(store)
        self._segments: list[WordSegment] = []
        self._of_table: dict[str, range] = {}
        self._video_numbers: dict[int, np.ndarray] = {}

    @functools.cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {video_id: number for number, video_id in enumerate(self._video_ids.to_pylist())}

    def has_lines(self, table: str) -> bool:
        return bool(self._opened(table))

    def has_scores(self, table: str) -> bool:
        return any("scores" in self._segments[number].numbers for number in self._opened(table))

    def find(self, table: str, phrase: Phrase, fields: Collection[str] = ()) -> Iterator[np.ndarray]:
        """Pages of matches, in a fixed order. Of metadata, only `fields` are searched."""
        for number in self._opened(table):
            segment = self._segments[number]
            for places in segment.postings.places(phrase):
                matches = self._matches(number, places, len(phrase.tokens))
                is_wanted = matches["video"] >= 0
                if table == METADATA:
                    is_shown = np.array([name in fields for name in segment.arrays["field_names"].to_pylist()])
                    is_wanted &= is_shown[segment.numbers["fields"][matches["line"]]]
                yield matches[is_wanted]

    def table_of(self, match: np.void) -> str:
        return self._segments[match["segment"]].table

    def written(self, match: np.void) -> tuple[str, int, int]:
        """Its lines' text, and where the match begins and ends in that."""
        segment = self._segments[match["segment"]]
        text = " ".join(segment.arrays["texts"][match["line"] : match["last_line"] + 1].to_pylist())
        spans = token_spans(text)
        first = match["place"] - segment.numbers["first_tokens"][match["line"]]
        own = spans[first : first + match["length"]] or [(0, len(text))]
        return text, own[0][0], own[-1][1]

    def shown(self, match: np.void, duration_s: float) -> MatchedWords:
        segment = self._segments[match["segment"]]
        text, start, end = self.written(match)
        near = text[max(0, start - CONTEXT_CHARACTERS) : end + CONTEXT_CHARACTERS]
        shown: MatchedWords = {
            "source": "sentences" if segment.table == SENTENCES else segment.table,
            "text": "…" * (start > CONTEXT_CHARACTERS) + near + "…" * (len(text) > end + CONTEXT_CHARACTERS),
            "matched": text[start:end],
            "start_s": round(min(float(match["start_s"]), duration_s), 3),
            "end_s": round(min(float(match["end_s"]), duration_s), 3),
        }
        if segment.table == METADATA:
            shown["field"] = segment.arrays["field_names"][segment.numbers["fields"][match["line"]]].as_py()
        return shown

    def _matches(self, number: int, places: np.ndarray, length: int) -> np.ndarray:
        segment = self._segments[number]
        stored = segment.numbers
        if number not in self._video_numbers:
            ids = segment.arrays["video_ids"].to_pylist()
            self._video_numbers[number] = np.array([self._numbers.get(video_id, -1) for video_id in ids])
        last_places = places + length - 1
        lines = stored["first_tokens"].searchsorted(places, side="right") - 1
        last_lines = stored["first_tokens"].searchsorted(last_places, side="right") - 1
        is_timed = "token_start_s" in stored
        matches = np.empty(len(places), MATCH)
        matches["segment"] = number
        matches["line"] = lines
        matches["last_line"] = last_lines
        matches["place"] = places
        matches["length"] = length
        matches["video"] = self._video_numbers[number][stored["videos"][lines]]
        matches["start_s"] = stored["token_start_s"][places] if is_timed else stored["start_s"][lines]
        matches["end_s"] = stored["token_end_s"][last_places] if is_timed else stored["end_s"][last_lines]
        matches["score"] = stored["scores"][lines] if "scores" in stored else 1
        clips = self._clips[matches["video"]]
        matches["first_clip"] = np.clip(matches["start_s"] // CLIP_SECONDS, 0, clips - 1)
        matches["end_clip"] = np.clip(np.ceil(matches["end_s"] / CLIP_SECONDS), matches["first_clip"] + 1, clips)
        return matches

    def _opened(self, table: str) -> range:
        """The numbers of a table's segments, which are opened when they are first asked for."""
        with _opening:
            known = self._of_table.get(table)
            if known is None or not all(_is_intact(self._segments[number]) for number in known):
                segments = _current_segments(self._store, self._kinds[table]) if self.videos else []
                self._of_table[table] = range(len(self._segments), len(self._segments) + len(segments))
                self._segments += segments
            return self._of_table[table]


_opening = threading.Lock()


@functools.lru_cache(2)
def _kept(store: Store) -> dict[str, dict[str, WordSegment | None]]:
    """By table and file, so that what has not changed is not opened again."""
    return {}


def _current_segments(store: Store, kind: index_files.IndexKind) -> list[WordSegment]:
    earlier = _kept(store).get(kind.table, {})
    reader = index_files.SegmentReader(store, kind)

    def opened(name: str, shards: list[str]) -> WordSegment | None:
        if name in earlier and _is_intact(earlier[name]):
            return earlier[name]
        read = reader.read(name, shards)
        return WordSegment(kind.table, read) if read.arrays else None

    files = {name: opened(name, shards) for name, shards in index_files.segments(store, kind).items()}
    _kept(store)[kind.table] = files
    return list(filter(None, files.values()))


def _is_intact(segment: WordSegment | None) -> bool:
    return not (segment and segment.file and segment.file.was_overwritten())
