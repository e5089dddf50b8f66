"""Which videos are live: marking the files that have gone, and following those that have moved.

A run knows only its own sources, so it changes only their rows. Another source that is not there may be unplugged or
may have moved for good, and only its owner can say which, by retiring it.
"""

import shlex
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import file_stamps, is_under, live_copies, only, present, under, without
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.ingest.discover import Listing, listed_table
from reelmill.tasks.ingest.moves import absent_files
from reelmill.tasks.ingest.source_files import storable

LOSS_ALWAYS_ALLOWED = 4
LOSS_SHARE_ALLOWED = 0.2
LOSS_NEVER_ALLOWED = 1000


def own_rows(rows: pa.Table, listings: Sequence[Listing]) -> pa.Table:
    return under(rows, [storable(listing.source) for listing in listings])


def unlisted(rows: pa.Table, listings: Sequence[Listing]) -> pa.Table:
    """The rows whose file these listings would have shown, and did not."""
    rows = own_rows(without(rows, "path", listed_table(listings)["path"]), listings)
    unknown = under(rows, [storable(path) for listing in listings for path in listing.unreadable])
    return without(rows, "path", unknown["path"])


def mark_missing(
    writer: Writer, listings: Sequence[Listing], known_before: pa.ChunkedArray, summary: RunSummary, *, confirmed: bool
) -> None:
    """Call it after extraction, when moved files are known. `known_before` are the paths that the listings could
    have shown: another run may have added more since."""
    store = writer.store
    with writer.transaction():
        files = store.read("files")
        vanished = _vanished(only(present(unlisted(files, listings)), "path", known_before), listings)
        gone = pa.concat_tables([vanished, present(_overwritten(store, files, listings))])
        lost = _lost_with(store, gone)
        try:
            for listing in listings if len(lost) and not confirmed else ():
                _check_loss(listing.source, lost, own_rows(gone, [listing]), own_rows(present(files), [listing]))
        except InputError as error:
            summary.failures.append(f"{error}; if a mount has dropped or a sync failed, mend that, {_CONFIRM}")
            return
        for shard, rows in by_shard(gone):
            marked = rows.drop_columns(["shard", "missing"]).append_column("missing", pa.repeat(True, len(rows)))
            writer.edit_shard(shard, {"files": Edit(rows["path"].to_pylist(), [marked], "path")})
        if paths := _vanished(store.read("rejects"), listings)["path"].to_pylist():
            writer.edit("rejects", Edit(paths, key="path"))
    summary.missing += len(lost)
    for path in lost["path"].to_pylist():
        summary.give_example("missing", path)


_CONFIRM = "and otherwise confirm with --allow-missing"


def _vanished(rows: pa.Table, listings: Sequence[Listing]) -> pa.Table:
    """A source within this one may hold what this one passes over, such as images, so its files are looked for."""
    rows = unlisted(rows, listings)
    nested = set(without(rows, "source", (storable(listing.source) for listing in listings))["path"].to_pylist())
    return without(rows, "path", nested - absent_files(nested))


def _overwritten(store: Store, files: pa.Table, listings: Sequence[Listing]) -> pa.Table:
    """The rows whose file now holds a reject or a removed video."""
    unusable = {*file_stamps(store.read("rejects")), *file_stamps(store.read("removed"))}
    stamps = unusable.intersection(file_stamps(only(listed_table(listings), "path", (path for path, *_ in unusable))))
    rows = only(files, "path", (path for path, *_ in stamps))
    return only(rows, "path", (stamp[0] for stamp in file_stamps(rows) if stamp not in stamps))


def _lost_with(store: Store, gone: pa.Table) -> pa.Table:
    """The videos that leave search if these rows of `files` go."""
    videos = present(only(store.read("videos"), "video_id", gone["video_id"]))
    staying = without(live_copies(store.read("files"), videos), "path", gone["path"])
    return without(videos, "video_id", staying["video_id"])


def _check_loss(source: str, lost: pa.Table, gone: pa.Table, had: pa.Table) -> None:
    count = len(only(lost, "video_id", gone["video_id"]))
    total = len(had["video_id"].unique())
    if count > min(max(LOSS_ALWAYS_ALLOWED, LOSS_SHARE_ALLOWED * total), LOSS_NEVER_ALLOWED):
        raise InputError(f"{source}: {count} of its {total} videos are gone, so none was marked missing")


def follow_moves(writer: Writer, listings: Sequence[Listing], summary: RunSummary) -> None:
    """Let hits name this run's copy where another source's is not there, and say how to retire that source."""
    store = writer.store
    files = store.read("files")
    is_ours = is_under(files, [storable(listing.source) for listing in listings])
    others = present(only(files.filter(pc.invert(is_ours)), "video_id", files["video_id"].filter(is_ours)))
    if not len(others):
        return
    videos = only(store.read("videos"), "video_id", others["video_id"])
    moved = without(others, "path", live_copies(others, videos)["path"])
    dead = absent_files(only(others, "path", videos["path"])["path"].to_pylist())
    copies = own_rows(live_copies(files, videos), listings)
    new_paths = dict(zip(copies["video_id"].to_pylist(), copies["path"].to_pylist(), strict=True))
    for shard, here in by_shard(only(only(videos, "path", dead), "video_id", new_paths)):
        with writer.transaction():
            writer.update_videos(shard, {v: {"path": new_paths[v]} for v in here["video_id"].to_pylist()})
    absent = only(others, "path", [*dead, *moved["path"].to_pylist()])
    for source in absent["source"].value_counts().to_pylist():
        summary.notes.append(
            f"{source['values']}: {source['counts']:,} of its files were not there, and this run's source has had the "
            "same videos. If it is only unplugged, do nothing. If it has moved for good, retire it: "
            f"reelmill retire {shlex.quote(source['values'])} --catalog {shlex.quote(store.url)}"
        )


def retire(writer: Writer, source: str, *, confirmed: bool) -> tuple[int, pa.Table]:
    """Forget a source's files. Returns how many it had, and the missing videos that had no other copy."""
    store = writer.store
    with writer.transaction():
        files, rejects = (only(store.read(table), "source", [source]) for table in ("files", "rejects"))
        lost = _lost_with(store, files)
        if len(lost) and not confirmed:
            names = ", ".join(lost["path"][:3].to_pylist())
            raise InputError(
                f"{source}: {len(lost):,} of its videos have no other copy, and would leave search ({names}); "
                "run reelmill on their new place first, or confirm with --allow-missing"
            )
        for shard, rows in by_shard(files):
            writer.edit_shard(shard, {"files": Edit(rows["path"].to_pylist(), key="path")})
        if len(rejects):
            writer.edit("rejects", Edit([source], key="source"))
    return len(files) + len(rejects), lost
