"""Putting what the workers made in place. Under the lock, a step's table is only renamed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from reelmill.data_catalog.filters import only
from reelmill.data_catalog.schemas import rows
from reelmill.data_catalog.side_files import PREVIEWS
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.steps import finished
from reelmill.tasks.steps.contract import Step, table_of
from reelmill.tasks.steps.work import Made, Merged


def publish(writer: Writer, merged: Merged, steps: Sequence[Step], made_with: Mapping[str, str]) -> Counter[str] | None:
    """In a transaction. How much each step made, or None if the shard has changed and must be merged again."""
    store = writer.store
    shard = merged.results[0].shard
    committed = set(store.read_shard("videos", shard)["video_id"].to_pylist())
    is_replaced = any(store.stamp(table, shard) != stamp for table, stamp in merged.replaces.items())
    given = {video_id for results in merged.results for video_id in results.video_ids}
    if is_replaced or (merged.files and merged.video_ids != given & committed):
        return None
    made = [each for results in merged.results for each in results.made if each.video_id in committed]
    finished.unmark(writer, shard, _by_step(made), {step.name: table_of(step) for step in steps})
    for table, file in merged.files.items():
        writer.adopt(file, table, shard, merged.video_ids)
    counts = Counter(each.step for each in made if each.is_whole)
    for step in steps:
        if step.fills:
            counts[step.name], overtaken = _fill(writer, shard, step.fills, [m for m in made if m.step == step.name])
            made = [each for each in made if each.step != step.name or each.video_id not in overtaken]
    for name in (name for each in made for name in each.stale_files):
        store.side_files.delete(name)
    for removed in given - committed:
        store.side_files.delete_tree(f"{PREVIEWS}/{removed}")
    marks = [
        {
            "video_id": each.video_id,
            "step": each.step,
            "made_with": made_with[each.step],
            "note": each.note,
            "files": each.files,
        }
        for each in made
        if each.is_whole
    ]
    finished.mark(writer, shard, marks)
    return counts


def _fill(writer: Writer, shard: str, target: str, made: Sequence[Made]) -> tuple[int, set[str]]:
    """How many values are new, and the videos whose rows another run has replaced since they were read."""
    table, column = target.split(".")
    stored: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in only(writer.store.read_shard(table, shard), "video_id", [each.video_id for each in made]).to_pylist():
        stored[row["video_id"]].append(row)
    overtaken = {each.video_id for each in made if stored[each.video_id] != [row for row, _ in each.filled]}
    filled = [pair for each in made if each.video_id not in overtaken for pair in each.filled]
    if changed := sum(row[column] != value for row, value in filled):
        updated = rows(table, ({**row, column: value} for row, value in filled))
        writer.edit(table, Edit(updated["video_id"].to_pylist(), [updated]), shard)
    return changed, overtaken


def _by_step(made: Sequence[Made]) -> dict[str, list[str]]:
    video_ids = defaultdict(list)
    for each in made:
        video_ids[each.step].append(each.video_id)
    return video_ids
