"""The index of pictures: each clip's vector, 4-bit code, shot and colours."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import COLOUR_BYTES, colour_grids, vector_matrix
from reelmill.data_catalog.spread import Spread, in_turn
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Writer
from reelmill.models.ranking import colour
from reelmill.models.vectors import spans
from reelmill.tasks.search.index_files import Arrays, IndexKind, write_segments
from reelmill.tasks.search.project import project
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.search.word_index import word_indexes

VERSION = 3
CODES_FROM_CLIPS = 16_384  # fewer are scanned exactly, in about as long


def build_index(writer: Writer, recipe: Recipe, spread: Spread = in_turn) -> None:
    """For the recipe that is being computed, and for the one that serves meanwhile."""
    project(writer, recipe, spread)
    spaces = {search_space(recipe), search_space(writer.store.manifest().active)}
    pictures = [index_of(identity_of(space).name) for space in spaces if space]
    write_segments(writer, [*pictures, *word_indexes(writer.store).values()], spread)


def index_of(encoder: str) -> IndexKind:
    build = functools.partial(_built, encoder)
    return IndexKind(encoder, f"features/{encoder}", VERSION, build, lambda arrays: "codes" in arrays)


def _built(encoder: str, store: Store, shards: Sequence[str]) -> Arrays:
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
