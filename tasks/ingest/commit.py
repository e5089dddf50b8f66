"""Putting outcomes into the catalog. Committing one twice changes nothing."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS, MISREAD
from reelmill.data_catalog.filters import only, without
from reelmill.data_catalog.schemas import SCHEMAS, colour_grids, rows, vector_matrix
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import ROWS_AT_ONCE, Edit, Writer
from reelmill.models.flaws import flaws_of
from reelmill.tasks.decode.contract import DECODER_VERSION
from reelmill.tasks.ingest import checkpoints
from reelmill.tasks.ingest.batches import OpenShard
from reelmill.tasks.ingest.outcomes import Duplicate, Extracted, Outcome, Rejected
from reelmill.tasks.ingest.shots import mark_shots


@dataclass
class _ShardWork:
    links: list[Extracted | Duplicate] = field(default_factory=list)
    new: list[Extracted] = field(default_factory=list)
    encoded: dict[str, list[Extracted]] = field(default_factory=lambda: defaultdict(list))
    videos: dict[str, dict[str, object]] = field(default_factory=dict)


def commit(writer: Writer, outcomes: Sequence[Extracted | Duplicate | Rejected]) -> list[Outcome]:
    """Returns what became of each, and leaves out the copies whose original is not in the catalog yet."""
    store = writer.store
    rejected = [outcome for outcome in outcomes if isinstance(outcome, Rejected)]
    usable = [outcome for outcome in outcomes if not isinstance(outcome, Rejected)]
    with writer.transaction():
        barred = set(store.read("removed")["video_id"].to_pylist())
        kept_out = [Duplicate(outcome.file, outcome.video_id) for outcome in usable if outcome.video_id in barred]
        other_copies = _drop_misread(writer, usable)
        # A file that only a new encoder cannot read is still a copy of its video.
        offered = [*usable, *(reject.content for reject in rejected if reject.content)]
        work, mismatched = _assign(store, [outcome for outcome in offered if outcome.video_id not in barred])
        rejected += mismatched
        links = [link for shard_work in work.values() for link in shard_work.links]

        # A path's old row goes before its new one comes, so that no reader sees both.
        shard_of = {link.file.path: shard for shard in work for link in work[shard].links}
        _forget_old_rows(writer, shard_of)
        for shard, shard_work in work.items():
            writer.edit_shard(shard, _edits(store, shard_work, without(other_copies, "path", shard_of)))
        if kept_out:
            writer.edit("removed", Edit(add=[_file_rows("removed", kept_out)]))
        became: dict[str, Outcome] = {outcome.file.path: outcome for outcome in (*links, *kept_out, *rejected)}
        if rejected or len(only(store.read("rejects"), "path", became)):
            added = (
                {**asdict(r.file), "reason": r.reason, "message": r.message, "tried_with": r.tried_with}
                for r in rejected
            )
            writer.edit("rejects", Edit(became, [rows("rejects", added)], "path"))
    for outcome in usable:
        if isinstance(outcome, Extracted) and outcome.checkpoints:
            checkpoints.discard(store.side_files, outcome.video_id)
    return list(became.values())


def _drop_misread(writer: Writer, outcomes: Sequence[Extracted | Duplicate]) -> pa.Table:
    """A video that was read wrongly goes, and comes again as a new one. Returns the rows of `files` that it had."""
    store = writer.store
    videos = only(store.read("videos"), "video_id", (o.video_id for o in outcomes if isinstance(o, Extracted)))
    misread = videos.filter(pc.equal(videos["decoder_version"], MISREAD))
    copies = only(store.read("files"), "video_id", misread["video_id"]).drop_columns("shard")
    for shard, here in by_shard(misread):
        for video_id in here["video_id"].to_pylist():
            store.side_files.delete_tree(f"{PREVIEWS}/{video_id}")
        writer.delete_videos(shard, here["video_id"].to_pylist())
    return copies


def _assign(store: Store, outcomes: list[Extracted | Duplicate]) -> tuple[dict[str, _ShardWork], list[Rejected]]:
    videos = store.read("videos")
    known = {row["video_id"]: row for row in only(videos, "video_id", (o.video_id for o in outcomes)).to_pylist()}
    open_shard = OpenShard(store)
    work: dict[str, _ShardWork] = defaultdict(_ShardWork)
    mismatched = []
    for outcome in sorted(outcomes, key=lambda outcome: (isinstance(outcome, Duplicate), outcome.file.path)):
        video = known.get(outcome.video_id)
        if video is None and isinstance(outcome, Extracted):
            video = known[outcome.video_id] = {**_video_row(outcome), "shard": open_shard.take(outcome.facts.clips)}
            work[video["shard"]].new.append(outcome)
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
            here.encoded[encoder].append(outcome)
    return work, mismatched


def _forget_old_rows(writer: Writer, shard_of: dict[str, str]) -> None:
    for shard, old in by_shard(only(writer.store.read("files"), "path", shard_of)):
        if leaving := [path for path in old["path"].to_pylist() if shard_of[path] != shard]:
            writer.edit_shard(shard, {"files": Edit(leaving, key="path")})


def _edits(store: Store, work: _ShardWork, other_copies: pa.Table) -> dict[str, Edit]:
    def edit(videos: list[Extracted], tables_of: Callable[[Extracted], Iterable[pa.Table]]) -> Edit:
        return Edit([video.video_id for video in videos], _joined(t for video in videos for t in tables_of(video)))

    edits = {}
    if work.new:
        edits["clips"] = edit(work.new, lambda video: [_clip_rows(store, video)])
        edits["looks"] = edit(work.new, lambda video: [_look_rows(store, video)])
        edits["keyframes"] = edit(work.new, lambda video: _with_id(store, video, ["clip", "time_s", "jpeg"]))
    for encoder, videos in work.encoded.items():
        edits[f"features/{encoder}"] = edit(videos, functools.partial(_feature_rows, store, encoder))
    links = list({link.file.path: link for link in work.links}.values())
    edits["files"] = Edit(
        [link.file.path for link in links],
        [_file_rows("files", links), only(other_copies, "video_id", work.videos)],
        "path",
    )
    edits["videos"] = Edit(work.videos, [rows("videos", work.videos.values())])
    return edits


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


def _clip_rows(store: Store, video: Extracted) -> pa.Table:
    encoder = next(iter(video.made_with))
    clips = pa.concat_tables(_with_id(store, video, ["clip", "palette", "contrast", encoder]))
    start_s = clips["clip"].to_numpy() * float(CLIP_SECONDS)
    end_s = np.minimum(start_s + CLIP_SECONDS, video.facts.duration_s)
    shots = mark_shots(clips["palette"].to_pylist(), vector_matrix(clips[encoder]))
    return pa.table(
        [clips["video_id"], clips["clip"], start_s, end_s, shots, clips["contrast"]], schema=SCHEMAS["clips"]
    )


def _look_rows(store: Store, video: Extracted) -> pa.Table:
    clips = pa.concat_tables(_with_id(store, video, ["clip", "palette", "measures"]))
    schema = SCHEMAS["looks"]
    colours = clips["palette"].cast(schema.field("colours").type)
    flaws = flaws_of(colour_grids(colours), pc.list_flatten(clips["measures"]).to_numpy().reshape(len(clips), -1))
    return pa.table([clips["video_id"], clips["clip"], colours, flaws], schema=schema)


def _feature_rows(store: Store, encoder: str, video: Extracted) -> Iterator[pa.Table]:
    for piece in _with_id(store, video, ["clip", encoder]):
        device, precision = (pa.repeat(text, len(piece)) for text in video.made_with[encoder])
        yield pa.table([*piece.columns, device, precision], ["video_id", "clip", "vector", "device", "precision"])


def _with_id(store: Store, video: Extracted, columns: list[str]) -> Iterator[pa.Table]:
    for piece in checkpoints.clip_columns(store, video, columns):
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
