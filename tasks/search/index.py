"""The search index: a file for every eight shards, with their vectors, 4-bit codes, shots and colours.

It is only a cache. A file is named after the state of the Parquet that it came from, and a reader that finds none
for the present state makes its own.
"""

import hashlib
import os
import shutil
import socket
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.location import download
from reelmill.data_catalog.mounts import is_on_own_disk
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import COLOUR_BYTES, colour_grids, vector_matrix
from reelmill.data_catalog.store import Store, again_if_replaced
from reelmill.data_catalog.tally import tallied
from reelmill.data_catalog.writer import INDEX, Writer, index_segment_of
from reelmill.models.cache import cache_folder
from reelmill.models.ranking import colour
from reelmill.models.vectors import spans
from reelmill.tasks.search.project import project
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of

VERSION = 3
CODES_FROM_CLIPS = 16_384  # fewer are scanned exactly, in about as long

Arrays = dict[str, pa.Array]


@dataclass(frozen=True)
class Opened:
    """A segment's arrays, with the file that they are mapped from, if another program can reach it."""

    arrays: Arrays
    file: "MappedFile | None" = None


@dataclass(frozen=True)
class MappedFile:
    path: Path
    status: os.stat_result

    def was_overwritten(self) -> bool:
        """In place, as `cp` restores a backup. A mapping outlasts its file's deletion or replacement, but not that."""
        try:
            now = os.stat(self.path)
        except OSError:
            return False
        has_changed = (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns)
        return has_changed and os.path.samestat(now, self.status)


def build_index(writer: Writer, recipe: Recipe) -> None:
    """For the recipe that is being computed, and for the one that serves meanwhile."""
    project(writer, recipe)
    for space in {search_space(recipe), search_space(writer.store.manifest().active)} - {None}:
        assert space
        _write_segments(writer, identity_of(space).name)


def segments(store: Store, encoder: str) -> dict[str, list[str]]:
    """Each segment's file, as the present state names it, with its shards."""
    features = store.shards(f"features/{encoder}")
    groups = defaultdict(list)
    for shard in features:
        groups[index_segment_of(shard)].append(shard)

    def stamp(shards: list[str]) -> str:
        return hashlib.sha256(repr([VERSION, *map(features.get, shards)]).encode()).hexdigest()[:12]

    return {f"{INDEX}/{encoder}/{name}/{stamp(shards)}.arrow": shards for name, shards in groups.items()}


def read_segment(store: Store, encoder: str, name: str, shards: Sequence[str]) -> Opened:
    """Mapped from a catalog on this machine's own disk, or else from its cache, where it is first copied or built."""
    # In a home folder on NFS, each machine keeps its own copies, so that none deletes what another has mapped.
    cached = _cached(store) / ("" if is_on_own_disk(cache_folder()) else socket.gethostname()) / name
    kept = None
    try:
        for path in [Path(store.url, name), cached] if is_on_own_disk(store.url) else [cached]:
            with suppress(OSError, pa.ArrowInvalid):
                file = MappedFile(kept := path, path.stat())
                return Opened(_mapped(path), file)
        return _fetched_or_built(store, encoder, name, shards, kept := cached)
    finally:
        with suppress(OSError):  # the cache may be read-only
            for outdated in set(cached.parent.glob("*.arrow")) - {kept}:
                outdated.unlink(missing_ok=True)


def _fetched_or_built(store: Store, encoder: str, name: str, shards: Sequence[str], cached: Path) -> Opened:
    staged = _new_file(cached.parent)
    try:
        try:
            again_if_replaced(lambda: download(f"{store.url}/{name}", str(staged)))
            arrays = _mapped(staged)
        except (FileNotFoundError, pa.ArrowInvalid):
            if "codes" not in (arrays := _built(store, encoder, shards)):  # too small to be worth a file
                return Opened(arrays)
            with staged.open("wb") as file:
                _write(arrays, file)
            arrays = _mapped(staged)
        if staged.parent != cached.parent:
            return Opened(arrays)
        status = staged.stat()
        return Opened(arrays, MappedFile(staged.replace(cached), status))
    finally:
        staged.unlink(missing_ok=True)


