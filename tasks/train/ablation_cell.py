"""Training and scoring one cell of an ablation."""

import json

import numpy as np

from reelmill.data_catalog import trec
from reelmill.data_catalog.store import Store, open_store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.training_settings import W2vvSettings
from reelmill.data_catalog.trec import DEPTH
from reelmill.models.w2vvpp.space import W2vvSpace
from reelmill.tasks.evaluate import recall
from reelmill.tasks.evaluate.avs import score_run
from reelmill.tasks.search.joined_features import joined_blocks
from reelmill.tasks.search.top_k import TopK
from reelmill.tasks.train import run, w2vvpp
from reelmill.tasks.train.ablation import Cell, collection_of
from reelmill.tasks.train.examples import videos_of
from reelmill.tasks.train.job import TrainingContext

PCA_DIM = 128


def run_cell(cell: Cell, context: TrainingContext) -> None:
    store = open_store(cell.job.catalog)
    learned = run.learn(cell.job, context)
    card = learned.card
    trainer = learned.trainer
    settings = cell.job.settings
    scores = dict(card.test)
    curves = {}
    if isinstance(trainer, w2vvpp.W2vvTrainer) and isinstance(settings, W2vvSettings):
        space = trainer.space(learned.arrays)
        test = cell.job.splits.test
        spaces = {"": space}
        if learned.arrays["video"].shape[1] > PCA_DIM and not settings.pca:
            spaces["PCA-128"] = space.with_pca(trainer.fit_pca(space, PCA_DIM))
        for name, each in spaces.items():
            ranks = trainer.ranks(each, test)
            curves[name] = recall.curve(ranks, len(videos_of(test)))
            scores |= {f"{name} R@10": w2vvpp.recalls(ranks)["R@10"]} if name else {}
        scores |= _inferred_aps(store, cell, space)
    last = card.history[-1]
    facts = {"epochs": last["epoch"], "seconds": last["seconds"], "stopped_by": card.stopped_by}
    result = {**facts, "scores": scores, "validation": card.validation, "curves": curves}
    store.side_files.write_whole(cell.result_file, json.dumps(result).encode())
    run.discard_checkpoint(cell.job)


def _inferred_aps(store: Store, cell: Cell, space: W2vvSpace) -> dict[str, float]:
    grid = cell.grid
    scores = {}
    for number, (topics_file, qrels_file) in enumerate(zip(grid.topics, grid.qrels, strict=True)):
        videos = collection_of(searchable(store, *cell.job.folders), grid, number, cell.job.splits)
        topics = trec.read_topics(topics_file)
        queries = space.encode_sentences(list(topics.values()))
        ids = list[str]()
        tops = [TopK(DEPTH) for _ in topics]
        for block in joined_blocks(store, cell.job.folders, videos):
            best = np.maximum.reduceat(space.project(block.vectors) @ queries.T, block.first_rows)
            for column, top in zip(best.T, tops, strict=True):
                rows = top.best_rows(column)
                top.add(len(ids) + rows, column[rows])
            ids += block.videos["video_id"].to_pylist()
        ranked = {t: {ids[row]: value for value, row in top.ranked()} for t, top in zip(topics, tops, strict=True)}
        scored = score_run(ranked, trec.read_qrels(qrels_file), source=topics_file, topic_prefix=grid.topic_prefix)
        name = topics_file.rpartition("/")[2].partition(".")[0]
        scores[f"infAP {name}" if f"infAP {name}" not in scores else f"infAP {name} {number + 1}"] = float(
            scored.values["infAP"].mean()
        )
    return scores
