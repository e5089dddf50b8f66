"""An ablation's cells: which there are, and which are finished."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import pyarrow as pa

from reelmill.data_catalog import trec
from reelmill.data_catalog.captions import read_video_list
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import only, without
from reelmill.data_catalog.side_files import TRAINING
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.text_file import read_bytes
from reelmill.data_catalog.training_settings import Kind, Variant
from reelmill.tasks.evaluate.avs import score_run
from reelmill.tasks.search.recipe_features import search_space
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.train.examples import Labels, Splits, read_splits, videos_of
from reelmill.tasks.train.job import TrainingJob, settle, stamps_of

PAPER_TEXTS = ("w2v", "gru", "bow", "bow-w2v", "bow-gru", "bow-w2v-gru")
PAPER_BERT = "bow-w2v-bert"  # only on all the features together


@dataclass(frozen=True)
class Grid:
    features: Sequence[str] = ()  # each may join several with +
    variants: Sequence[str] = ()  # text encoders, or Guided-DVTG's variants
    seeds: int = 3
    topics: Sequence[str] = ()
    qrels: Sequence[str] = ()
    collections: Sequence[str] = ()
    topic_prefix: str = ""


@dataclass(frozen=True)
class Cell:
    features: str
    variant: str
    job: TrainingJob
    grid: Grid
    judged_on: str  # a hash of the topics, judgements and collections

    @property
    def result_file(self) -> str:
        return f"{TRAINING}/{self.job.fingerprint(with_stopping=True)}{self.judged_on}.json"


def plan_cells(store: Store, kind: Kind, labels: Labels, grid: Grid, given: Mapping[str, Any]) -> list[Cell]:
    """Seed by seed, so that a grid that is cut short has every variant once."""
    if len(grid.topics) != len(grid.qrels) or len(grid.collections) not in (0, 1, len(grid.topics)):
        raise InputError("give --qrels once for each --topics, and --collection once for all or once for each")
    if not labels.test:
        raise InputError(
            "an ablation is scored on videos that it never saw; give --test a list of them, or their labels"
        )
    given = {key: value for key, value in given.items() if value is not None}
    cells = []
    for features, variant in _pairs(store, kind, grid):
        own = {"features": features or (), "text" if kind == "w2vvpp" else "variant": variant}
        settings, encoders = settle(store, kind, {**given, **own})
        names = "+".join(identity_of(encoder).name for encoder in encoders)
        cells.append(
            (features or names, settings.model_dump()["text" if kind == "w2vvpp" else "variant"], settings, encoders)
        )
    # Every cell gets the same videos: those that have all the features.
    splits = read_splits(store, labels, list({identity_of(e).name for *_, encoders in cells for e in encoders}))
    judged_on = _checked_topics(store, grid, splits)
    jobs = [
        Cell(f, v, TrainingJob(store.url, kind, kind, settings, used, splits, stamps_of(settings)), grid, judged_on)
        for f, v, settings, used in cells
    ]
    return [
        replace(cell, job=replace(cell.job, settings=cell.job.settings.model_copy(update={"seed": seed})))
        for seed in range(grid.seeds)
        for cell in jobs
    ]


def _pairs(store: Store, kind: Kind, grid: Grid) -> list[tuple[str, str]]:
    if kind == "guided-dvtg":
        has_space = search_space(store.manifest().newest) and not grid.features
        variants = grid.variants or [v for v in get_args(Variant) if v != "guided-fine" and (v != "joint" or has_space)]
        return list(itertools.product(grid.features or [""], variants))
    singles = list(grid.features) or [identity_of(e).name for e in settle(store, kind, {"text": "bow"})[1]]
    if grid.variants:
        return list(itertools.product(singles, grid.variants))
    together = "+".join(dict.fromkeys(part for features in singles for part in features.split("+")))
    return [*itertools.product(dict.fromkeys([*singles, together]), PAPER_TEXTS), (together, PAPER_BERT)]


def finished_result(store: Store, cell: Cell) -> dict[str, Any] | None:
    if not store.side_files.exists(cell.result_file):
        return None
    result = json.loads(store.side_files.read(cell.result_file))
    labels = {"features": cell.features, "variant": cell.variant, "seed": cell.job.settings.seed}
    return dict(labels | result)


def _checked_topics(store: Store, grid: Grid, splits: Splits) -> str:
    """A mismatch shows now, not after hours. Returns a hash of all that infAP depends on."""
    digest = hashlib.sha256(grid.topic_prefix.encode())
    for number, (topics, qrels) in enumerate(zip(grid.topics, grid.qrels, strict=True)):
        judged = trec.read_qrels(qrels)
        ids = collection_of(store.read("videos"), grid, number, splits)["video_id"].to_pylist()
        if not (known := set().union(*judged.values()).intersection(ids)):
            raise InputError(
                f"{qrels}: it judges none of the videos to be ranked; import them, or correct --collection"
            )
        anything = {topic: dict.fromkeys(known, 0.0) for topic in trec.read_topics(topics)}
        score_run(anything, judged, source=topics, topic_prefix=grid.topic_prefix)
        digest.update(repr((topics, read_bytes(topics), read_bytes(qrels), sorted(ids))).encode())
    return f"-{digest.hexdigest()[:12]}" if grid.topics else ""


def collection_of(videos: pa.Table, grid: Grid, number: int, splits: Splits) -> pa.Table:
    """Each video is a shot, as in published features. By default all compete but the labelled ones."""
    if grid.collections:
        return only(videos, "video_id", read_video_list(grid.collections[number % len(grid.collections)]))
    return without(videos, "video_id", videos_of([*splits.train, *splits.validation, *splits.test]))
