"""The `looks` table: each keyframe's colour layout, and what makes it unfit to publish."""

import io
from collections.abc import Iterator

import pyarrow as pa
from PIL import Image

from reelmill.data_catalog.schemas import IMPORTED, SCHEMAS
from reelmill.data_catalog.store import Store, only, without
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.models import flaws
from reelmill.tasks.stored_features import by_shard


def videos_without(store: Store, table: str) -> Iterator[tuple[str, pa.Table]]:
    """By shard, the videos with pictures that have no row in this table."""
    for shard, videos in by_shard(without(store.read("videos"), "decoder", [IMPORTED])):
        if len(
            lacking := without(videos, "video_id", store.read_shard(table, shard, ["video_id"])["video_id"].unique())
        ):
            yield shard, lacking


def add_looks(writer: Writer) -> None:
    for shard, videos in videos_without(writer.store, "looks"):
        looks = _judged(writer.store, shard, videos)
        with writer.transaction():
            writer.edit_committed(shard, {"looks": Edit(videos["video_id"].to_pylist(), [looks])})


def looks_of(store: Store, shard: str, videos: pa.Table) -> pa.Table:
    """Rows for each of these videos that has pictures, whether or not a run has stored them yet."""
    stored = only(store.read_shard("looks", shard), "video_id", videos["video_id"])
    lacking = without(without(videos, "decoder", [IMPORTED]), "video_id", stored["video_id"].unique())
    return pa.concat_tables([stored, _judged(store, shard, lacking)]) if len(lacking) else stored


def _judged(store: Store, shard: str, videos: pa.Table) -> pa.Table:
    keyframes = store.read_videos("keyframes", shard, videos["video_id"], ["video_id", "clip", "jpeg"])
    keyframes = only(keyframes, "video_id", videos["video_id"])
    measures = [flaws.measure(Image.open(io.BytesIO(jpeg.as_py()))) for jpeg in keyframes["jpeg"]]
    found: list[str] = []
    for video in keyframes["video_id"].value_counts().to_pylist():
        found += flaws.flaws_of(measures[len(found) : len(found) + video["counts"]])
    columns = [keyframes["video_id"], keyframes["clip"], [m.colours.tobytes() for m in measures], found]
    return pa.table(columns, schema=SCHEMAS["looks"])
