"""An open index: every clip of a catalog as one run of rows, as they stood at one moment."""

import functools
import mmap
import re
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, present
from reelmill.data_catalog.metadata import read_metadata
from reelmill.data_catalog.names import VideoNames
from reelmill.data_catalog.schemas import IMPORTED
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.timecode import timecodes_at
from reelmill.models.ranking import pooling
from reelmill.models.runtime.machine import available_memory_bytes
from reelmill.models.vectors import evenly, spans, starts_of, widened
from reelmill.tasks.search import index, index_files, lines
from reelmill.tasks.search.fields import Fields
from reelmill.tasks.search.metadata_index import MetadataIndex
from reelmill.tasks.search.paths import GuestNames
from reelmill.tasks.search.query import Hit, hit
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.search.threads import CORES, cores
from reelmill.tasks.search.words import Words

ROWS_AT_ONCE = 512  # their float32 copy stays in cache
ROWS_FOR_A_CORE = 1024
SAMPLE_ROWS = 512
FACTS = ["path", "duration_s", "shard", "captured_at", "timecode", "fps"]
WATCHED = ("videos", "files", "objects", *lines.BUILT_IN)


class Segment:
    def __init__(self, opened: index_files.Opened) -> None:
        arrays = opened.arrays
        self._file = opened.file
        self.video_ids = arrays["video_ids"]
        self.clips = arrays["clips"].to_numpy()
        self.shots = arrays["shots"].to_numpy()
        self.vectors = arrays["vectors"].to_numpy().reshape(len(self.shots), -1)
        self.colours = arrays["colours"].to_numpy().reshape(3, -1, len(self.shots))
        self._codes = None
        if "codes" in arrays:
            from reelmill.models.ranking.codes import Codes

            self._codes = Codes(*(arrays[name].to_numpy() for name in ("scan", "codes", "mean")))

    def estimate(self, queries: np.ndarray, out: np.ndarray) -> None:
        if self._codes:
            self._codes.estimate(queries, out)
            return
        for start in range(0, len(self.vectors), ROWS_AT_ONCE):
            wide = widened(self.vectors, np.arange(start, min(start + ROWS_AT_ONCE, len(self.vectors))))
            for query, scores in zip(queries, out, strict=True):
                scores[start : start + len(wide)] = wide @ query

    def is_intact(self) -> bool:
        return not (self._file and self._file.was_overwritten())


