"""Fidelity, training and speed on a GPU, with no Prefect, Dask or network: python benchmarks/gpu.py WORK [STAGE ...]

The weights are random and the footage is made up. `--cpu` goes through the same steps in miniature. It exits with 1 if
a vector is wrong or a training does not learn.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import checkout  # noqa: F401 (makes reelmill importable)
import made_footage
import numpy as np
import pyarrow.parquet as pq
import random_models
import torch

from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.models import extras
from reelmill.models.encoders import load_encoder
from reelmill.models.encoders.batcher import shared_batcher
from reelmill.models.runtime import cuda, hub, torch_lanes
from reelmill.models.runtime.machine import usable_cores
from reelmill.tasks.decode.clips import read_clips
from reelmill.tasks.decode.contract import Request
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.ingest.discover import discover
from reelmill.tasks.ingest.extract import ExtractConfig, WorkerContext, extract_batch
from reelmill.tasks.ingest.outcomes import Extracted
from reelmill.tasks.ingest.plan import Job
from reelmill.tasks.lifecycle.recipes import choose_recipe
from reelmill.tasks.search.recipe_features import to_extract
from reelmill.tasks.search.spaces import identity_of
from reelmill.tasks.train.examples import Labels
from reelmill.tasks.train.job import TrainingContext, plan_training
from reelmill.tasks.train.run import learn

LEAST_COSINE = {"auto": 0.999, "fp32": 0.99999}
CORES = usable_cores()
WORDS = "red green blue cat dog bird runs sleeps".split()


class Bench:
    def __init__(self, work: Path, *, small: bool) -> None:
        self.work = work
        self.small = small
        self.device = "cpu" if small else "cuda:0"
        self.failures = []
        for name in ("seed", "encoder", "truth"):
            setattr(self, name, cache(getattr(self, name)))

    def fidelity(self):
        """Stored vectors against torch in fp32 on the CPU, which is shown what the CPU decodes and crops."""
        for name in ("SigLIP 2", "ResNeXt-101", "ResNet-152", "C3D"):
            for precision in ("fp32",) if self.small else LEAST_COSINE:
                store, _ = self.extract(self.archive(files=1, loops=1), name, precision)
                self.check(f"{name}, precision {precision}", store, precision)

    def training(self):
        store, _ = self.extract(self.archive(files=24, loops=1), "SigLIP 2")
        names = [Path(path).name for path in store.read("videos")["path"].to_pylist()]
        rows = (f"{name},{WORDS[n % 3]} {WORDS[3 + n % 5]}\n" for n, name in enumerate(names))
        (captions := self.work / "captions.csv").write_text("video,caption\n" + "".join(rows))
        vectors = np.random.default_rng(0).normal(size=(len(WORDS), 16))
        lines = (" ".join([word, *map(str, vector)]) + "\n" for word, vector in zip(WORDS, vectors, strict=True))
        (words := self.work / "words.txt").write_text("".join(lines))
        models = {
            "w2vvpp": {"text": "bow-w2v-gru", "min_count": 1, "dim": 32 if self.small else 2048},
            "guided-dvtg": {"variant": "guided", "width": 1 / 32 if self.small else 1},
        }
        for kind, settings in models.items():
            settings |= {"word_vectors": str(words), "epochs": 2, "batch_size": 64}
            job = plan_training(store, kind, Labels(str(captions)), settings, None)
            ours, cpus = (
                [row["loss"] for row in learn(job, TrainingContext(CORES, device)).card.history]
                for device in (self.device, "cpu")
            )
            self.report(
                f"{kind}: losses {np.round(ours, 4)}, on the CPU {np.round(cpus, 4)}", np.allclose(ours, cpus, 0.02)
            )

    def speed(self):
        """From a ready model to Parquet. Decoder processes are started beforehand, as all night long they would be."""
        for keyframe_every, files, loops in [(50, 4 * CORES, 15), (250, 2 * CORES, 6)]:
            if self.small:
                files = loops = 2
            videos = self.archive(files=files, loops=loops, keyframe_every=keyframe_every)
            self.extract(self.archive(files=2 * CORES, loops=1 if self.small else 6), "SigLIP 2")
            store, seconds = self.extract(videos, "SigLIP 2")
            peer = [sys.executable, Path(__file__).parent / "peers" / "fp16_loop.py", videos, self.work / "peer"]
            peer_s = float(subprocess.check_output([*peer, self.encoder("SigLIP 2")["model"], self.device]))
            hours = files * loops * made_footage.SEED_S / 3600
            assert len(pq.read_table(self.work / "peer")) == len(store.read("clips"))
            print(
                f"{hours:.1f} hours, a keyframe every {keyframe_every} frames: {3600 * hours / seconds:,.0f} hours an "
                f"hour; the fp16 loop does {3600 * hours / peer_s:,.0f} ({peer_s / seconds:.2f}x)"
            )
            self.check("  its vectors", store, "auto", keyframe_every)

    def sizing(self):
        """What the model could do if it never waited, beside what these cores give it."""
        videos = self.archive(files=2, loops=1) if self.small else self.archive(files=2 * CORES, loops=6)
        for name in ("SigLIP 2", "ResNeXt-101", "ResNet-152", "C3D"):
            self.extract(self.archive(files=1, loops=1), name)
            store, seconds = self.extract(videos, name)
            fed = len(store.read("clips")) / seconds
            identity = identity_of(store.manifest().active.encoder)
            batcher = shared_batcher(identity, threads=CORES, device="cpu" if self.small else "gpu", exact=self.small)
            clip = next(read_clips(Request(str(self.seed(50)), (batcher.view,)))).inputs[batcher.view]
            clips = [clip] * (8 if self.small else 32 * batcher.batch_size)
            batcher.map(clips[: len(clips) // 8])
            began = time.perf_counter()
            batcher.map(clips)
            alone = len(clips) / (time.perf_counter() - began)
            print(f"{name}: {fed:,.0f} clips a second with {CORES} cores; the model alone takes {alone:,.0f}")

    def extract(self, videos: Path, encoder: str, precision: str = "auto"):
        """As a worker with a thread for each core does it, and the flow commits it."""
        shutil.rmtree(self.work / "catalog", ignore_errors=True)
        store = open_store(str(self.work / "catalog"))
        settings = {**self.encoder(encoder), "precision": "fp32" if self.small else precision}
        (file := self.work / "recipe.yaml").write_text(json.dumps({"encoder": settings, "device": "gpu"}))
        recipe = choose_recipe(store, str(file))
        jobs = [Job(file, may_be_known=False) for file in discover(str(videos), False).files]
        with open_writer(store, create_with=recipe) as writer, ThreadPoolExecutor(CORES) as threads:
            encoders = to_extract(store, recipe)
            config = ExtractConfig(store.url, recipe, encoders, writer.scratch, gpu=not self.small)
            began = time.perf_counter()
            batches = [jobs[start : start + 2] for start in range(0, len(jobs), 2)]
            results = threads.map(lambda batch: extract_batch(batch, config, WorkerContext(CORES)), batches)
            outcomes = [outcome for result in results for outcome in result.outcomes]
            assert [type(outcome) for outcome in outcomes] == [Extracted] * len(jobs), outcomes
            with writer.transaction():
                writer.put_manifest(store.manifest().model_copy(update={"encoders": encoders}))
            commit(writer, outcomes)
            return store, time.perf_counter() - began

    def check(self, title, store, precision, keyframe_every=50):
        identity = identity_of(store.manifest().active.encoder)
        table = pq.read_table(f"{store.url}/features/{identity.name}")
        stored = np.stack(table["vector"].to_numpy()).astype(np.float64)
        truth = self.truth(identity, keyframe_every)
        truth = truth[table["clip"].to_numpy() % len(truth)]
        cosine = ((stored * truth).sum(axis=1) / np.linalg.norm(stored, axis=1)).min()
        self.report(f"{title}: the lowest cosine of {len(stored):,} is {cosine:.6f}", cosine >= LEAST_COSINE[precision])

    def report(self, line, is_right):
        print(line + ("" if is_right else "  WRONG"))
        self.failures += [] if is_right else [line]

    def truth(self, identity, keyframe_every):
        encoder = load_encoder(identity)
        *clips, _ = read_clips(Request(str(self.seed(keyframe_every)), (encoder.view,), exact=True))
        torch.set_num_threads(CORES)
        return torch_lanes.on_cpu(encoder.tower, encoder.view)([clip.inputs[encoder.view] for clip in clips])

    def seed(self, keyframe_every):
        return made_footage.seed(self.work / f"seed-{keyframe_every}.mp4", 72 if self.small else 1080, keyframe_every)

    def archive(self, *, files, loops, keyframe_every=50):
        folder = self.work / f"videos-{files}-{loops}-{keyframe_every}"
        if not folder.exists():
            made_footage.archive(folder, self.seed(keyframe_every), files, loops)
        return folder

    def encoder(self, name):
        """The two ResNets see ten crops, as in the W2VV++ paper."""
        torch.manual_seed(0)
        folder = self.work / name.replace(" ", "-")
        if name == "SigLIP 2":
            return {"family": "siglip", "model": str(random_models.siglip(folder, small=self.small))}
        if name == "C3D":
            return {"family": "c3d", "model": str(random_models.c3d_checkpoint(folder, small=self.small))}
        architecture = {"ResNeXt-101": "resnext101_32x4d", "ResNet-152": "resnet152"}[name]
        made = random_models.convnet(folder, "test_resnet" if self.small else architecture)
        return {"family": "timm", "model": str(made), "crops": 10}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a new scratch folder, with room for 25 GB")
    parser.add_argument("stages", nargs="*", default=["fidelity", "training", "speed", "sizing"])
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True)
    os.environ["REELMILL_CACHE"] = str(arguments.work.absolute() / "cache")
    extras.MODULES["torch"] = ("torch", "transformers", "timm")  # the rest of that extra serves other models
    hub.quiet_transformers()
    sys.stdout.reconfigure(line_buffering=True)
    bench = Bench(arguments.work.absolute(), small=arguments.cpu)
    print(f"{'No GPU' if arguments.cpu else cuda.name_of(bench.device)}, {CORES} cores, torch {torch.__version__}")
    for stage in arguments.stages:
        began = time.perf_counter()
        getattr(bench, stage)()
        print(f"({stage} took {time.perf_counter() - began:.0f} s)")
    return bool(bench.failures)


if __name__ == "__main__":
    sys.exit(main())
