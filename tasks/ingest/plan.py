"""Deciding, from sizes and times alone, which files need reading."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from reelmill.data_catalog.constants import MISREAD
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.filters import file_stamps, has_encoder, live_copies, only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.tasks.decode.contract import DECODER_VERSION, MAX_BYTES
from reelmill.tasks.ingest.discover import Listing, Selection, SourceFile, is_restored
from reelmill.tasks.ingest.outcomes import Duplicate, Rejected
from reelmill.tasks.ingest.sniff import REQUESTS_AT_ONCE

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
    videos, files, removed, rejects = map(store.read, ("videos", "files", "removed", "rejects"))
    is_sound = videos["decoder_version"].fill_null(DECODER_VERSION).to_numpy() != MISREAD
    complete = set(videos["video_id"].filter(has_encoder(videos, *encoders) & is_sound).to_pylist())
    known = dict(zip(file_stamps(files), files["video_id"].to_pylist(), strict=True))
    live = set(live_copies(files, videos)["path"].to_pylist())
    rejected = dict(zip(file_stamps(rejects), rejects.select(["reason", "tried_with"]).to_pylist(), strict=True))
    standing = {stamp for stamp, row in rejected.items() if row["tried_with"] == tried_with(recipe, row["reason"])}
    passed_over = {*file_stamps(removed), *(() if retry_rejects else standing)}

    plan = Plan(encoders)
    to_read = []
    for file in {file.path: file for listing in listings for file in listing.files}.values():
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
        sizes = Counter([*videos["size"].to_pylist(), *removed["size"].to_pylist(), *(file.size for file in taken)])
        changed = only(files, "path", (file.path for file in taken)).group_by("size").aggregate([("video_id", "list")])
        displaced = {row["size"]: frozenset(row["video_id_list"]) for row in changed.to_pylist()}
        plan.jobs = [Job(file, sizes[file.size] > 1, displaced.get(file.size, frozenset())) for file in taken]
    return plan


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


def storable(path: str) -> str:
    return path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="backslashreplace")
