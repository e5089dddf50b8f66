"""Reading and adding the vectors of videos that are in the catalog, a shard at a time."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import has_encoder, where
from reelmill.data_catalog.schemas import SCHEMAS, vector_column, vector_matrix
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Edit

COLUMNS = ["video_id", "clip", "vector"]


@dataclass(frozen=True)
class Block:
    """Some videos of one shard."""

    videos: pa.Table  # their rows of `videos`
    first_rows: np.ndarray  # (videos,) where each one's clips start in `vectors`
    vectors: np.ndarray  # (rows, dim), with rows of other videos among them

    @functools.cached_property
    def clips(self) -> np.ndarray:
        return self.videos["clips"].to_numpy()

    @property
    def shard(self) -> str:
        return str(self.videos["shard"][0].as_py())

    def first_rows_in(self, table: pa.Table) -> np.ndarray:
        """Where each video's clips start in another table of this shard."""
        return pc.index_in(self.videos["video_id"], table["video_id"]).to_numpy()

    def of(self, video: int) -> np.ndarray:
        first = int(self.first_rows[video])
        return self.vectors[first : first + int(self.clips[video])]


def searchable(store: Store, *encoders: str, columns: Sequence[str] | None = None) -> pa.Table:
    videos = store.read("videos", columns and list(dict.fromkeys([*columns, "missing", "encoders"])))
    is_searchable = has_encoder(videos, *encoders) & ~videos["missing"].to_numpy()
    return where(videos.select(columns) if columns else videos, is_searchable)


def by_shard(videos: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    videos = videos.sort_by("shard")
    start = 0
    for group in videos["shard"].value_counts().to_pylist():
        yield group["values"], videos.slice(start, group["counts"])
        start += group["counts"]


def blocks(store: Store, encoder: str, videos: pa.Table) -> Iterator[Block]:
    for shard, here in by_shard(videos):
        table = store.read_videos(f"features/{encoder}", shard, here["video_id"], COLUMNS)
        firsts = np.flatnonzero(table["clip"].to_numpy() == 0)
        places = pc.index_in(here["video_id"], table["video_id"].take(firsts))
        if len(found := places.drop_null()):  # fewer if a video was removed a moment ago
            yield Block(here.filter(places.is_valid()), firsts[found.to_numpy()], vector_matrix(table["vector"]))


def feature_rows(videos: pa.Table, vectors: np.ndarray, device: str = "cpu") -> pa.Table:
    """From these videos' (clips, dim) vectors."""
    clips = videos["clips"].to_numpy()
    features = {
        "video_id": videos["video_id"].take(np.repeat(np.arange(len(clips)), clips)),
        "clip": np.concatenate([np.arange(count, dtype=np.int32) for count in clips]),
        "vector": vector_column(vectors),
        "device": pa.repeat(device, len(vectors)),
        "precision": pa.repeat("fp32", len(vectors)),
    }
    return pa.table(features)


def with_encoder(videos: pa.Table, encoder: str) -> Edit:
    """The edit of `videos` that commits these videos' vectors."""
    schema = SCHEMAS["videos"]
    encoders = [[*names, encoder] for names in videos["encoders"].to_pylist()]
    updated = pa.table([encoders if name == "encoders" else videos[name] for name in schema.names], schema=schema)
    return Edit(videos["video_id"].to_pylist(), [updated])


def feature_edits(encoder: str, videos: pa.Table, vectors: np.ndarray, device: str = "cpu") -> dict[str, Edit]:
    """What gives these videos of one shard the (clips, dim) vectors of one more encoder."""
    features = Edit(videos["video_id"].to_pylist(), [feature_rows(videos, vectors, device)])
    return {f"features/{encoder}": features, "videos": with_encoder(videos, encoder)}
