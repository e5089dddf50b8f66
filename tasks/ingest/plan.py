"""Deciding, from sizes and times alone, which files need reading."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import MISREAD
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.filters import among, file_stamps, has_encoder, live_copies, only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.tasks.decode.contract import DECODER_VERSION, MAX_BYTES
from reelmill.tasks.ingest.discover import Listing, Selection, is_restored
from reelmill.tasks.ingest.outcomes import Duplicate, Rejected
from reelmill.tasks.ingest.sniff import REQUESTS_AT_ONCE
from reelmill.tasks.ingest.source_files import SourceFile, storable

LIMITS = {"out_of_memory": "decoder_memory_gib", "hung": "decoder_timeout_s"}  # by the reason that each gives


@dataclass(frozen=True)
class Job:
    file: SourceFile
    may_be_known: bool  # some other file, here or in the catalog, has its size
    displaced: frozenset[str] = frozenset()  # the videos of its size whose files this run finds changed


@dataclass
class Plan:
    encoders: dict[str, EncoderSettings]  # by folder
    jobs: list[Job] = field(default_factory=list)
    returned: list[Duplicate] = field(default_factory=list)  # known files that had been missing or rejected
    unusable: list[Rejected] = field(default_factory=list)  # without being read
    archived: list[SourceFile] = field(default_factory=list)
    unknown: list[SourceFile] = field(default_factory=list)  # whether or not this run reads them
    old_rejects: set[str] = field(default_factory=set)  # that a newer decoder tries once more
    skipped: int = 0
    past_the_limit: int = 0


def tried_with(recipe: Recipe, reason: str) -> str:
    """What a reject depends on besides its file. When this changes, the file is tried again."""
    limit = f" {LIMITS[reason]}={getattr(recipe.limits, LIMITS[reason]):g}" if reason in LIMITS else ""
    return f"{DECODER_VERSION} {recipe.decoder}{limit}"


def make_plan(
    store: Store,
    listings: Sequence[Listing],
    recipe: Recipe,
    encoders: dict[str, EncoderSettings],
    selection: Selection,
    *,
    retry_rejects: bool,
) -> Plan:
    removed, rejects = map(store.read, ("removed", "rejects"))
    videos = store.read("videos").select(["video_id", "size", "encoders", "decoder_version", "moved_from"])
    is_sound = videos["decoder_version"].fill_null(DECODER_VERSION).to_numpy() != MISREAD
    is_complete = has_encoder(videos, *encoders) & is_sound
    settled, unsettled = _sorted_out(store, listings, selection, videos, is_complete, rejects)
    files = only(store.read("files"), "path", (storable(file.path) for file in unsettled))
    is_concerned = among(videos, "video_id", files["video_id"]).to_numpy()
    complete = set(videos["video_id"].filter(is_complete & is_concerned).to_pylist())
    known = dict(zip(file_stamps(files), files["video_id"].to_pylist(), strict=True))
    live = set(live_copies(files, videos.filter(is_concerned))["path"].to_pylist())
    rejected = dict(zip(file_stamps(rejects), rejects.select(["reason", "tried_with"]).to_pylist(), strict=True))
    standing = {stamp for stamp, row in rejected.items() if row["tried_with"] == tried_with(recipe, row["reason"])}
    passed_over = {*file_stamps(removed), *(() if retry_rejects else standing)}

    plan = Plan(encoders, skipped=settled)
    to_read = []
    for file in unsettled:
        stamp = storable(file.path), file.size, file.mtime
        if not (video_id := known.get(stamp)):
            plan.unknown.append(file)
        if not selection.admits(file):
            continue
        if video_id and (file.path not in live or (video_id in complete and stamp in rejected)):
            plan.returned.append(Duplicate(file, video_id))
        if video_id in complete or stamp in passed_over:
            plan.skipped += 1
            continue
        if stamp in rejected and not (rejected[stamp]["tried_with"] or "").startswith(f"{DECODER_VERSION} "):
            plan.old_rejects.add(stamp[0])
        if reject := _unusable(file, recipe):
            plan.unusable.append(reject)
        else:
            to_read.append(file)

    cold = {path for listing in listings for path in listing.archived}
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        doubtful = [file for file in to_read if file.path in cold]
        plan.archived = [
            file for file, is_warm in zip(doubtful, pool.map(is_restored, doubtful), strict=True) if not is_warm
        ]
    # Newest first, so that a long run has recent footage searchable soonest.
    to_read = sorted(set(to_read).difference(plan.archived), key=lambda file: (-file.mtime, file.path))
    taken = to_read[: selection.limit]
    plan.past_the_limit = len(to_read) - len(taken)
    if taken:
        sizes = Counter(file.size for file in taken)
        stored = pa.chunked_array([*videos["size"].chunks, *removed["size"].chunks], pa.int64())
        sizes.update(stored.filter(pc.is_in(stored, pa.array(list(sizes), pa.int64()))).to_pylist())
        changed = only(files, "path", (file.path for file in taken)).group_by("size").aggregate([("video_id", "list")])
        displaced = {row["size"]: frozenset(row["video_id_list"]) for row in changed.to_pylist()}
        plan.jobs = [Job(file, sizes[file.size] > 1, displaced.get(file.size, frozenset())) for file in taken]
    return plan


def _sorted_out(
    store: Store,
    listings: Sequence[Listing],
    selection: Selection,
    videos: pa.Table,
    is_complete: np.ndarray,
    rejects: pa.Table,
) -> tuple[int, list[SourceFile]]:
    """How many selected files plainly need nothing, as nearly all do on most nights, and the files in doubt."""
    files = store.read("files")
    has_moved = pc.list_value_length(videos["moved_from"]).fill_null(0).to_numpy() > 0
    in_doubt = videos["video_id"].filter(~is_complete | has_moved)
    is_plain = among(files, "video_id", videos["video_id"]).to_numpy() & ~files["missing"].to_numpy()
    is_plain &= ~among(files, "video_id", in_doubt).to_numpy() & ~among(files, "path", rejects["path"]).to_numpy()
    is_settled = np.zeros(len(files), bool)
    unsettled: dict[str, SourceFile] = {}
    for listing in listings:
        listed = listing.files.table
        rows = pc.index_in(listed["path"], files["path"]).fill_null(len(files)).to_numpy()
        is_same = np.append(is_plain, False)[rows]
        for name in ("size", "mtime"):
            stored = files[name].cast(pa.int64()).to_numpy()
            is_same &= np.pad(stored, (0, 1))[rows] == listed[name].to_numpy()
        is_selected = selection.is_everything or np.fromiter(map(selection.admits, listing.files), bool)
        is_settled[rows[is_same & is_selected]] = True
        unsettled |= {file.path: file for file in listing.files.where(~is_same)}
    return int(is_settled.sum()), list(unsettled.values())


def _unusable(file: SourceFile, recipe: Recipe) -> Rejected | None:
    if storable(file.path) != file.path:
        file = SourceFile(storable(file.source), storable(file.path), file.size, file.mtime)
        reason = "bad_name"
        message = "its path is not UTF-8, which Parquet needs; rename it"
    elif file.size == 0:
        reason = "empty"
        message = "the file is empty; copy it again"
    elif file.size > MAX_BYTES:
        reason = "too_large"
        message = f"it passes the limit of {MAX_BYTES >> 40} TiB; split it"
    else:
        return None
    return Rejected(file, reason, message, tried_with(recipe, reason))


def unread_sizes(store: Store, plan: Plan) -> set[int]:
    """Of the listed files whose content the catalog does not know even now."""
    stamps = {(storable(file.path), file.size, file.mtime) for file in plan.unknown}
    for table in ("files", "rejects", "removed") if stamps else ():
        stamps.difference_update(file_stamps(only(store.read(table), "path", (path for path, *_ in stamps))))
    return {size for _, size, _ in stamps}
