"""The `looks` table: each keyframe's colour layout, and what makes it unfit to publish."""

import io

import pyarrow as pa
from PIL import Image

from reelmill.data_catalog.schemas import IMPORTED, SCHEMAS
from reelmill.data_catalog.store import Store, only, without
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.models import flaws
from reelmill.tasks.keyframes import keyframes_of
from reelmill.tasks.stored_features import by_shard


def add_looks(writer: Writer) -> None:
    for shard, videos in by_shard(without(writer.store.read("videos"), "decoder", [IMPORTED])):
        stored = writer.store.read_shard("looks", shard, ["video_id"])["video_id"].unique()
        if not len(videos := without(videos, "video_id", stored)):
            continue
        looks = _judged(writer.store, shard, videos)
        with writer.transaction():
            writer.edit_committed(shard, {"looks": Edit(videos["video_id"].to_pylist(), [looks])})


def looks_of(store: Store, shard: str, videos: pa.Table) -> pa.Table:
    """Rows for each of these videos that has pictures, whether or not a run has stored them yet."""
    stored = only(store.read_shard("looks", shard), "video_id", videos["video_id"])
    lacking = without(without(videos, "decoder", [IMPORTED]), "video_id", stored["video_id"].unique())
    return pa.concat_tables([stored, _judged(store, shard, lacking)]) if len(lacking) else stored


def _judged(store: Store, shard: str, videos: pa.Table) -> pa.Table:
    parts = [SCHEMAS["looks"].empty_table()]
    for video_id, jpegs in keyframes_of(store, shard, videos["video_id"].to_pylist()):
        measures = [flaws.measure(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs]
        clips, colours = list(range(len(measures))), [each.colours.tobytes() for each in measures]
        parts.append(
            pa.table([[video_id] * len(clips), clips, colours, flaws.flaws_of(measures)], schema=SCHEMAS["looks"])
        )
    return pa.concat_tables(parts).combine_chunks()
