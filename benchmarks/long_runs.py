"""The paper's network where its steps of 16 clips are fine enough: python benchmarks/long_runs.py WORK

This is the stitched benchmark on SigLIP's features of MSR-VTT, played eight times slower, so that a run has 16 to 40
clips. The score is the share of the five chosen clips that are from the sentence's own video.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import splits
from measure import run_stages

from reelmill.data_catalog.store import open_store
from reelmill.models.guided_dvtg.picker import Picker
from reelmill.tasks.evaluate.statistics import interval, paired_p
from reelmill.tasks.train import dvtg
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import discard_checkpoint, learn

VARIANTS = ("guided", "guided-fine", "in-fcsn", "fcsn")
SETTINGS = {"width": 0.25, "learning_rate": 1e-3, "epochs": 15, "patience": 4}
SLOWER = 8
DRAWS = 5


def precisions(catalog, labels, words, variant):
    """For each test query."""

    class Slowed(dvtg.Samples):
        def get(self, *arguments, **options):
            sample = super().get(*arguments, **options)
            truth = {SLOWER * clip + repeat for clip in sample.choices[0] for repeat in range(SLOWER)}
            return dvtg.Sample(sample.clips.repeat(SLOWER, axis=0), [truth])

    dvtg.Samples = Slowed  # in this process, which trains one model
    store = open_store(catalog)
    job = plan_training(store, "guided-dvtg", labels, {"variant": variant, "word_vectors": words, **SETTINGS}, None)
    learned = learn(job, TrainingContext())
    discard_checkpoint(job)
    picker = Picker(variant, learned.arrays)
    test = Slowed(store, job.folders, job.splits.test)
    random = np.random.default_rng(0)
    shares = []
    for row, sentence in enumerate(picker.encode_sentences([example.caption.text for example in job.splits.test])):
        for sample in (test.get(row, random, varied=False) for _ in range(DRAWS)):
            ranked = np.argsort(-picker.odds(sample.clips.astype(np.float32), sentence), kind="stable")
            shares.append(np.isin(ranked[:5], list(sample.choices[0])).mean())
    return np.reshape(shares, (-1, DRAWS)).mean(axis=1), len(learned.card.history)


def compare(work):
    files = {split: str(splits.msrvtt_captions(work, split)) for split in splits.MSRVTT_VIDEOS}
    labels = Labels(files["train"], validation=files["validation"], test=files["test"])
    train = partial(precisions, splits.msrvtt_catalog(work), labels, str(splits.stand_in_word_vectors(work, 300)))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = dict(zip(VARIANTS, pool.map(train, VARIANTS), strict=True))
    for variant, (shares, epochs) in results.items():
        queries = range(len(shares))
        p = paired_p(shares - results["guided"][0], queries)
        print(f"{variant}: {shares.mean():.3f} {np.round(interval(shares, queries), 3)}, {epochs} epochs; p = {p:.2g}")


if __name__ == "__main__":
    run_stages(__doc__, compare)
