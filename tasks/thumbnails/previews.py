"""Rendering every stored thumbnail into `previews/<video id>/`."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, present, without
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import IMPORTED, PREVIEWS, rows
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.steps import finished
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.one_thumbnail import rendered
from reelmill.tasks.thumbnails.picks import Subject, has_chooser, saved_queries

PREVIEWS_IN_A_BATCH = 16


@dataclass
class Batch:
    shard: str
    thumbnails: list[dict[str, Any]]
    made: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


def outdated(store: Store, recipe: Recipe) -> Iterator[Batch]:
    if not recipe.previews or not has_chooser(recipe):
        return
    videos = without(present(store.read("videos")), "decoder", [IMPORTED])
    wanted = only(
        only(store.read("thumbnails"), "video_id", videos["video_id"]), "model", [chooser_of(store, recipe).name]
    )
    wanted = wanted if recipe.previews.videos else only(wanted, "sentence", saved_queries(recipe))
    wanted = wanted.filter(pc.invert(pc.ends_with(wanted["preview"].fill_null(""), f".{recipe.previews.format}")))
    for shard, here in by_shard(wanted):
        for start in range(0, len(here), PREVIEWS_IN_A_BATCH):
            yield Batch(shard, here.slice(start, PREVIEWS_IN_A_BATCH).to_pylist())


def render_batch(store: Store, recipe: Recipe, batch: Batch) -> Batch:
    assert recipe.previews
    kind, chooser, done = recipe.previews.format, chooser_of(store, recipe), Batch(batch.shard, [])
    for row in batch.thumbnails:
        name, subject = f"{_stem(row)}.{kind}", Subject(*(row[key] for key in Subject._fields))
        try:
            if not store.folder.exists(name):
                store.folder.write_whole(name, rendered(store, chooser, subject, row["clips"], kind, recipe.limits))
            done.made.add(name)
        except (InputError, OSError) as error:
            done.problems.append(str(error))
    return done


def keep(writer: Writer, batch: Batch, summary: RunSummary) -> None:
    finished.report(summary, "previews", len(batch.made), batch.problems)
    store, made = writer.store, {name.rpartition(".")[0]: name for name in batch.made}
    video_ids = {name.split("/")[1] for name in made}
    with writer.transaction():
        stored = only(store.read_shard("thumbnails", batch.shard), "video_id", video_ids).to_pylist()
        updated = [{**row, "preview": made.get(_stem(row), row["preview"])} for row in stored]
        writer.edit_committed(batch.shard, {"thumbnails": Edit(video_ids, [rows("thumbnails", updated)])})
        # What no row points to, or is about to, is of an earlier choice or of a video that was removed meanwhile.
        in_use = {row["preview"] or _stem(row) for row in updated}
        for name in (f"{PREVIEWS}/{v}/{file}" for v in video_ids for file in store.folder.listing(f"{PREVIEWS}/{v}")):
            if name.split("/")[2].startswith("preview-") and not {name, name.rpartition(".")[0]} & in_use:
                store.folder.delete(name)


def _stem(row: dict[str, Any]) -> str:
    shows = repr([row[key] for key in ("start_s", "end_s", "sentence", "clips")])
    return f"{PREVIEWS}/{row['video_id']}/preview-{hashlib.sha256(shows.encode()).hexdigest()[:12]}"
