"""The `finished` table: which step has seen which video, and with what. Finding nothing counts too.

A mark names the step's settings, its version and its inputs, as in `3f9a v2 <siglip2-160c4487> <objects>`. Whoever
replaces a video's rows first drops the marks that name their table.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import among, has_encoder, only, present
from reelmill.data_catalog.schemas import IMPORTED, rows
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.models.encoders.contract import EncoderId
from reelmill.tasks.ingest.batches import in_batches
from reelmill.tasks.steps.contract import Step, sidecar_suffixes, steps_needed, table_of, tables_needed

SIDECAR_FILES = "sidecar_files"
FEWEST_BATCHES = 8
COLUMNS = ["video_id", "path", "duration_s", "clips", "shard"]


@dataclass(frozen=True)
class StepJob:
    video: dict[str, Any]  # some of its row of `videos`
    steps: list[str]  # that are due, in order
    is_backlog: bool = False  # it can wait for a later run


def marks_of(step: Step, space: EncoderId | None) -> list[str]:
    """Any of these will do, and new work gets the last."""
    tables = sorted([*tables_needed(step), *({"thumbnails"} & set(step.needs))])
    tables += [SIDECAR_FILES] if sidecar_suffixes([step]) else []
    inputs = [space.name, *tables] if space and "vectors" in step.needs else tables
    ending = f" v{step.version}" * (step.version != 1) + "".join(f" <{name}>" for name in inputs)
    return [name + ending for name in step.made_with()]


def due_videos(store: Store, steps: Sequence[Step], space: EncoderId | None, some: pa.Table | None = None) -> pa.Table:
    """The videos that are new or outdated for any step. The column `due <step>` says whether it is for that one.

    Where an older release did not count a video's text tracks, reading them can wait. That is a row marked `backlog`.
    `some` are rows of `videos`, in place of them all.
    """
    every = store.read("videos") if some is None else some
    videos = present(every.select([*COLUMNS, "missing", "decoder", "encoders", "text_tracks"]))
    finished = store.read("finished") if some is None else store.read_some("finished", {*some["shard"].to_pylist()})
    has_file = ~among(videos, "decoder", [IMPORTED]).to_numpy()
    outdated: dict[str, np.ndarray] = {}
    able: dict[str, np.ndarray] = {}
    for step in steps:
        has_inputs = np.ones(len(videos), bool)
        if set(step.needs) - {"vectors", "thumbnails", *tables_needed(step)}:
            has_inputs &= has_file
        if "vectors" in step.needs:
            has_inputs &= has_encoder(videos, space.name) if space else False
        if "text_tracks" in step.needs:
            has_inputs &= videos["text_tracks"].fill_null(1).to_numpy() > 0
        if sidecar_suffixes([step]):
            has_inputs &= among(videos, "video_id", store.read(SIDECAR_FILES)["video_id"]).to_numpy()
        for table in set(tables_needed(step)) - {table_of(step)}:
            has_inputs &= np.any([able[other.name] for other in steps if table_of(other) == table], axis=0)
        able[step.name] = has_inputs
        is_outdated = has_inputs.copy()
        if has_inputs.any():
            current = only(only(finished, "step", [step.name]), "made_with", marks_of(step, space))
            current = _with_all_files(store, step, current) if step.files and len(current) else current
            is_outdated &= ~among(videos, "video_id", current["video_id"]).to_numpy()
        outdated[step.name] = is_outdated
    due = _with_dependents(steps, outdated, able)
    readers = {step.name for step in steps if "text_tracks" in step.needs}
    can_wait = videos["text_tracks"].is_null().to_numpy()
    pressing = _with_dependents(steps, outdated | {name: outdated[name] & ~can_wait for name in readers}, able)
    for step in steps:
        if readers.intersection(steps_needed(step, steps)):
            can_wait = can_wait & ~pressing[step.name]
    pressing = {name: np.where(can_wait, pressing[name], due[name]) for name in due}
    backlog = {name: due[name] & ~pressing[name] for name in due}
    return pa.concat_tables([_due_rows(videos, pressing, False), _due_rows(videos, backlog, True)])


def _with_dependents(
    steps: Sequence[Step], outdated: Mapping[str, np.ndarray], able: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    due: dict[str, np.ndarray] = {}
    for step in steps:
        causes = [outdated[step.name], *(due[other] for other in steps_needed(step, steps))]
        due[step.name] = able[step.name] & np.any(causes, axis=0)
    return due


def _due_rows(videos: pa.Table, due: Mapping[str, np.ndarray], is_backlog: bool) -> pa.Table:
    columns = {name: videos[name] for name in COLUMNS} | {f"due {name}": flags for name, flags in due.items()}
    is_due = np.any([np.zeros(len(videos), bool), *due.values()], axis=0)
    return pa.table(columns | {"backlog": np.full(len(videos), is_backlog)}).filter(is_due)


def _with_all_files(store: Store, step: Step, marks: pa.Table) -> pa.Table:
    """Less the marks of the videos of which a file has been deleted."""
    paths = (path.rsplit("/", 2) for path in store.side_files.fs.find(store.side_files.path(PREVIEWS)))
    found = Counter(video_id for _, video_id, name in paths if fnmatchcase(name, step.files))
    counts = np.array([found[video_id] for video_id in marks["video_id"].to_pylist()], int)
    return marks.filter(counts >= marks["files"].fill_null(0).to_numpy())


def batches_of(due: pa.Table, steps: Sequence[Step]) -> Iterator[list[StepJob]]:
    """Each is of one shard."""
    share = (pc.sum(due["clips"]).as_py() or 0) // FEWEST_BATCHES  # a little work is still shared out
    for _, here in by_shard(due):
        most_clips = min(share, *(s.clips_in_a_batch for s in steps if pc.any(here[f"due {s.name}"]).as_py()))
        jobs = (
            StepJob({c: row[c] for c in COLUMNS}, [s.name for s in steps if row[f"due {s.name}"]], row["backlog"])
            for row in here.to_pylist()
        )
        yield from in_batches(jobs, lambda job: job.video["clips"], most_clips)


def unmark(writer: Writer, shard: str, changing: Mapping[str, Collection[str]], tables: Mapping[str, str] = {}) -> None:
    """Before these videos' rows are replaced, by step or table, so that no crash leaves a mark on other rows.

    `tables` has those of the steps whose table has another name.
    """
    marks = stored = writer.store.read_shard("finished", shard)
    for name, video_ids in changing.items():
        reads_it = pc.match_substring(marks["made_with"], f" <{tables.get(name, name)}>")
        concerned = pc.or_(pc.equal(marks["step"], name), reads_it)
        marks = marks.filter(pc.invert(pc.and_(concerned, among(marks, "video_id", video_ids))))
    if len(marks) < len(stored):
        writer.put_rows("finished", [marks], shard)


def mark(writer: Writer, shard: str, marks: Sequence[Mapping[str, object]]) -> None:
    if marks:
        writer.edit("finished", Edit(add=[rows("finished", marks)]), shard)
