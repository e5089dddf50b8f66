"""Deciding, from sizes and times alone, which files need reading."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from reelmill.data_catalog.filters import file_stamps, has_encoder
from reelmill.data_catalog.store import Store
from reelmill.tasks.decode.contract import MAX_BYTES
from reelmill.tasks.ingest.discover import Listing, Selection, SourceFile
from reelmill.tasks.ingest.outcomes import Duplicate, Rejected


@dataclass(frozen=True)
class Job:
    file: SourceFile
    may_be_known: bool  # some other file, here or in the catalog, has its size


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Duplicate | Rejected] = field(default_factory=list)  # without being read
    skipped: int = 0


def make_plan(
    store: Store,
    listings: Sequence[Listing],
    encoders: Sequence[str],
    selection: Selection,
    *,
    retry_rejects: bool,
) -> Plan:
    videos, files, removed = store.read("videos"), store.read("files"), store.read("removed")
    complete = has_encoder(videos, *encoders)
    complete_ids = set(videos["video_id"].filter(complete).to_pylist())
    known = dict(
        zip(
            file_stamps(files),
            zip(files["video_id"].to_pylist(), files["missing"].to_pylist(), strict=True),
            strict=True,
        )
    )
    passed_over = {*file_stamps(removed), *([] if retry_rejects else file_stamps(store.read("rejects")))}

    plan, to_read = Plan(), []
    for file in {file.path: file for listing in listings for file in listing.files}.values():
        if not selection.admits(file):
            continue
        name = storable(file.path)
        stamp = name, file.size, file.mtime
        video_id, missing = known.get(stamp, ("", False))
        if video_id in complete_ids and missing:
            plan.settled.append(Duplicate(file, video_id))
        elif video_id in complete_ids or stamp in passed_over:
            plan.skipped += 1
        elif name != file.path:
            renamed = SourceFile(storable(file.source), name, file.size, file.mtime)
            plan.settled.append(Rejected(renamed, "bad_name", "its path is not UTF-8, which Parquet needs; rename it"))
        elif file.size == 0:
            plan.settled.append(Rejected(file, "empty", "the file is empty; copy it again"))
        elif file.size > MAX_BYTES:
            plan.settled.append(Rejected(file, "too_large", f"it passes the limit of {MAX_BYTES >> 40} TiB; split it"))
        else:
            to_read.append(file)

    # Newest first, so that a long run has recent footage searchable soonest.
    to_read = sorted(to_read, key=lambda file: -file.mtime)[: selection.limit]
    if to_read:
        sizes = Counter([*videos["size"].to_pylist(), *removed["size"].to_pylist(), *(file.size for file in to_read)])
        plan.jobs = [Job(file, sizes[file.size] > 1) for file in to_read]
    return plan


def storable(path: str) -> str:
    return path if path.isascii() else path.encode(errors="surrogateescape").decode(errors="backslashreplace")
