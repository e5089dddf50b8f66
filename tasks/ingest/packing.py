"""Writing a shard's bulky files anew, with more videos in them. It takes no lock, and so runs on any worker."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.filters import without
from reelmill.data_catalog.location import at_once
from reelmill.data_catalog.schemas import SCHEMAS, colour_grids, vector_matrix
from reelmill.data_catalog.store import again_if_replaced, open_store
from reelmill.data_catalog.table_files import ROWS_AT_ONCE, stage, stored_pieces
from reelmill.models.flaws import flaws_of
from reelmill.tasks.ingest.outcomes import Extracted
from reelmill.tasks.ingest.shots import mark_shots
from reelmill.tasks.ingest.spill import ClipReader, clips_at_hand

OF_EVERY_VIDEO = ("clips", "looks", "keyframes")


@dataclass(frozen=True)
class Order:
    catalog: str
    scratch: str
    shard: str
    videos: dict[str, list[Extracted]]  # by the table that gains their rows


@dataclass(frozen=True)
class Packed:
    files: dict[str, str]  # in the scratch folder, by table
    replaces: dict[str, str | None]  # the stamps of the files whose rows they keep


def pack(order: Order) -> Packed:
    store = open_store(order.catalog)
    tables = list(order.videos)
    stamps = at_once(lambda table: store.stamp(table, order.shard), tables)

    def packed(table: str) -> str:
        videos = order.videos[table]
        ids = [video.video_id for video in videos]
        kept = (without(piece, "video_id", ids) for piece in stored_pieces(store, table, order.shard))
        new = _joined(piece for video in videos for piece in _rows_of(table, read, video))
        return stage(store, order.scratch, table, chain(kept, new))

    with clips_at_hand(store, list(chain(*order.videos.values()))) as read:
        files = at_once(lambda table: again_if_replaced(functools.partial(packed, table)), tables)
    return Packed(dict(zip(tables, files, strict=True)), dict(zip(tables, stamps, strict=True)))


def _rows_of(table: str, read: ClipReader, video: Extracted) -> Iterable[pa.Table]:
    match table:
        case "clips":
            return [_clip_rows(read, video)]
        case "looks":
            return [_look_rows(read, video)]
        case "keyframes":
            return _with_id(read, video, ["clip", "time_s", "jpeg"])
    return _feature_rows(read, table.removeprefix("features/"), video)


def _clip_rows(read: ClipReader, video: Extracted) -> pa.Table:
    encoder = next(iter(video.made_with))
    clips = pa.concat_tables(_with_id(read, video, ["clip", "palette", "contrast", encoder]))
    start_s = clips["clip"].to_numpy() * float(CLIP_SECONDS)
    end_s = np.minimum(start_s + CLIP_SECONDS, video.facts.duration_s)
    shots = mark_shots(clips["palette"].to_pylist(), vector_matrix(clips[encoder]))
    return pa.table(
        [clips["video_id"], clips["clip"], start_s, end_s, shots, clips["contrast"]], schema=SCHEMAS["clips"]
    )


def _look_rows(read: ClipReader, video: Extracted) -> pa.Table:
    clips = pa.concat_tables(_with_id(read, video, ["clip", "palette", "measures"]))
    schema = SCHEMAS["looks"]
    colours = clips["palette"].cast(schema.field("colours").type)
    flaws = flaws_of(colour_grids(colours), pc.list_flatten(clips["measures"]).to_numpy().reshape(len(clips), -1))
    return pa.table([clips["video_id"], clips["clip"], colours, flaws], schema=schema)


def _feature_rows(read: ClipReader, encoder: str, video: Extracted) -> Iterator[pa.Table]:
    for piece in _with_id(read, video, ["clip", encoder]):
        device, precision = (pa.repeat(text, len(piece)) for text in video.made_with[encoder])
        yield pa.table([*piece.columns, device, precision], ["video_id", "clip", "vector", "device", "precision"])


def _with_id(read: ClipReader, video: Extracted, columns: list[str]) -> Iterator[pa.Table]:
    for piece in read(video, columns):
        yield piece.add_column(0, "video_id", pa.repeat(video.video_id, len(piece)))


def _joined(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Short videos share a row group."""
    group = []
    size = 0
    for piece in pieces:
        group.append(piece)
        size += len(piece)
        if size >= ROWS_AT_ONCE:
            yield pa.concat_tables(group)
            group = []
            size = 0
    if group:
        yield pa.concat_tables(group)
