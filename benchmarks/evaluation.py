"""How long scoring takes: the 2021 run by infAP, and 1,000 captions over a million clips."""

import argparse
import shutil
import statistics
from pathlib import Path

import pandas as pd
from measure import DATA, describe_machine, reelmill
from synthetic import fill

from reelmill.data_catalog.store import open_store
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.search.spaces import encode_texts

VIDEOS = 25_000
CLIPS = 40

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder, with 4 GB free")
    folder = parser.parse_args().work / "evaluation"
    describe_machine()
    avs = ("--qrels", DATA / "trecvid-avs" / "avs.qrels.main.tv21", "--run", DATA / "trecvid-avs" / "run_RUCMM.txt")
    print(f"infAP: {statistics.median(reelmill('evaluate', 'avs', *avs).seconds for _ in range(5)):.2f} s", flush=True)

    shutil.rmtree(folder, ignore_errors=True)
    fill(folder / "catalog", folder / "archive", VIDEOS, CLIPS, jpeg_bytes=1)
    captions = pd.read_csv(DATA / "msrvtt" / "MSRVTT_JSFUSION_test.csv")[["sentence"]]
    captions.assign(video=[f"video{row * 25}" for row in captions.index]).to_csv(folder / "captions.csv", index=False)
    store = open_store(folder / "catalog")
    encode_texts(store, encoder_of(store.manifest().active), list(captions.sentence))  # the commands find them cached
    for by in ("video", "clip"):
        run = reelmill(
            "evaluate", "retrieval", "--catalog", folder / "catalog", "--captions", folder / "captions.csv", "--by", by
        )
        print(
            f"R@k by {by}: {run.seconds:.1f} s beyond encoding, in {run.peak_gib:.2f} GiB",
            flush=True,
        )
    shutil.rmtree(folder)
