"""Videos leaving the catalog: marked missing, pruned or removed."""

import os
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog import schemas, search_log
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, present, without
from reelmill.data_catalog.location import filesystem, is_url
from reelmill.data_catalog.names import VideoNames, catalogued_copies, removed_copies
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.discover import Listing
from reelmill.tasks.ingest.plan import storable
from reelmill.tasks.ingest.stalls import with_stall_timeout

REPORTS = "reports"
LOSS_ALWAYS_ALLOWED, LOSS_SHARE_ALLOWED, LOSS_NEVER_ALLOWED = 4, 0.2, 1000


def vanished(store: Store, listing: Listing, table: str = "files") -> pa.Table:
    """The rows under the source whose file the listing would have shown, and did not."""
    rows = _under(store.read(table), listing.source)
    rows = without(present(rows) if table == "files" else rows, "path", (storable(f.path) for f in listing.files))
    for unreadable in listing.unreadable:
        rows = without(rows, "path", _under(rows, unreadable)["path"])
    return rows


def mark_missing(writer: Writer, listing: Listing, *, confirmed: bool) -> int:
    """Returns how many videos have no copy left. Call it after extraction, when moved files are known."""
    with writer.transaction():
        store = writer.store
        gone, files = vanished(store, listing), present(store.read("files"))
        # Another run may have added a file since the listing was made.
        gone = without(gone, "path", [path for path in gone["path"].to_pylist() if _exists(path)])
        lost = len(without(gone, "video_id", without(files, "path", gone["path"])["video_id"])["video_id"].unique())
        had = len(_under(files, listing.source)["video_id"].unique())
        if not confirmed and lost > min(max(LOSS_ALWAYS_ALLOWED, LOSS_SHARE_ALLOWED * had), LOSS_NEVER_ALLOWED):
            raise InputError(
                f"{listing.source}: {lost} of its {had} videos are gone, so none was marked missing; "
                "if a mount has dropped, restore it, and otherwise confirm with --allow-missing"
            )
        gone = pa.concat_tables([gone, _moved_with_their_source(files, listing.source)])
        for shard in gone["shard"].unique().to_pylist():
            rows = only(gone, "shard", [shard]).drop_columns(["shard", "missing"])
            marked = rows.append_column("missing", pa.repeat(True, len(rows)))
            writer.edit_shard(shard, {"files": Edit(rows["path"].to_pylist(), [marked], "path")})
        if paths := vanished(store, listing, "rejects")["path"].to_pylist():
            writer.edit("rejects", Edit(paths, key="path"))
    return lost


def _moved_with_their_source(files: pa.Table, source: str) -> pa.Table:
    """Where this source's videos were before their folder was renamed. No listing of that will come again."""
    here = _under(files, source)
    elsewhere = without(only(files, "video_id", here["video_id"]), "path", here["path"])
    others = (other for other in elsewhere["source"].unique().to_pylist() if not is_url(other))
    return only(elsewhere, "source", filter(_has_gone, others))


def _has_gone(folder: str) -> bool:
    return not with_stall_timeout(folder, lambda _: os.path.lexists(folder))


def prune(writer: Writer, sources: Sequence[str]) -> int:
    """Delete what is marked missing under these sources. Returns how many videos went."""
    with writer.transaction():
        missing = {}
        for table in ("videos", "files"):
            rows = writer.store.read(table)
            missing[table] = pa.concat_tables(_under(rows.filter(rows["missing"]), source) for source in sources)
        # A file that was overwritten with rubbish has not gone, and may well be restored.
        missing["videos"] = without(missing["videos"], "path", writer.store.read("rejects")["path"])
        _purge(writer, missing["videos"])
        for shard in missing["files"]["shard"].unique().to_pylist():
            writer.edit_shard(shard, {"files": Edit(missing["files"]["path"].to_pylist(), key="path")})
    return len(missing["videos"]["video_id"].unique())


def remove(writer: Writer, name: str) -> tuple[str, list[str]]:
    """Purge a video and bar its content. Returns its id, and the paths that it had."""
    with writer.transaction():
        store, video_id = writer.store, _removable(writer.store, name)
        video, files = (only(store.read(table), "video_id", [video_id]) for table in ("videos", "files"))
        # An edited file's old content has no row in `files`, and must be barred all the same.
        stand_in = schemas.rows("removed", video.select(["video_id", "path", "size"]).to_pylist())
        barred = files.select(SCHEMAS["removed"].names) if len(files) else stand_in
        writer.edit("removed", Edit([video_id], [barred]))
        # What its files held before they were edited shows much the same.
        earlier = without(only(store.read("videos"), "path", files["path"]), "video_id", [video_id])
        _purge(writer, earlier.filter(earlier["missing"]))
        _purge(writer, video)
    return video_id, list(barred["path"].to_pylist())


def _removable(store: Store, name: str) -> str:
    """A purge cannot be undone. So a name that a video no longer has is not its own, and a command that is given
    twice finds the video that it removed, and not a namesake."""
    copies = catalogued_copies(store)
    paths, at_hand = ({copy[part] for copy in copies if not copy[2]} for part in (0, 1))
    copies = [copy for copy in copies if not (copy[2] and copy[1] in at_hand)]
    video_id = VideoNames(store, copies + [c for c in removed_copies(store) if c[0] not in paths]).require(name)
    if all(video_id != copy[1] for copy in copies):
        raise InputError(f"{name}: this video has been removed already; --undo lets the next run take it again")
    return video_id


def readmit(writer: Writer, name: str) -> list[str]:
    """Lift the bar on a removed video, so that the next run takes it again."""
    with writer.transaction():
        copies = removed_copies(writer.store)
        if not (video_id := VideoNames(writer.store, copies).find(name)):
            raise InputError(f"{name}: no removed video has this name; give a path or an id from the `removed` table")
        writer.edit("removed", Edit([video_id]))
    return [path for path, video, _ in copies if video == video_id]


def _purge(writer: Writer, videos: pa.Table) -> None:
    folder, ids = writer.store.folder, videos["video_id"].to_pylist()
    if not ids:
        return
    # `videos` is last to lose them, so that a purge cut short can be asked for again.
    writer.edit("given_sentences", Edit(ids))
    for run_id in writer.store.shards("query_scores"):
        if len(only(writer.store.read_shard("query_scores", run_id, ["group"]), "group", ids)):
            writer.edit("query_scores", Edit(ids, key="group"), run_id)
    for video_id in folder.listing(checkpoints.CHECKPOINTS).keys() & ids:
        checkpoints.discard(folder, video_id)
    for video_id in folder.listing(schemas.PREVIEWS).keys() & ids:
        folder.delete_tree(f"{schemas.PREVIEWS}/{video_id}")
    search_log.forget_targets(folder, ids)
    for report in folder.listing(REPORTS):
        shown = re.findall(rb'data-video="(\w+)"', folder.read(f"{REPORTS}/{report}"))
        if {video_id.decode() for video_id in shown}.intersection(ids):
            folder.delete(f"{REPORTS}/{report}")
    for shard in videos["shard"].unique().to_pylist():
        writer.delete_videos(shard, ids)


def _under(table: pa.Table, folder: str) -> pa.Table:
    folder = storable(folder)
    return table.filter(
        pc.or_(pc.starts_with(table["path"], f"{folder.rstrip('/')}/"), pc.equal(table["path"], folder))
    )


def _exists(path: str) -> bool:
    fs, inner = filesystem(path)
    return bool(fs.isfile(inner))
