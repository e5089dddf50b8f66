"""Recipes that train, each as one command: python benchmarks/recipes.py WORK [lightweight adapt pca paper]

But for `paper`, they learn from ten captions for each of MSR-VTT's first 700 videos, and are scored on the last 300.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import random_models
import services
import skimage.data
import splits
from measure import ffmpeg, reelmill, run_stages
from PIL import Image

from reelmill import Catalog
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.word_vectors import read_word_vectors
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import learn

STAND_INS = "features: {resnext: timm/resnet18.a1_in1k, resnet: timm/resnet50.a1_in1k}\n"


def captions(work):
    pd.concat(splits.msrvtt_table(split, 10) for split in ("train", "validation")).to_csv(work / "700.csv", index=False)
    return work / "700.csv"


def resnet_catalog(work):
    """The features alone, so that each training does not extract them again."""
    if not (catalog := work / "msrvtt-resnets").exists():
        (recipe := work / "features.yaml").write_text(f"extends: lightweight\n{STAND_INS}")
        reelmill("run", splits.MSRVTT / "videos", "--recipe", recipe, "--catalog", catalog)
    return catalog


def copy_of(catalog, copy):
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(catalog, copy)


def night(work, name, recipe, catalog, *options):
    test = splits.msrvtt_captions(work, "test")
    scored = f"benchmarks: [{{name: search, captions: {test}}}, {{name: stitched, kind: stitched, captions: {test}}}]"
    (file := work / f"{name}.yaml").write_text(recipe + scored)
    run = reelmill("run", splits.MSRVTT / "videos", "--recipe", file, "--catalog", catalog, *options)
    print(f"{name}: {run.seconds:.0f} s", *run.json["notes"], sep="\n  ")
    for score in run.json["scores"]:
        if score["measure"] in ("R@1", "R@10", "F1"):
            print("  {method} {measure}: {value:.3f} ({low:.3f} to {high:.3f})".format(**score), flush=True)


def lightweight(work):
    catalog = copy_of(resnet_catalog(work), work / "lightweight")
    night(work, "lightweight", f"extends: lightweight\n{STAND_INS}", catalog, "--sentences", captions(work))


def adapt(work):
    catalog = copy_of(splits.msrvtt_catalog(work), work / "adapted")
    night(work, "zero-shot", "", catalog)
    night(work, "adapted", "adapt: true\n", catalog, "--sentences", captions(work))
    print(reelmill("evaluate", "compare", "zero-shot", "adapted", "--catalog", catalog).json)


def pca(work):
    """The paper's loss on ResNet-50 alone, on validation data."""
    store = open_store(resnet_catalog(work))
    published = {"features": "resnet", "loss": "margin", "feature_dropout": 0, "min_count": 5}
    for rate, epochs in [(1e-4, 1), (1e-4, 2), (1e-4, 20), (1e-3, 20)]:
        settings = published | {"learning_rate": rate, "epochs": epochs}
        job = plan_training(store, "w2vvpp", Labels(str(captions(work))), settings, None)
        learned = learn(job, TrainingContext(threads=2))
        trainer = learned.trainer
        whole = trainer.space({name: array for name, array in learned.arrays.items() if "pca" not in name})
        papers = trainer.fit_pca(whole, 128)
        spaces = {"whole": whole, "the paper's PCA": whole.with_pca(papers), "ours": trainer.space(learned.arrays)}
        ranks = {name: trainer.ranks(space, job.splits.validation) for name, space in spaces.items()}
        figures = ", ".join(f"{name} {np.mean(r <= 1):.3f} / {np.mean(r <= 10):.3f}" for name, r in ranks.items())
        print(
            f"rate {rate}, {epochs} epochs, a mean of length {np.linalg.norm(papers.mean):.2f}: {figures}", flush=True
        )


def paper(work):
    """The nightly deployment, on the real architectures with random weights, and on pans across four photographs."""
    shutil.rmtree(home := work / "paper", ignore_errors=True)
    (videos := home / "videos").mkdir(parents=True)
    random = np.random.default_rng(0)
    rows = ["video,caption"]
    for number in range(40):
        name = ("cat", "astronaut", "coffee", "rocket")[number % 4]
        Image.fromarray(getattr(skimage.data, name)()).resize((480, 360)).save(photo := home / f"{name}.png")
        left, top = random.integers(60, size=2)
        pan = f"crop=400:300:{left}+5*t:{top}"
        ffmpeg("-loop", 1, "-r", 8, "-i", photo, "-t", 4, "-vf", pan, "-pix_fmt", "yuv420p", videos / f"{number}.mp4")
        rows += [f"{number}.mp4,{words} {name}" for words in ("a picture of the", "we see the", "a pan across the")]
    (sentences := home / "captions.csv").write_text("\n".join(rows))
    words, vectors = read_word_vectors(str(splits.stand_in_word_vectors(work, 300)), frozenset())
    with zipfile.ZipFile(glove := home / "glove.840B.300d.zip", "w") as file:
        lines = (f"{word} {' '.join(map(str, vector))}\n" for word, vector in zip(words, vectors, strict=True))
        file.writestr("glove.840B.300d.txt", "".join(lines))
    features = {
        "resnext": random_models.convnet(home / "resnext", "resnext101_32x8d"),
        "resnet": random_models.convnet(home / "resnet", "resnet152"),
        "c3d": random_models.c3d_checkpoint(home / "c3d.pickle", small=False),
    }
    settings = {"extends": "paper", "features": features, "index": {"train": {"word_vectors": glove}}}
    (recipe := home / "paper.yaml").write_text(json.dumps(settings, default=str))
    catalog = Catalog(home / "catalog")
    with services.deployments(home) as deployed:
        where = {"sources": [str(videos)], "catalog": str(home / "catalog")}
        deployed("catalog/nightly", recipe=str(recipe), sentences=str(sentences), **where)
    print({key: catalog.status()["runs"][0][key] for key in ("steps_s", "notes")})
    print([Path(hit["path"]).stem for hit in catalog.search("we see the cat", by="video")])


if __name__ == "__main__":
    run_stages(__doc__, lightweight, adapt, pca, paper)
