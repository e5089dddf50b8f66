"""The `finished` table: which optional step has seen which video, and with what model. Finding nothing counts too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.filters import only, present, without
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import IMPORTED, rows
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.ingest.batches import in_batches

FEWEST_BATCHES = 8


@dataclass
class Batch:
    """Some videos of one shard, and then what a step made of them."""

    step: str
    made_with: str
    shard: str
    video_ids: list[str]
    rows: pa.Table | None = None  # for the table that is named after the step
    problems: dict[str, str] = field(default_factory=dict)  # these videos are tried again in the next run


def unfinished(store: Store, step: str, made_with: Sequence[str], clips_in_a_batch: int) -> Iterator[Batch]:
    """What was made with any of these will do. New work is marked with the last."""
    done = only(only(store.read("finished"), "step", [step]), "made_with", made_with)["video_id"]
    videos = without(without(present(store.read("videos")), "decoder", [IMPORTED]), "video_id", done)
    # A little work is still shared out.
    most_clips = min(clips_in_a_batch, (pc.sum(videos["clips"]).as_py() or 0) // FEWEST_BATCHES)
    for shard, here in by_shard(videos):
        for batch in in_batches(here.select(["video_id", "clips"]).to_pylist(), itemgetter("clips"), most_clips):
            yield Batch(step, made_with[-1], shard, [video["video_id"] for video in batch])


def keep(writer: Writer, batch: Batch, summary: RunSummary) -> None:
    done = [video_id for video_id in batch.video_ids if video_id not in batch.problems]
    report(summary, batch.step, len(done), list(batch.problems.values()))
    with writer.transaction():
        others = without(only(writer.store.read_shard("finished", batch.shard), "video_id", done), "step", [batch.step])
        marks = rows("finished", ({"video_id": v, "step": batch.step, "made_with": batch.made_with} for v in done))
        edits = {batch.step: Edit(done, [batch.rows])} if batch.rows is not None else {}
        writer.edit_committed(batch.shard, {**edits, "finished": Edit(done, [others, marks])})


def report(summary: RunSummary, step: str, done: int, problems: Sequence[str]) -> None:
    summary.count_step(step, made=done, waiting=len(problems))
    for problem in problems:
        summary.give_example(f"without_{step}", problem)
