"""The search index: each shard's vectors in a file that opens without being read.

It is only a cache. A file is named after the state of the Parquet that it came from, and wherever there is
none for the present state, search reads the Parquet.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.schemas import vector_matrix
from reelmill.data_catalog.store import Store, has_encoder, present
from reelmill.data_catalog.writer import INDEX, Writer

COLUMNS = ["video_id", "clip", "vector"]


@dataclass(frozen=True)
class Block:
    """Some videos of one shard."""

    videos: pa.Table  # their rows of `videos`
    first_rows: np.ndarray  # (videos,) where each one's clips start in `vectors`
    vectors: np.ndarray  # (rows, dim) float16, with rows of other videos among them

    @functools.cached_property
    def clips(self) -> np.ndarray:
        return self.videos["clips"].to_numpy()

    @property
    def shard(self) -> str:
        return str(self.videos["shard"][0].as_py())

    def first_rows_in(self, table: pa.Table) -> np.ndarray:
        """Where each video's clips start in another table of this shard."""
        return pc.index_in(self.videos["video_id"], table["video_id"]).to_numpy()

    def rows(self) -> np.ndarray:
        """The videos' rows in `vectors`, video after video."""
        return np.repeat(self.first_rows - (np.cumsum(self.clips) - self.clips), self.clips) + np.arange(
            self.clips.sum()
        )

    def of(self, video: int) -> np.ndarray:
        return self.vectors[self.first_rows[video] :][: self.clips[video]]


def build_index(writer: Writer, encoder: str) -> int:
    """Returns how many shards it had to index."""
    store, built = writer.store, 0
    for shard, stamp in store.shards(f"features/{encoder}").items():
        if store.folder.exists(_name(encoder, shard, stamp)):
            continue
        with writer.transaction():  # so that a video removed meanwhile cannot live on here
            stamp = store.shards(f"features/{encoder}")[shard]
            table = store.read_shard(f"features/{encoder}", shard, COLUMNS).combine_chunks()
            writer.drop_index(encoder, shard)
            with (
                writer.lock.replacing(_name(encoder, shard, stamp)) as file,
                pa.ipc.new_file(file, table.schema) as out,
            ):
                out.write_table(table)
        built += 1
    return built


def searchable(store: Store, encoder: str) -> pa.Table:
    videos = present(store.read("videos"))
    return videos.filter(has_encoder(videos, encoder))


def blocks(store: Store, encoder: str, videos: pa.Table) -> Iterator[Block]:
    """The vectors of these videos, one shard at a time."""
    stamps, start = store.shards(f"features/{encoder}"), 0
    videos = videos.sort_by("shard")
    for group in videos["shard"].value_counts().to_pylist():
        shard, here = group["values"], videos.slice(start, group["counts"])
        start += group["counts"]
        try:
            table = pa.ipc.open_file(store.map(_name(encoder, shard, stamps.get(shard, "")))).read_all()
        except (FileNotFoundError, pa.ArrowInvalid):
            table = store.read_shard(f"features/{encoder}", shard, COLUMNS)
        firsts = np.flatnonzero(table["clip"].to_numpy() == 0)
        places = pc.index_in(here["video_id"], table["video_id"].take(firsts))
        if len(found := places.drop_null()):  # fewer if a video was removed a moment ago
            yield Block(here.filter(places.is_valid()), firsts[found.to_numpy()], vector_matrix(table["vector"]))


def _name(encoder: str, shard: str, stamp: str) -> str:
    return f"{INDEX}/{encoder}/{shard}/{stamp}.arrow"
