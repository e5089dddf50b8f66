"""One training, from its job to a model in the catalog."""

from dataclasses import dataclass

import numpy as np
import torch

from reelmill.data_catalog.model_store import Card, save_model
from reelmill.data_catalog.side_files import TRAINING
from reelmill.data_catalog.store import open_store
from reelmill.models.runtime import cuda
from reelmill.tasks.report import plots
from reelmill.tasks.train import loop
from reelmill.tasks.train.dvtg import DvtgTrainer
from reelmill.tasks.train.examples import videos_of
from reelmill.tasks.train.job import TrainingContext, TrainingJob
from reelmill.tasks.train.verdict import judged
from reelmill.tasks.train.w2vvpp import W2vvTrainer


@dataclass(frozen=True)
class Learned:
    trainer: W2vvTrainer | DvtgTrainer
    arrays: dict[str, np.ndarray]
    card: Card


def learn(job: TrainingJob, context: TrainingContext) -> Learned:
    store = open_store(job.catalog)
    device = cuda.opened(context.device)
    # The joint network is too small to share out, and on a busy machine its threads would only wait for each other.
    torch.set_num_threads(1 if getattr(job.settings, "variant", None) == "joint" else context.threads)
    torch.set_flush_denormal(True)  # an optimiser's averages decay into them, and they are a hundred times slower
    try:
        trainer = (W2vvTrainer if job.kind == "w2vvpp" else DvtgTrainer)(store, job, device, context)
        setup = trainer.setup()
        record = loop.train(setup, job.settings, store.side_files, _checkpoint(job), context)
    finally:
        torch.set_flush_denormal(False)
    arrays = setup.export()
    best = record.history[record.best]
    scores = {name: value for name, value in best.items() if name not in ("epoch", "seconds", "loss")}
    card = Card(
        name=job.name,
        kind=job.kind,
        features=list(job.features),
        settings=job.settings.model_dump(mode="json"),
        data=job.splits.counts() | {"left_for_time": len(job.splits.train) - setup.examples},
        asked=job.asked,
        validation=trainer.score(arrays, job.splits.validation) if {"pca_axes", "hub_bank"} & arrays.keys() else scores,
        test=trainer.score(arrays, job.splits.test) if job.splits.test else {},
        zero_shot=trainer.zero_shot() if isinstance(trainer, W2vvTrainer) else {},
        history=record.history,
        stopped_by=record.stopped_by,
    )
    return Learned(trainer, arrays, card)


def train_model(job: TrainingJob, context: TrainingContext) -> Card:
    learned = learn(job, context)
    plot = plots.training(learned.card.history)
    store = open_store(job.catalog)
    card = judged(store, job, learned.card, learned.arrays)
    card = save_model(store, card, learned.arrays, plot, videos_of(job.splits.train), videos_of(job.splits.validation))
    discard_checkpoint(job)
    return card


def discard_checkpoint(job: TrainingJob) -> None:
    open_store(job.catalog).side_files.delete(_checkpoint(job))


def _checkpoint(job: TrainingJob) -> str:
    return f"{TRAINING}/{job.fingerprint(with_stopping=False)}.checkpoint"
