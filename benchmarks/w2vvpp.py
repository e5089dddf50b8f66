"""W2VV++ on Flickr8k: python benchmarks/w2vvpp.py WORK [grid gru bert best siglip speed]"""

import time

import numpy as np
import splits
from measure import reelmill, run_stages

RESNETS = "resnet50,resnet18,resnet50+resnet18"
# Chosen on the validation images. The paper's 2048 dimensions and rate of 1e-4 need 20 times the work.
SMALL = ["--dim", 512, "--learning-rate", 1e-3]


def labels(work, validation_captions=5):
    sizes = {"train": 5, "validation": validation_captions, "test": 5}
    files = {split: splits.flickr_captions(work, split, size) for split, size in sizes.items()}
    return ["--catalog", splits.flickr_catalog(work), *splits.split_options(files)]


def ablate(work, features, variants, seeds, *options):
    words = ["--word-vectors", splits.stand_in_word_vectors(work, 500)]
    grid = ["--features", features, "--variants", variants, "--seeds", seeds]
    report = reelmill("ablate", "w2vvpp", *labels(work), *words, *grid, *options).json
    print(report["tables"], report["folder"], flush=True)


def grid(work):
    ablate(work, RESNETS, "w2v,bow,bow-w2v", 3, *SMALL, "--epochs", 3)


def gru(work):
    ablate(work, RESNETS, "gru,bow-gru,bow-w2v-gru", 1, *SMALL, "--epochs", 3)


def bert(work):
    """One epoch, beside the same course without RoBERTa."""
    words = ["--word-vectors", splits.stand_in_word_vectors(work, 500)]
    course = [*labels(work, validation_captions=1), "--features", "resnet50+resnet18", *words, *SMALL, "--epochs", 1]
    for text, own in (("bow-w2v", []), ("bow-w2v-bert", ["--bert-learning-rate", 2e-5])):
        card = reelmill("train", "w2vvpp", *course, "--batch-size", 96, "--text", text, "--name", text, *own).json
        print(text, f"{card['history'][-1]['seconds']:.0f} s", card["test"], flush=True)


def best(work):
    tuned = ["--loss", "softmax", "--feature-dropout", 0.4, "--epochs", 12, "--patience", 3]
    ablate(work, "resnet50+resnet18", "bow-w2v", 2, *SMALL, *tuned)


def siglip(work):
    catalog = splits.flickr_catalog(work)
    test = splits.flickr_captions(work, "test")
    evaluate = ["evaluate", "retrieval", "--catalog", catalog, "--captions", test, "--frozen"]
    scores = {"zero-shot": reelmill(*evaluate).json}
    card = reelmill(
        "train",
        "w2vvpp",
        *labels(work, validation_captions=2),
        "--features",
        "siglip",
        "--name",
        "adapted",
        "--patience",
        3,
    ).json
    reelmill("use", "adapted", "--catalog", catalog)
    scores["trained"] = reelmill(*evaluate).json
    reelmill("rollback", "--catalog", catalog)
    print(f"{len(card['history'])} epochs in {card['history'][-1]['seconds']:.0f} s")
    for name, result in scores.items():
        print(
            name, {measure: round(result[measure], 4) for measure in ("R@1", "R@5", "R@10")}, result["intervals"]["R@1"]
        )


def speed(work):
    """An epoch of the paper's `bow` on ResNet-50, beside the same in plain PyTorch."""
    import torch
    from peers import dense_bow

    from reelmill.data_catalog.store import open_store
    from reelmill.tasks.train import run
    from reelmill.tasks.train.examples import Labels
    from reelmill.tasks.train.job import TrainingContext, plan_training

    files = {split: str(splits.flickr_captions(work, split)) for split in ("train", "validation")}
    given = Labels(files["train"], validation=files["validation"])
    job = plan_training(
        open_store(splits.flickr_catalog(work)), "w2vvpp", given, {"features": "resnet50", "epochs": 2}, None
    )
    learned = run.learn(job, TrainingContext(threads=(threads := torch.get_num_threads())))
    ours = np.diff([row["seconds"] for row in learned.card.history])[0]
    epoch = dense_bow.trainer(learned.trainer.train)
    began = time.perf_counter()
    epoch()
    theirs = time.perf_counter() - began
    print(f"{threads} threads: reelmill {ours:.1f} s an epoch, dense {theirs:.1f} s, {theirs / ours:.2f}x")


if __name__ == "__main__":
    run_stages(__doc__, grid, gru, bert, best, siglip, speed)
