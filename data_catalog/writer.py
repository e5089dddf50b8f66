"""Changing a catalog, so that a reader or a crash at any moment finds it whole."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reelmill.data_catalog import changes, journal, summary
from reelmill.data_catalog.differences import differing_videos
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import among, live_copies, only, without
from reelmill.data_catalog.location import Folder, at_once
from reelmill.data_catalog.lock import WRITERS, Lock, LockLostError, scratch_of
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import FORMAT_VERSION, IMPORTED, SCHEMAS, UNSHARDED, rows
from reelmill.data_catalog.store import FIRST_SHARD, MANIFEST, Manifest, Store
from reelmill.data_catalog.summarising import outdated, summarise
from reelmill.data_catalog.table_files import stored_pieces, write_rows

UNSETTLED = "_unsettled"  # names each shard that is being edited
INDEX = "_index"
SEGMENT_SHARDS = 8
LAST_WITH_NEW_COLUMNS = 3  # of the format's versions
SUMMARISE_EVERY = journal.MOST_ENTRIES // 2  # shards written, so that the journal reaches back to the summary


def index_segment_of(shard: str) -> str:
    """The part of the search index that covers a shard, named after the first shard in it."""
    return f"{int(shard) // SEGMENT_SHARDS * SEGMENT_SHARDS:06d}"


@dataclass(frozen=True)
class Edit:
    """Drop the rows whose `key` is one of `drop`, then append `add`."""

    drop: Iterable[str] = ()
    add: Iterable[pa.Table] = ()
    key: str = "video_id"


class Writer:
    """Every method but `transaction` is called inside one. Whichever changes a video's rows notes that first."""

    def __init__(self, store: Store, lock: Lock) -> None:
        self.store = store
        self.scratch = scratch_of(lock.id)  # among the side files; it goes when this writer does
        self._folder = Folder(store.url)
        self._lock = lock
        self._noted: set[changes.Change] = set()  # in this transaction
        self._journaled: str | None = None  # the journal's last shard, as far as this transaction knows
        self._unsummarised = 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock.held():
            self._noted.clear()
            self._journaled = None
            for shard in self.store.names_in(UNSETTLED):
                self.settle(shard)
            yield
        if self._unsummarised >= SUMMARISE_EVERY:
            self.summarise()

    def summarise(self) -> None:
        """Outside a transaction. It takes the lock all the same, or a removed video could come back in the summary."""
        self._unsummarised = 0
        if tables := outdated(self.store):
            with self.transaction():
                for table in tables:
                    summarise(self.store, table, self.replacing)

    def claim(self, paths: list[str]) -> set[str]:
        """In a transaction of its own, claim those that no other live run has, and return the rest."""
        with self.transaction():
            return self._lock.claim(paths)

    def replacing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A file to write, which takes the place of `name` whole or not at all."""
        return self._lock.replacing(name)

    def delete(self, name: str) -> None:
        self._lock.check()
        self._folder.delete(name)

    def move_in(self, staged: str, name: str) -> None:
        """From this writer's scratch folder."""
        with self._fenced():
            self._folder.move(staged, name)

    def put(self, name: str, data: bytes) -> None:
        with self.replacing(name) as file:
            file.write(data)

    def put_manifest(self, manifest: Manifest) -> None:
        self.put(MANIFEST, manifest.model_dump_json(indent=2).encode())

    def put_rows(self, table: str, pieces: Iterable[pa.Table], shard: str = FIRST_SHARD) -> None:
        new = pa.concat_tables(pieces)
        old = self.store.read_shard(table, shard) if self.store.stamp(table, shard) else new[:0]
        self._note(table, shard, old, new)
        with self.replacing(self._announced(table, shard)) as file:
            write_rows(file, table, [new])

    def adopt(self, staged: str, table: str, shard: str, video_ids: Collection[str]) -> None:
        """Put in place a scratch file, which differs from the shard's in the rows of these videos at most."""
        with self._fenced():
            new = self.store.rows_of(staged, video_ids)
            old = self.store.rows_of(f"{table}/{shard}.parquet", video_ids) if self.store.stamp(table, shard) else None
            self._note(table, shard, new[:0] if old is None else old, new)
            self._folder.move(staged, self._announced(table, shard))

    def edit(self, table: str, edit: Edit, shard: str = FIRST_SHARD) -> None:
        """Streams the shard. Only the rows that go, and those that take their place, are held to be compared."""
        drop = pa.array(list(edit.drop), pa.string())
        dropped: list[pa.Table] = []
        added: list[pa.Table] = []

        def pieces() -> Iterator[pa.Table]:
            for piece in stored_pieces(self.store, table, shard):
                dropped.append(only(piece, edit.key, drop))
                yield without(piece, edit.key, drop)
            for piece in edit.add:
                if changes.describes_videos(table, piece.schema):
                    replaced = pa.concat_tables(dropped or [piece[:0]])["video_id"]
                    added.append(only(piece, "video_id", replaced))
                    added.append(without(piece.select(["video_id"]), "video_id", replaced))
                yield piece

        with self.replacing(self._announced(table, shard)) as file:
            write_rows(file, table, pieces())
            empty = [*dropped, *added][0][:0]
            old, new = (pa.concat_tables([empty, *each], promote_options="default") for each in (dropped, added))
            self._note(table, shard, old, new)

    def edit_shard(self, shard: str, edits: Mapping[str, Edit], staged: Mapping[str, str] = {}) -> None:
        """`videos` goes last, because writing it commits the rest.

        `staged` are scratch files, by table. They differ from the shard's only in rows that `videos` now commits.
        """
        self.put(f"{UNSETTLED}/{shard}", b"")
        if moves := [(file, self._announced(table, shard)) for table, file in staged.items()]:
            at_once(lambda move: self.move_in(*move), moves)
        for table, edit in edits.items():
            if table != "videos":
                self.edit(table, edit, shard)
        if edits.keys() & {"videos", "files"}:
            self._put_videos(shard, edits.get("videos", Edit()))
        self._mark_settled(shard)

    def edit_committed(self, shard: str, edits: Mapping[str, Edit]) -> None:
        """For rows that were made outside the transaction: those of a video that has left since are dropped."""
        ids = self.store.read_shard("videos", shard)["video_id"]
        self.edit_shard(
            shard, {t: replace(e, add=[only(new, "video_id", ids) for new in e.add]) for t, e in edits.items()}
        )

    def update_videos(self, shard: str, updates: Mapping[str, Mapping[str, object]]) -> None:
        """Set some columns of those of these videos that are still there."""
        stored = only(self.store.read_shard("videos", shard), "video_id", updates).to_pylist()
        changed = rows("videos", ({**video, **updates[video["video_id"]]} for video in stored))
        self._put_videos(shard, Edit(updates, [changed]))

    def delete_videos(self, shard: str, video_ids: Iterable[str]) -> None:
        """`videos` goes first, which leaves the other rows uncommitted."""
        self.put(f"{UNSETTLED}/{shard}", b"")
        self._put_videos(shard, Edit(drop=video_ids))
        self.settle(shard)

    def settle(self, shard: str) -> None:
        """Finish an edit that was cut short: drop the uncommitted rows, and let `videos` agree with `files`."""
        committed = self.store.read_shard("videos", shard)["video_id"]
        for table in self.store.sharded_tables():
            if table != "videos" and self.store.has_file(f"{table}/{shard}.parquet"):
                ids = self.store.read_shard(table, shard, ["video_id"])
                if pc.any(pc.invert(among(ids, "video_id", committed))).as_py():
                    kept = (only(piece, "video_id", committed) for piece in stored_pieces(self.store, table, shard))
                    with self.replacing(self._announced(table, shard)) as file:  # no committed video changes
                        write_rows(file, table, kept)
        for encoder in self.store.names_in(INDEX):
            self.drop_index(encoder, shard)
        for table in summary.TABLES:  # or a removed video would live on there
            self._folder.delete(summary.part_of(table, shard))
        self._put_videos(shard, Edit())
        self._mark_settled(shard)

    def drop_index(self, encoder: str, shard: str) -> None:
        self._folder.delete_tree(f"{INDEX}/{encoder}/{index_segment_of(shard)}")

    @contextmanager
    def _fenced(self) -> Iterator[None]:
        """For moving files out of this writer's scratch folder, which whoever takes our lock deletes."""
        self._lock.check()
        try:
            yield
        except FileNotFoundError as error:
            raise LockLostError(self.store.url) from error

    def _announced(self, table: str, shard: str) -> str:
        """The name of a table's file, which the journal now says may change."""
        if table not in UNSHARDED and shard != self._journaled:
            self._unsummarised += journal.add(self._folder, self._lock, shard)
            self._journaled = shard
        return f"{table}/{shard}.parquet"

    def _mark_settled(self, shard: str) -> None:
        self.delete(f"{UNSETTLED}/{shard}")

    def _put_videos(self, shard: str, edit: Edit) -> None:
        videos = pa.concat_tables([without(self.store.read_shard("videos", shard), edit.key, edit.drop), *edit.add])
        copies = live_copies(self.store.read_shard("files", shard), videos)[::-1]
        # A path stays while its file does. Otherwise the newest copy is the likeliest to be there.
        paths_so_far = videos["path"].take(pc.index_in(copies["video_id"], videos["video_id"]))
        copies = pa.concat_tables([copies.filter(pc.equal(copies["path"], paths_so_far)), copies])
        best = copies["path"].take(pc.index_in(videos["video_id"], copies["video_id"]))
        paths = pc.coalesce(best, videos["path"])
        lost = pc.and_(pc.is_null(best), pc.not_equal(videos["decoder"], IMPORTED))
        for name, values in (("path", paths), ("missing", lost)):
            videos = videos.set_column(videos.column_names.index(name), name, values)
        self.put_rows("videos", [videos], shard)

    def _note(self, table: str, shard: str, old: pa.Table, new: pa.Table) -> None:
        if not changes.describes_videos(table, new.schema):
            return
        ids = differing_videos(changes.without_bookkeeping(table, old), changes.without_bookkeeping(table, new))
        changed = {(shard, video_id) for video_id in ids}
        if ids and table in UNSHARDED:
            videos = self.store.find("videos", "video_id", ids)
            changed = set(zip(videos["shard"].to_pylist(), videos["video_id"].to_pylist(), strict=True))
        if changed := changed - self._noted:
            changes.note(self._folder, changed)
            self._noted |= changed


