"""What a clip must meet to be found at all: its file's path and date, the objects in it, the words spoken."""

import difflib
import functools
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.names import composed
from reelmill.tasks.search.corpus import Corpus
from reelmill.tasks.search.paths import having_path
from reelmill.tasks.search.query import ObjectFilter, Query, QueryStep
from reelmill.tasks.search.required_words import RequiredWords

OVERLAP = 0.5  # of the object or of the place, whichever is smaller


def videos_admitted(corpus: Corpus, query: Query, *, relative: bool) -> np.ndarray:
    """(videos,) bool. Any copy of a video may meet the filters."""
    if not (query.path or query.since or query.until):
        return np.asarray(corpus.is_live)
    if (query.since or query.until) and not len(corpus.files):
        raise InputError("imported features have no dates; search without since and until")
    files = _files(corpus)
    if query.path:
        files = files.filter(having_path(files, query.path, relative=relative))
    for moment, compare in ((query.since, pc.greater_equal), (query.until, pc.less)):
        if moment:
            files = files.filter(compare(files["mtime"].cast(pa.int64()).to_numpy() / 1e9, moment.timestamp()))
    return np.asarray(corpus.is_live & np.isin(np.arange(len(corpus.clips)), files["video"].to_numpy()))


@functools.lru_cache(1)
def _files(corpus: Corpus) -> pa.Table:
    """With their paths in NFC."""
    files = corpus.files
    if not len(files):  # imported features have only their ids
        ids = corpus.video_ids
        files = pa.table({"source": pa.repeat("", len(ids)), "below": ids, "path": ids, "video": np.arange(len(ids))})
    for name in ("below", "path"):
        if not pc.all(pc.string_is_ascii(files[name]), min_count=0).as_py():
            paths = pa.array(map(composed, files[name].to_pylist()), pa.string())
            files = files.set_column(files.column_names.index(name), name, paths)
    return files


def sureness(corpus: Corpus, step: QueryStep, words: RequiredWords) -> np.ndarray:
    """(rows,): the detector's scores multiplied, or 0 where a condition fails."""
    sure = np.ones(corpus.size, np.float32)
    for wanted, times in Counter(step.objects).items():
        rows, scores = _rows_showing(corpus, wanted)
        best = np.zeros(corpus.size, np.float32)
        np.maximum.at(best, rows, scores)
        sure *= best * (np.bincount(rows, minlength=corpus.size) >= times)  # named twice, it must be there twice
    if words:
        rows, scores = words.everywhere()
        sure = np.bincount(rows, scores * sure[rows], corpus.size).astype(np.float32)
    return sure


def labels_of(corpus: Corpus) -> list[str]:
    return sorted(rows_of(corpus, "objects")["label"].unique().to_pylist())


@functools.lru_cache(2)
def rows_of(corpus: Corpus, table: str) -> pa.Table:
    """The table's rows for indexed videos, with each video's number."""
    rows = corpus.store.read(table)
    numbers = pc.index_in(rows["video_id"], corpus.video_ids)
    return rows.append_column("video", numbers).filter(numbers.is_valid())


def _rows_showing(corpus: Corpus, wanted: ObjectFilter) -> tuple[np.ndarray, np.ndarray]:
    if not len(objects := rows_of(corpus, "objects")) and not corpus.recipe.objects:
        raise InputError("the catalog has no objects to search; put `objects: true` in its recipe, and run again")
    label = wanted.label.replace("_", " ")
    found = objects.filter(pc.equal(objects["label"], label))
    if not len(found) and (close := difflib.get_close_matches(label, labels_of(corpus), 1, 0.8)):
        raise InputError(f"no clip has an object called {label}; did you mean {close[0]}?")
    boxes = np.stack([found[edge].to_numpy() for edge in ("left", "top", "right", "bottom")], axis=1)
    place = np.array(wanted.box) + np.array([-1, -1, 1, 1]) * 1e-3  # so that a point has an area
    top_left = np.maximum(boxes[:, :2], place[:2])
    bottom_right = np.minimum(boxes[:, 2:], place[2:])
    shared = (bottom_right - top_left).clip(0).prod(axis=1)
    box_areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    place_area = (place[2:] - place[:2]).prod()
    smaller = np.minimum(box_areas, place_area)
    rows = corpus.first_rows[found["video"].to_numpy()] + found["clip"].to_numpy()
    inside = shared >= OVERLAP * smaller
    return rows[inside], found["score"].to_numpy()[inside]
