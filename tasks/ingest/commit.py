"""Putting outcomes into the catalog. Committing one twice changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import MISREAD
from reelmill.data_catalog.filters import only, without
from reelmill.data_catalog.location import at_once
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.spread import Spread, in_turn
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.decode.contract import DECODER_VERSION
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.batches import OpenShard
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Rejected
from reelmill.tasks.ingest.packing import OF_EVERY_VIDEO, Order, Packed, pack


@dataclass
class _ShardWork:
    links: list[Extracted | Duplicate] = field(default_factory=list)
    bulky: dict[str, list[Extracted]] = field(default_factory=lambda: defaultdict(list))  # by table
    videos: dict[str, dict[str, object]] = field(default_factory=dict)


def commit(
    writer: Writer, outcomes: Sequence[Extracted | Duplicate | Rejected], spread: Spread = in_turn
) -> list[Outcome]:
    """Returns what became of each, and leaves out the copies whose original is not in the catalog yet.

    The bulky files are packed before the lock is taken, and again only if the catalog has changed meanwhile.
    """
    store = writer.store
    rejected = [outcome for outcome in outcomes if isinstance(outcome, Rejected)]
    usable = [outcome for outcome in outcomes if not isinstance(outcome, Rejected)]
    # A file that only a new encoder cannot read is still a copy of its video.
    offered = [*usable, *(reject.content for reject in rejected if reject.content)]
    foreseen = _orders(writer, _assign(store, offered, _barred(store))[0])
    early = dict(zip(foreseen, spread(pack, foreseen.values()), strict=True))
    with writer.transaction():
        barred = _barred(store)
        kept_out = [Duplicate(outcome.file, outcome.video_id) for outcome in usable if outcome.video_id in barred]
        other_copies = _drop_misread(writer, usable)
        work, mismatched = _assign(store, offered, barred)
        rejected += mismatched
        orders = _orders(writer, work)
        packed = {s: early.pop(s) for s in orders if orders[s] == foreseen.get(s) and _is_current(store, s, early[s])}
        late = {shard: order for shard, order in orders.items() if shard not in packed}
        packed |= zip(late, spread(pack, late.values()), strict=True)
        links = [link for shard_work in work.values() for link in shard_work.links]

        # A path's old row goes before its new one comes, so that no reader sees both.
        shard_of = {link.file.path: shard for shard in work for link in work[shard].links}
        _forget_old_rows(writer, shard_of)
        for shard, shard_work in work.items():
            edits = _edits(shard_work, without(other_copies, "path", shard_of))
            writer.edit_shard(shard, edits, packed[shard].files if shard in packed else {})
        if kept_out:
            writer.edit("removed", Edit(add=[_file_rows("removed", kept_out)]))
        became: dict[str, Outcome] = {outcome.file.path: outcome for outcome in (*links, *kept_out, *rejected)}
        if rejected or len(only(store.read("rejects"), "path", became)):
            added = (
                {**asdict(r.file), "reason": r.reason, "message": r.message, "tried_with": r.tried_with}
                for r in rejected
            )
            writer.edit("rejects", Edit(became, [rows("rejects", added)], "path"))
    at_once(store.side_files.delete, [file for unused in early.values() for file in unused.files.values()])
    long_videos = {outcome.video_id for outcome in usable if isinstance(outcome, Extracted) and outcome.checkpoints}
    at_once(lambda video_id: checkpoints.discard(store.side_files, video_id), long_videos)
    return list(became.values())


def _barred(store: Store) -> set[str]:
    return set(store.read("removed")["video_id"].to_pylist())


def _orders(writer: Writer, work: dict[str, _ShardWork]) -> dict[str, Order]:
    return {s: Order(writer.store.url, writer.scratch, s, dict(here.bulky)) for s, here in work.items() if here.bulky}


def _is_current(store: Store, shard: str, packed: Packed) -> bool:
    return at_once(lambda table: store.stamp(table, shard), packed.replaces) == list(packed.replaces.values())


def _drop_misread(writer: Writer, outcomes: Sequence[Extracted | Duplicate]) -> pa.Table:
    """A video that was read wrongly goes, and comes again as a new one. Returns the rows of `files` that it had."""
    store = writer.store
    videos = store.find("videos", "video_id", (o.video_id for o in outcomes if isinstance(o, Extracted)))
    misread = videos.filter(pc.equal(videos["decoder_version"], MISREAD))
    copies = store.find("files", "video_id", misread["video_id"].to_pylist()).drop_columns("shard")
    for shard, here in by_shard(misread):
        for video_id in here["video_id"].to_pylist():
            store.side_files.delete_tree(f"{PREVIEWS}/{video_id}")
        writer.delete_videos(shard, here["video_id"].to_pylist())
    return copies


def _assign(
    store: Store, offered: Sequence[Extracted | Duplicate], barred: set[str]
) -> tuple[dict[str, _ShardWork], list[Rejected]]:
    outcomes = [outcome for outcome in offered if outcome.video_id not in barred]
    stored = store.find("videos", "video_id", (outcome.video_id for outcome in outcomes))
    known = {row["video_id"]: row for row in stored.to_pylist()}
    open_shard = OpenShard(store)
    work: dict[str, _ShardWork] = defaultdict(_ShardWork)
    mismatched = []
    for outcome in sorted(outcomes, key=lambda outcome: (isinstance(outcome, Duplicate), outcome.file.path)):
        video = known.get(outcome.video_id)
        if video is None and isinstance(outcome, Extracted):
            video = known[outcome.video_id] = {**_video_row(outcome), "shard": open_shard.take(outcome.facts.clips)}
            for table in OF_EVERY_VIDEO:
                work[video["shard"]].bulky[table].append(outcome)
        if video is None:
            continue
        here = work[video["shard"]]
        here.links.append(outcome)
        here.videos[outcome.video_id] = video
        video["moved_from"] = sorted({*(video["moved_from"] or ()), *outcome.moved_from} - {outcome.file.path}) or None
        if isinstance(outcome, Duplicate):
            continue
        if video["clips"] != outcome.facts.clips:
            message = f"it now decodes to {outcome.facts.clips} clips, not {video['clips']}; remove and add it"
            mismatched.append(Rejected(outcome.file, "inconsistent", message, f"{DECODER_VERSION} {outcome.decoder}"))
            continue
        for encoder in sorted(outcome.made_with.keys() - video["encoders"]):
            video["encoders"].append(encoder)
            here.bulky[f"features/{encoder}"].append(outcome)
    return work, mismatched


def _forget_old_rows(writer: Writer, shard_of: dict[str, str]) -> None:
    for shard, old in by_shard(writer.store.find("files", "path", shard_of)):
        if leaving := [path for path in old["path"].to_pylist() if shard_of[path] != shard]:
            writer.edit_shard(shard, {"files": Edit(leaving, key="path")})


def _edits(work: _ShardWork, other_copies: pa.Table) -> dict[str, Edit]:
    links = list({link.file.path: link for link in work.links}.values())
    files = [_file_rows("files", links), only(other_copies, "video_id", work.videos)]
    return {
        "files": Edit([link.file.path for link in links], files, "path"),
        "videos": Edit(work.videos, [rows("videos", work.videos.values())]),
    }


def _file_rows(table: str, outcomes: Sequence[Extracted | Duplicate]) -> pa.Table:
    return rows(table, ({**asdict(o.file), "video_id": o.video_id, "missing": False} for o in outcomes))


def _video_row(video: Extracted) -> dict[str, Any]:
    return {
        **asdict(video.facts),
        **asdict(video.file),
        "video_id": video.video_id,
        "decoder": video.decoder,
        "decoder_version": DECODER_VERSION,
        "encoders": [],
        "moved_from": None,
    }