class Corpus:
    def __init__(self, store: Store, earlier: "Corpus | None") -> None:
        manifest = store.manifest()
        self.store = store
        self.recipe = manifest.active
        self._steps = manifest.steps
        self.text_columns = {name: step.text_column for name, step in manifest.steps.items() if step.text_column}
        self.encoder = encoder_of(self.recipe)
        self._mark = self._present_mark()
        live = searchable(store, self.encoder.name, columns=["video_id", "decoder", *FACTS])
        name = self.encoder.name
        store.check_nothing_lost([name])
        kind = index.index_of(name)
        reader = index_files.SegmentReader(store, kind)

        def opened(file: str, shards: list[str]) -> Segment | None:
            if earlier and file in earlier._files and ((kept := earlier._files[file]) is None or kept.is_intact()):
                return kept
            return Segment(read) if (read := reader.read(file, shards)).arrays else None

        files = index_files.segments(store, kind)
        self._files: dict[str, Segment | None] = dict(
            zip(files, cores().map(opened, files, files.values()), strict=True)
        )
        self.segments = list(filter(None, self._files.values()))
        self._bounds = np.cumsum([0, *(len(segment.shots) for segment in self.segments)])
        self.size = int(self._bounds[-1])
        self.video_ids = pa.concat_arrays([pa.array([], pa.string()), *(s.video_ids for s in self.segments)])
        self.clips = np.concatenate([np.zeros(0, int), *(segment.clips for segment in self.segments)])
        self.first_rows = starts_of(self.clips)
        # A video that is missing, or not yet committed, keeps its rows in the index and is null here.
        self.videos = live.select(FACTS)
        if not live["video_id"].equals(pa.chunked_array([self.video_ids])):
            self.videos = self.videos.take(pc.index_in(self.video_ids, live["video_id"]))
        self.videos = self.videos.combine_chunks()
        self.is_imported = bool(len(only(live.select(["decoder"]), "decoder", [IMPORTED])))
        self.is_live = self.videos["shard"].is_valid().to_numpy()
        self.video_of = np.repeat(np.arange(len(self.clips), dtype=np.int32), self.clips)

    def is_current(self) -> bool:
        manifest = self.store.manifest()
        is_same_recipe = (manifest.active, manifest.steps) == (self.recipe, self._steps)
        is_unchanged = is_same_recipe and self._mark == self._present_mark()
        return is_unchanged and all(segment.is_intact() for segment in self.segments)

    def _present_mark(self) -> object:
        return self.store.change_mark([*WATCHED, *self.text_columns, f"features/{self.encoder.name}"])

    def read_ahead(self) -> None:
        """Where memory allows. A query reads scattered vectors, and from a disk that takes ten times its own time."""
        if sum(segment.vectors.nbytes for segment in self.segments) < available_memory_bytes() / 2:
            for segment in self.segments:
                segment.vectors.view(np.uint8).ravel()[:: mmap.PAGESIZE].max()

    def estimate(self, queries: np.ndarray) -> np.ndarray:
        """(queries, dim) -> about their dot products with every row, (queries, rows)."""
        out = np.empty((len(queries), self.size), np.float32)
        self.each_segment(lambda segment, rows: segment.estimate(queries, out[:, rows]))
        return out

    def each_segment[T](self, work: Callable[[Segment, slice], T]) -> list[T]:
        rows = map(slice, self._bounds[:-1], self._bounds[1:])
        return list((cores().map if len(self.segments) > 1 else map)(work, self.segments, rows))

    def over(self, rows: np.ndarray, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`work` on the float32 vectors of these ascending rows, a few at a time."""
        shares = np.array_split(rows, min(CORES, -(-len(rows) // ROWS_FOR_A_CORE)))
        done = (cores().map if len(shares) > 1 else map)(lambda share: list(map(work, self._pieces(share))), shares)
        return np.concatenate([piece for pieces in done for piece in pieces])

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        return self.over(distinct, lambda vectors: vectors)[places]

    def _pieces(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        ends = np.searchsorted(rows, self._bounds).tolist()
        for number, segment in enumerate(self.segments):
            for start in range(ends[number], ends[number + 1], ROWS_AT_ONCE):
                some = rows[start : min(start + ROWS_AT_ONCE, ends[number + 1])]
                yield widened(segment.vectors, some - self._bounds[number])

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The vectors of rows that are spread evenly over the catalog."""
        return self.vectors(np.array(evenly(range(self.size), SAMPLE_ROWS)))

    @functools.cached_property
    def clips_after(self) -> np.ndarray:
        return np.minimum(np.repeat(self.first_rows + self.clips - 1, self.clips) - np.arange(self.size), 255).astype(
            np.uint8
        )

    @functools.cached_property
    def shots(self) -> np.ndarray:
        """Each row's shot, named by a row of its video."""
        within: np.ndarray = np.concatenate([segment.shots for segment in self.segments])
        video_starts = self.first_rows[self.video_of]
        return within + video_starts

    @functools.cached_property
    def windows(self) -> tuple[np.ndarray, np.ndarray]:
        return pooling.windows_of(self.clips)[:2]

    @functools.cached_property
    def metadata(self) -> MetadataIndex:
        return MetadataIndex(read_metadata(self.store), self.video_ids, self.videos, self.clips)

    @functools.cached_property
    def words(self) -> Words:
        return Words(self.store, pc.if_else(self.is_live, self.video_ids, None), self.clips)

    @functools.cached_property
    def files(self) -> pa.Table:
        """Each present copy, with its video's number and its path below its source."""
        files = only(present(self.store.read("files")), "video_id", self.video_ids)
        pairs = zip(files["source"].to_pylist(), files["path"].to_pylist(), strict=True)
        below = pa.array([below_source(source, path) for source, path in pairs], pa.string())
        return files.append_column("below", below).append_column(
            "video", pc.index_in(files["video_id"], self.video_ids)
        )

    def paths(self, *, relative: bool) -> pa.ChunkedArray:
        if not relative:
            return self.videos["path"]
        return self._relative_paths

    @functools.cached_property
    def _relative_paths(self) -> pa.ChunkedArray:
        below = self.files["below"].take(pc.index_in(self.videos["path"], self.files["path"]))
        return pc.coalesce(below, pa.chunked_array([self.video_ids]))

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {video_id: n for n, video_id in enumerate(self.video_ids.to_pylist()) if self.is_live[n]}

    @functools.cached_property
    def _names(self) -> VideoNames:
        return VideoNames(self.store)

    @functools.cached_property
    def _guest_names(self) -> GuestNames:
        return GuestNames(self.store, self.files)

    @functools.cached_property
    def id_strings(self) -> np.ndarray:
        return np.asarray(self.video_ids.to_numpy(zero_copy_only=False))

    def colours(self, rows: np.ndarray) -> np.ndarray:
        """(rows, values) in CIELAB."""
        numbers = np.searchsorted(self._bounds, rows, side="right") - 1
        grids = [
            self.segments[n].colours[..., row - self._bounds[n]].ravel() for n, row in zip(numbers, rows, strict=True)
        ]
        return np.array(grids, np.float32)

    def find_video(self, name: str) -> int | None:
        return self._numbers.get(name if name in self._numbers else self._names.find(name) or "")

    def has_left(self, name: str) -> bool:
        """Whether `video#clip` is of a video id that cannot be searched."""
        video_id = name.partition("#")[0]
        return bool(re.fullmatch("[0-9a-f]{32}", video_id)) and video_id not in self._numbers

    def video_numbered(self, video_id: str) -> int:
        if video_id not in self._numbers:
            raise InputError(
                f"{video_id}: no such video can be searched; it may have been removed, or its file has gone"
            )
        return self._numbers[video_id]

    def video_named(self, name: str, *, guest: bool = False) -> int:
        if name in self._numbers:
            return self._numbers[name]
        video_id = self._guest_names.find(name) if guest else self._names.require(name)
        return self._numbers[video_id] if video_id in self._numbers else self.video_numbered(name)

    def rows_named(self, name: str, *, guest: bool = False) -> np.ndarray:
        """The row of `video#clip`, or every row of `video`."""
        video_name, _, clip = name.rpartition("#")
        if not (video_name and clip.isdecimal()):
            video = self.video_named(name, guest=guest)
            return spans(self.first_rows[[video]], self.clips[[video]])
        video = self.video_named(video_name, guest=guest)
        if int(clip) >= self.clips[video]:
            raise InputError(f"{name}: the video's clips run from 0 to {self.clips[video] - 1}; name one of those")
        return np.array([self.first_rows[video] + int(clip)])

    def hits(self, rows: np.ndarray, scores: np.ndarray, *, relative: bool, fields: Fields) -> list[Hit]:
        videos = self.video_of[rows]
        columns: Sequence[pa.Array] = self.video_ids, self.paths(relative=relative), self.videos["duration_s"]
        facts = (column.take(videos).to_numpy(zero_copy_only=False).tolist() for column in columns)
        clips = rows - self.first_rows[videos]
        timecodes = timecodes_at(self.videos.select(["timecode", "fps"]).take(videos), clips * CLIP_SECONDS)
        rounded = scores.astype(float).round(6).tolist()
        return list(map(hit, *facts, clips.tolist(), rounded, timecodes, fields.at(rows)))


def below_source(source: str, path: str) -> str:
    return path.removeprefix(source).lstrip("/") or path.rpartition("/")[2]


_opening = threading.Lock()


@functools.lru_cache(2)
def _kept(store: Store) -> list[Corpus]:
    return []


def open_corpus(store: Store) -> Corpus:
    """The catalog as it is now. What has not changed since the last call is not opened again."""
    with _opening:
        if not (kept := _kept(store)) or not kept[0].is_current():
            kept[:] = [Corpus(store, kept[0] if kept else None)]
        return kept[0]