def check_can_hold_catalog(store: Store) -> None:
    """A catalog overwrites and deletes files in its folder, so it never shares one."""
    others = [n for n in store.names_in() if n not in (WRITERS, "lost+found", "") and not n.startswith(".")]
    if others and not store.exists():
        raise InputError(f"{store.url}: this is not a catalog, and not empty; give --catalog a new folder")


def _migrate(writer: Writer) -> None:
    """Readers take a folder's schema from its first file, so that one gets its new columns last."""
    with writer.transaction():
        for table, schema in SCHEMAS.items() if writer.store.manifest().format_version < LAST_WITH_NEW_COLUMNS else ():
            for shard in reversed(writer.store.shards(table)):
                with writer.store.open_in_place(table, shard) as file:
                    lacking = set(schema.names) - set(pq.read_schema(file).names)
                if lacking:
                    writer.put_rows(table, [writer.store.read_shard(table, shard)], shard)
        writer.put_manifest(writer.store.manifest().but(format_version=FORMAT_VERSION))


@contextmanager
def open_writer(store: Store, *, create_with: Recipe | None = None) -> Iterator[Writer]:
    store.list_again()
    if create_with is None or store.exists():
        store.check_exists()
        store.check_nothing_lost()  # whose other rows would pass for uncommitted, and be dropped
    else:
        check_can_hold_catalog(store)
    with Lock(Folder(store.url)) as lock:
        writer = Writer(store, lock)
        if store.exists() and store.manifest().format_version < FORMAT_VERSION:
            _migrate(writer)
        if create_with:
            with writer.transaction():
                if not store.exists():
                    writer.put_manifest(Manifest(active=create_with))
                # DuckDB refuses a folder with no file in it.
                for table, schema in SCHEMAS.items():
                    if not (store.stamp(table, FIRST_SHARD) or store.shards(table)):
                        writer.put_rows(table, [schema.empty_table()])
        yield writer
        writer.summarise()
