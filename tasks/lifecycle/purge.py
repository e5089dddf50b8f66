"""Videos leaving the catalog for good: pruned or removed."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import markupsafe
import pyarrow as pa

from reelmill.data_catalog import schemas, search_log
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, under, without
from reelmill.data_catalog.model_store import list_models, may_have_learned_from
from reelmill.data_catalog.names import AmbiguousNameError, VideoNames, catalogued_copies, removed_copies
from reelmill.data_catalog.run_records import REPORTS, record_names
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import SCHEMAS
from reelmill.data_catalog.side_files import CHECKPOINTS, PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.plan import Plan, unread_sizes
from reelmill.tasks.ingest.source_files import storable
from reelmill.tasks.lifecycle import metadata
from reelmill.tasks.lifecycle.survey import Survey
from reelmill.tasks.search import index, index_files, sentence_cache


@dataclass(frozen=True)
class Removal:
    video_id: str
    removed: list[str]  # the paths that it had
    models: list[str]  # whose weights may hold something of it


def prune_if_safe(writer: Writer, survey: Survey, plan: Plan, summary: RunSummary) -> None:
    """A file that is unread may be a missing video under a new name."""
    if summary.failures or summary.pending > len(plan.archived):
        summary.notes.append("Nothing was pruned, because files are pending or the run has failed.")
        return
    sources = [storable(listing.source) for listing in survey.listings]
    for path in prune(writer, sources, unread_sizes(writer.store, plan)):
        summary.pruned += 1
        summary.give_example("pruned", path)


def prune(writer: Writer, sources: Sequence[str], spared_sizes: Collection[int] = ()) -> list[str]:
    """Delete what is marked missing under these sources, and return the videos' paths.

    A video stays while another source has a row of it, and while its file is a reject, which may well be restored.
    """
    store = writer.store
    with writer.transaction():
        files = store.read("files")
        videos = store.read("videos")
        ours = under(files, sources)
        missing = videos.filter(videos["missing"])
        last_seen_here = under(missing, sources)["video_id"].to_pylist()
        missing = only(
            missing, "video_id", [*last_seen_here, *only(ours, "video_id", missing["video_id"])["video_id"].to_pylist()]
        )
        rejects = store.read("rejects")["path"]
        spared = {v["video_id"] for table in (missing, ours) for v in only(table, "path", rejects).to_pylist()}
        spared |= {video["video_id"] for video in missing.to_pylist() if video["size"] in spared_sizes}
        elsewhere = without(files, "path", ours["path"])["video_id"]
        doomed = without(without(missing, "video_id", elsewhere), "video_id", spared)
        _purge(writer, doomed)
        stale = without(ours.filter(ours["missing"]), "video_id", [*spared, *doomed["video_id"].to_pylist()])
        for shard, rows in by_shard(stale):
            writer.edit_shard(shard, {"files": Edit(rows["path"].to_pylist(), key="path")})
    if len(doomed):
        _rebuild_derived(writer)
    return list(doomed["path"].to_pylist())


def remove(writer: Writer, name: str) -> Removal:
    """Purge a video and bar its content."""
    store = writer.store
    with writer.transaction():
        video_id = _removable(store, name)
        video, files = (only(store.read(table), "video_id", [video_id]) for table in ("videos", "files"))
        # An edited file's old content has no row in `files`, and must be barred all the same.
        stand_in = schemas.rows("removed", video.select(["video_id", "path", "size"]).to_pylist())
        barred = files.select(SCHEMAS["removed"].names) if len(files) else stand_in
        writer.edit("removed", Edit([video_id], [barred]))
        # What its files held before they were edited shows much the same.
        earlier = without(only(store.read("videos"), "path", files["path"]), "video_id", [video_id])
        doomed = pa.concat_tables([earlier.filter(earlier["missing"]), video])
        _purge(writer, doomed, scrub=barred["path"].to_pylist())
    _rebuild_derived(writer)
    ids = doomed["video_id"].to_pylist()
    models = [
        f"{card.name} ({card.revision})" for card in list_models(store) if may_have_learned_from(store, card, ids)
    ]
    return Removal(video_id, barred["path"].to_pylist(), models)


def finish_removals(writer: Writer) -> None:
    """A barred video is still there if `remove` was cut short, or if its shard was restored from a backup."""
    store = writer.store
    if len(store.read("removed")):
        with writer.transaction():
            left = store.find("videos", "video_id", store.read("removed")["video_id"].to_pylist())
            _purge(writer, left, scrub=left["path"].to_pylist())
        if len(left):
            _rebuild_derived(writer)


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


def _purge(writer: Writer, videos: pa.Table, scrub: Sequence[str] = ()) -> None:
    """`videos` is last to lose them, so that a purge cut short can be asked for again. With paths to `scrub`, the
    runs' records and reports lose those too, and the videos' captions."""
    folder = writer.store.side_files
    ids = videos["video_id"].to_pylist()
    if not ids:
        return
    names = VideoNames(writer.store)

    def naming_them(table: pa.Table, column: str) -> list[str]:
        found = []
        for name in table[column].unique().to_pylist():
            with suppress(AmbiguousNameError):
                found += [name] if names.find(name) in doomed else []
        return found

    doomed = set(ids)
    scores = {
        run: writer.store.read_shard("query_scores", run, ["group", "query_id"])
        for run in writer.store.shards("query_scores")
    }
    groups = naming_them(pa.concat_tables(scores.values()), "group") if scores else []
    queries = {run: only(table, "group", groups)["query_id"].to_pylist() for run, table in scores.items()}
    texts = [*scrub, *{query for own in queries.values() for query in own}] if scrub else []
    _scrub_records(writer, texts)
    for report in writer.store.names_in(REPORTS):
        page = writer.store.read_file(f"{REPORTS}/{report}").decode()
        if doomed.intersection(re.findall(r'data-video="(\w+)"', page)) or any(
            markupsafe.escape(t) in page for t in texts
        ):
            writer.delete(f"{REPORTS}/{report}")
    for run_id in filter(queries.get, queries):
        writer.edit("query_scores", Edit(groups, key="group"), run_id)
    sentences = without(writer.store.read_shard("given_sentences"), "video_id", ids)
    waiting = naming_them(sentences.filter(sentences["video_id"].is_null()), "name")
    writer.put_rows("given_sentences", [without(sentences, "name", waiting)])
    metadata.forget(writer, ids, lambda waiting: naming_them(waiting, "name"))
    for video_id in folder.listing(CHECKPOINTS).keys() & ids:
        checkpoints.discard(folder, video_id)
    for video_id in folder.listing(PREVIEWS).keys() & ids:
        folder.delete_tree(f"{PREVIEWS}/{video_id}")
    search_log.forget_targets(folder, ids)
    for shard in videos["shard"].unique().to_pylist():
        writer.delete_videos(shard, ids)


def _scrub_records(writer: Writer, texts: Sequence[str]) -> None:
    def scrubbed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: scrubbed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(scrubbed, value))
        return pattern.sub("(removed)", value) if isinstance(value, str) else value

    pattern = re.compile("|".join(map(re.escape, texts)))
    for name in record_names(writer.store) if texts else ():
        record = json.loads(writer.store.side_files.read(name))
        if (clean := scrubbed(record)) != record:
            writer.put(name, json.dumps(clean).encode())


def _rebuild_derived(writer: Writer) -> None:
    sentence_cache.forget(writer.store)
    index_files.forget_cached(writer.store)
    index.build_index(writer, writer.store.manifest().active)
