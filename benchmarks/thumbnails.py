"""Thumbnails: python benchmarks/thumbnails.py WORK [joint fcsn choosing rendering]"""

import shutil
import statistics
import time

import av
import numpy as np
import splits
from measure import FILM, ffmpeg, reelmill, run_stages

from reelmill import Catalog
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.stored_features import searchable
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.thumbnails.choosing import ClipSequence, chooser_of, clip_sequences
from reelmill.tasks.thumbnails.render import render
from reelmill.tasks.thumbnails.selection import Run, Selection


def labels(work):
    return splits.split_options({split: splits.msrvtt_captions(work, split) for split in splits.MSRVTT_VIDEOS})


def joint(work):
    """The stitched benchmark as the product scores it: with flawed clips and repeated pictures left out."""
    shutil.rmtree(catalog := work / "msrvtt-trained", ignore_errors=True)
    where = "--catalog", shutil.copytree(splits.msrvtt_catalog(work), catalog)

    def score(name, kind=None, *options):
        if kind:
            card = reelmill("train", kind, *labels(work), *where, "--name", name, *options).json
            print(f"{name}: validation {card['validation']}, test {card['test']}")
            reelmill("use", name, *where)
        methods = reelmill("evaluate", "stitched", "--captions", splits.msrvtt_captions(work, "test"), *where).json
        for method, scores in methods["methods"].items():
            print(
                f"  {method}: F1 {scores['F1']:.3f} {np.round(scores['intervals']['F1'], 3)}, IoU {scores['IoU']:.3f}",
                flush=True,
            )

    score("zero-shot")
    score("joint", "guided-dvtg", "--epochs", 8)
    reelmill("rollback", *where)
    score("adapted", "w2vvpp", "--epochs", 8)
    score("joint-adapted", "guided-dvtg", "--epochs", 8)


def fcsn(work):
    variants = "fcsn,in-fcsn,in-fcsn-fixed,in-fcsn-concat,in-fcsn-concat-fixed,guided,guided-no-aux,guided-unsupervised"
    options = ["--word-vectors", splits.stand_in_word_vectors(work, 300), "--width", 0.125, "--learning-rate", 1e-3]
    grid = ["--variants", variants, "--seeds", 1, "--epochs", 3, "--catalog", splits.msrvtt_catalog(work)]
    print(reelmill("ablate", "guided-dvtg", *labels(work), *options, *grid).json["tables"])


def choosing(work):
    for folder in (splits.msrvtt_catalog(work), work / "msrvtt-trained"):
        store = open_store(folder)
        chooser = chooser_of(store, recipes.choose_recipe(store, None))
        videos = searchable(store, *chooser.features).slice(0, 40)
        reel = ClipSequence.joined([reel for *_, reel in clip_sequences(store, chooser.features, videos)])[:120]
        (sentence,) = encode_texts(store, chooser.text, ["a man is cooking"])
        print(f"{chooser.method}: {1000 * median_s(lambda: chooser.choose(reel, sentence), 200):.2f} ms")  # noqa: B023


def rendering(work):
    """The same five clips of the film, from its first minute and from the end of an hour of it."""
    spans = [(start, start + 2) for start in (6, 18, 28, 42, 52)]
    out = work / "preview.mp4"
    ffmpeg("-i", FILM, "-t", 60, "-an", "-c", "copy", minute := work / "minute.mp4")
    ffmpeg("-stream_loop", 59, "-i", minute, "-c", "copy", hour := work / "hour.mp4")
    for path, copies in ((minute, 1), (hour, 60)):
        with av.open(path) as container:
            duration_s = container.duration / 1e6
        own = [(start + (offset := duration_s * (copies - 1) / copies), end + offset) for start, end in spans]
        inputs = [word for start, _ in own for word in ("-ss", start, "-t", 2, "-i", path)]
        filters = ["-filter_complex", "concat=n=5:v=1:a=0,fps=24,scale=640:-2", "-an", "-movflags", "+faststart"]
        selection = Selection([Run(span, span[:1]) for span in own], (0, duration_s))
        ours = median_s(lambda: out.write_bytes(render(str(path), duration_s, selection, "mp4")[0]), 5)  # noqa: B023
        theirs = median_s(lambda: ffmpeg(*inputs, *filters, "-preset", "veryfast", "-crf", 26, out), 5)  # noqa: B023
        print(f"{path.stem}: reelmill {ours:.2f} s, ffmpeg {theirs:.2f} s")
    shutil.rmtree(catalog := work / "minute-catalog", ignore_errors=True)
    reelmill("run", minute, "--catalog", catalog)
    in_python = median_s(lambda: Catalog(catalog).thumbnail("minute", out=out), 5)
    command = reelmill("thumbnail", "minute", "--out", out, "--catalog", catalog).seconds
    print(f"choosing too: {in_python:.2f} s in Python, {command:.2f} s as a command")


def median_s(work, times):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(times))


if __name__ == "__main__":
    run_stages(__doc__, joint, fcsn, choosing, rendering)
