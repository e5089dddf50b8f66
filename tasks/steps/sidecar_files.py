"""The `sidecar_files` table: what lay beside each video when its folder was last listed.

A file that has gone keeps its row, marked missing, so that the steps which read it come back to drop their rows.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from reelmill.data_catalog.filters import live_copies, only, present, under
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.ingest.discover import Listing, listed_table
from reelmill.tasks.ingest.sidecars import paired
from reelmill.tasks.ingest.source_files import storable
from reelmill.tasks.steps.finished import SIDECAR_FILES, unmark


class _Link(NamedTuple):
    video_id: str
    beside: str
    path: str
    size: int
    mtime: int


def follow_sidecars(writer: Writer, listings: Sequence[Listing]) -> None:
    store = writer.store
    pairs = [(file, video) for listing in listings for file, video in paired(listing) if _is_storable(file.path)]
    stored = present(store.read(SIDECAR_FILES))
    if not pairs and not len(stored):
        return
    besides = {*stored["beside"].to_pylist(), *(video for _, video in pairs)}
    files = only(store.read("files"), "path", map(storable, besides))
    concerned = {*files["video_id"].to_pylist(), *stored["video_id"].to_pylist()}
    videos = present(only(store.read("videos"), "video_id", concerned))
    copies = live_copies(files, videos)
    video_ids = dict(zip(copies["path"].to_pylist(), copies["video_id"].to_pylist(), strict=True))
    sources = {
        _Link(video_ids[video], video, file.path, file.size, file.mtime): file.source
        for file, video in pairs
        if video in video_ids
    }
    stored = only(stored, "video_id", videos["video_id"])  # a missing video keeps what it had
    known = set(_links(stored))
    gone = known - sources.keys()
    if gone:
        every = listed_table([listing for listing in listings if listing.knows_sidecars])
        listed = set(only(every, "path", (link.beside for link in gone))["path"].to_pylist())
        gone = {link for link in gone if link.beside in listed or video_ids.get(link.beside) != link.video_id}
        gone -= set(_links(under(stored, [storable(path) for listing in listings for path in listing.unreadable])))
    new = defaultdict(list)
    for link in sources.keys() - known:
        new[link.video_id].append({**link._asdict(), "source": sources[link], "missing": False})
    for shard, here in by_shard(only(videos, "video_id", {*new, *(link.video_id for link in gone)})):
        _update(writer, shard, here["video_id"].to_pylist(), gone, new)


def _update(writer: Writer, shard: str, video_ids: list[str], gone: set[_Link], new: dict[str, list[Any]]) -> None:
    with writer.transaction():
        before = only(writer.store.read_shard(SIDECAR_FILES, shard), "video_id", video_ids)
        records = [
            {**link._asdict(), "source": row["source"], "missing": row["missing"] or link in gone}
            for link, row in zip(_links(before), before.select(["source", "missing"]).to_pylist(), strict=True)
        ]
        records += [record for video_id in video_ids for record in new.get(video_id, ())]
        latest = {(record["video_id"], record["beside"], record["path"]): record for record in records}
        unmark(writer, shard, {SIDECAR_FILES: video_ids})
        writer.edit_committed(shard, {SIDECAR_FILES: Edit(video_ids, [rows(SIDECAR_FILES, latest.values())])})


def _links(table: pa.Table) -> list[_Link]:
    columns = [*(table[name] for name in _Link._fields[:-1]), table["mtime"].cast(pa.int64())]
    return list(map(_Link, *(column.to_pylist() for column in columns)))


def _is_storable(path: str) -> bool:
    return path.isascii() or storable(path) == path
