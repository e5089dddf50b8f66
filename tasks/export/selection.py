"""Which videos an export holds: all that are live, or what became of those that changed after a run."""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog import changes
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, present
from reelmill.data_catalog.location import Folder
from reelmill.data_catalog.run_records import every_run, seal_of
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import Store


@dataclass(frozen=True)
class Selection:
    videos: pa.Table  # their rows of `videos`, with `shard`
    deleted: list[str]


def last_ended_run(store: Store) -> str | None:
    """Ask before anything is read. Whatever the export then misses has changed after this run."""
    return next((run["run_id"] for run in every_run(store) if run["outcome"] != "running"), None)


def everything(store: Store) -> Selection:
    return Selection(_live(store.read("videos")), [])


def changed_after(store: Store, run_id: str) -> Selection:
    """Reads the log since that run, and `videos` in the shards that it names."""
    seal = _seal_at_end_of(store, run_id)
    changed = changes.changed_after(Folder(store.url), seal or 0)
    ids = {video_id for _, video_id in changed}
    videos = _live(only(_videos_in(store, {shard for shard, _ in changed}), "video_id", ids))
    if seal is None:  # the release that made this run may have removed videos since, and logged nothing
        ids.update(store.read("removed")["video_id"].to_pylist())
    return Selection(videos, sorted(ids.difference(videos["video_id"].to_pylist())))


def _seal_at_end_of(store: Store, run_id: str) -> int | None:
    later = []
    for run in every_run(store):
        if run["run_id"] == run_id:
            break
        later.append(run["run_id"])
    else:
        raise InputError(f"{run_id}: no such run in {store.url}; give the `run_id` that the last export printed")
    if run["outcome"] == "running":
        raise InputError(f"{run_id}: this run has not ended; give the `run_id` that the last export printed")
    if unlogged := next((other for other in later if seal_of(store, other) is None), None):
        raise InputError(
            f"{run_id}: the later run {unlogged} is of a release that did not record its changes; "
            "export once without --after"
        )
    return seal_of(store, run_id)


def _videos_in(store: Store, shards: Collection[str]) -> pa.Table:
    parts = [SCHEMAS["videos"].append(pa.field("shard", pa.string())).empty_table()]
    for shard in sorted(shards):
        rows = store.read_shard("videos", shard)
        parts.append(rows.append_column("shard", pa.repeat(shard, len(rows))))
    return pa.concat_tables(parts)


def _live(videos: pa.Table) -> pa.Table:
    """Each once, though one that a run moves to another shard meanwhile is read in both."""
    newest_first = present(videos)[::-1]
    once = pc.index_in(newest_first["video_id"].unique(), newest_first["video_id"])
    return newest_first.take(once)[::-1]