def _new_file(folder: Path) -> Path:
    """In `folder` if that can be written. Else a temporary one, which lasts as long as it is mapped."""
    name = f"reelmill-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / name).touch()
    except OSError:
        (path := Path(tempfile.gettempdir(), name)).touch(0o600, exist_ok=False)
    return path


def forget_cached(store: Store) -> None:
    shutil.rmtree(_cached(store), ignore_errors=True)


def _cached(store: Store) -> Path:
    return cache_folder() / "catalogs" / hashlib.sha256(store.url.encode(errors="replace")).hexdigest()[:16]


def _write_segments(writer: Writer, encoder: str) -> None:
    store = writer.store
    lacking = [(name, shards) for name, shards in segments(store, encoder).items() if not store.has_file(name)]
    for name, shards in tallied(lacking, "segments"):
        arrays = _built(store, encoder, shards)
        with writer.transaction():
            if name in segments(store, encoder):  # else a video was removed meanwhile, and must not live on here
                writer.drop_index(encoder, shards[0])
                with writer.replacing(name) as file:
                    _write(arrays, file)


def _built(store: Store, encoder: str, shards: Sequence[str]) -> Arrays:
    parts = [part for shard in shards if (part := _shard_arrays(store, encoder, shard))]
    if not parts:
        return {}
    ids, clips, vectors, shots, grids = zip(*parts, strict=True)
    arrays = {"clips": np.concatenate(clips), "vectors": np.concatenate(vectors), "shots": np.concatenate(shots)}
    arrays["colours"] = colour.to_lab(np.concatenate(grids).reshape(-1, COLOUR_BYTES // 3, 3)).transpose(0, 2, 1)
    if len(arrays["vectors"]) >= CODES_FROM_CLIPS:
        from reelmill.models.ranking import codes

        arrays |= codes.encode(arrays["vectors"])
    return {"video_ids": pa.concat_arrays(ids), **{name: pa.array(array.ravel()) for name, array in arrays.items()}}


def _shard_arrays(store: Store, encoder: str, shard: str) -> tuple[pa.Array, *tuple[np.ndarray, ...]] | None:
    features = store.read_shard(f"features/{encoder}", shard, ["video_id", "clip", "vector"])
    if not len(features):
        return None
    firsts = np.flatnonzero(features["clip"].to_numpy() == 0)
    ids = features["video_id"].take(firsts).combine_chunks()
    clips = np.diff(firsts, append=len(features))

    def aligned(table: pa.Table, values: np.ndarray) -> np.ndarray:
        """Zeros for a video that this table lacks."""
        places = pc.index_in(ids, table["video_id"]).fill_null(len(table)).to_numpy()
        rows = np.minimum(spans(places, clips), len(table))
        return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[rows]

    shots = store.read_shard("clips", shard, ["video_id", "shot"])
    looks = store.read_shard("looks", shard)
    grids = aligned(looks, colour_grids(looks["colours"]))
    return ids, clips, vector_matrix(features["vector"]), aligned(shots, shots["shot"].to_numpy()), grids


def _write(arrays: Arrays, file: IO[bytes]) -> None:
    table = pa.table({name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()})
    with pa.ipc.new_file(file, table.schema) as out:
        out.write_table(table)


def _mapped(path: Path) -> Arrays:
    """The codes are read once, so they have a mapping of their own, which goes when they are dropped."""
    with pa.memory_map(str(path)) as lasting, pa.memory_map(str(path)) as brief:
        table, codes = (pa.ipc.open_file(file).read_all() for file in (lasting, brief))
    return {name: (codes if name == "codes" else table)[name].chunk(0).values for name in table.column_names}
