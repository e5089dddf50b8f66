"""The search index: a file for every eight shards, with their vectors, 4-bit codes, shots and colours.

It is only a cache. A file is named after the state of the Parquet that it came from, and a reader that finds none
for the present state makes its own.
"""

import hashlib
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import COLOUR_BYTES, colour_grids, vector_matrix
from reelmill.data_catalog.store import Store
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


def build_index(writer: Writer, recipe: Recipe) -> None:
    """For the recipe that is being computed, and for the one that serves meanwhile."""
    project(writer, recipe)
    for space in {search_space(recipe), search_space(writer.store.manifest().active)} - {None}:
        assert space
        _write_segments(writer, identity_of(space).name)


def segments(store: Store, encoder: str) -> dict[str, list[str]]:
    """Each segment's file, as the present state names it, with its shards."""
    features, groups = store.shards(f"features/{encoder}"), defaultdict(list)
    for shard in features:
        groups[index_segment_of(shard)].append(shard)

    def stamp(shards: list[str]) -> str:
        return hashlib.sha256(repr([VERSION, *map(features.get, shards)]).encode()).hexdigest()[:12]

    return {f"{INDEX}/{encoder}/{name}/{stamp(shards)}.arrow": shards for name, shards in groups.items()}


def read_segment(store: Store, encoder: str, name: str, shards: Sequence[str]) -> Arrays:
    """Mapped from the catalog, or else from this machine's cache, where it is first copied or built."""
    local, kept = _cached(store) / name, None
    try:
        for path in [Path(store.url, name), local] if os.path.isabs(store.url) else [local]:
            with suppress(FileNotFoundError, pa.ArrowInvalid):
                return _mapped(kept := path)
        return _fetched_or_built(store, encoder, name, shards, kept := local)
    finally:
        for outdated in set(local.parent.glob("*.arrow")) - {kept}:
            outdated.unlink(missing_ok=True)


def _fetched_or_built(store: Store, encoder: str, name: str, shards: Sequence[str], local: Path) -> Arrays:
    local.parent.mkdir(parents=True, exist_ok=True)
    staged = local.with_name(uuid.uuid4().hex)
    try:
        try:
            store.folder.fs.get_file(store.folder.path(name), str(staged))
            arrays = _mapped(staged)
        except (FileNotFoundError, pa.ArrowInvalid):
            if "codes" not in (arrays := _built(store, encoder, shards)):  # too small to be worth a file
                return arrays
            with staged.open("wb") as file:
                _write(arrays, file)
            arrays = _mapped(staged)
        staged.replace(local)
        return arrays
    finally:
        staged.unlink(missing_ok=True)


def forget_cached(store: Store) -> None:
    shutil.rmtree(_cached(store), ignore_errors=True)


def _cached(store: Store) -> Path:
    return cache_folder() / "catalogs" / hashlib.sha256(store.url.encode(errors="replace")).hexdigest()[:16]


def _write_segments(writer: Writer, encoder: str) -> None:
    store = writer.store
    for name, shards in segments(store, encoder).items():
        if store.folder.exists(name):
            continue
        arrays = _built(store, encoder, shards)
        with writer.transaction():
            if name in segments(store, encoder):  # else a video was removed meanwhile, and must not live on here
                writer.drop_index(encoder, shards[0])
                with writer.lock.replacing(name) as file:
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
    ids, clips = features["video_id"].take(firsts).combine_chunks(), np.diff(firsts, append=len(features))

    def aligned(table: pa.Table, values: np.ndarray) -> np.ndarray:
        """Zeros for a video that this table lacks."""
        places = pc.index_in(ids, table["video_id"]).fill_null(len(table)).to_numpy()
        rows = np.minimum(spans(places, clips), len(table))
        return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[rows]

    shots, looks = store.read_shard("clips", shard, ["video_id", "shot"]), store.read_shard("looks", shard)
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
