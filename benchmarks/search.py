"""Search beside faiss and LanceDB: python benchmarks/search.py WORK [build engine peers http growth]"""

import argparse
import itertools
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import splits
import synthetic
from measure import DATA, REELMILL, describe_machine, measure, reelmill
from services import served

from reelmill.data_catalog.store import open_store
from reelmill.models.ranking import temporal
from reelmill.tasks.search import index, index_files
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.search.spaces import encode_texts

# As in V3C1.
CLIPS_IN_A_VIDEO = 154
CLIPS_IN_A_SHOT = 4
TOP = 1000
RECALL_AT = 100
RECALL = 0.99


def vbs_queries() -> list[str]:
    tasks = json.loads((DATA / "vbs" / "VBS_TextualQueries_19-24.json").read_text())
    return [" ".join(task["hints"][-1].split()) for task in tasks]


class Bench:
    def __init__(self, work: Path, clips: int) -> None:
        self.work = work
        self.clips = clips
        self.folder = work / f"search-{clips}"
        self.catalog = self.folder / "catalog"
        self.texts = vbs_queries() + list(pd.read_csv(splits.msrvtt_captions(work, "test")).sentence[:63])

    def build(self) -> None:
        """Each shot blends two real clips, and each clip moves from it as two real clips did from their neighbours."""
        real = open_corpus(open_store(splits.msrvtt_catalog(self.work)))
        anchors = real.vectors(np.arange(real.size))
        moves = np.diff(anchors, axis=0)[real.clips_after[:-1] > 0]
        strays = anchors - anchors.mean(axis=0)

        def vectors(random, clips):
            shot = np.arange(clips) // CLIPS_IN_A_SHOT
            near = (random.integers(len(anchors)) + random.integers(30, size=shot[-1] + 1)) % len(anchors)
            shots = anchors[near] + 0.5 * strays[random.integers(len(anchors), size=len(near))]
            return shots[shot] + 0.35 * moves[random.integers(len(moves), size=(2, clips))].sum(axis=0)

        files = self.clips // CLIPS_IN_A_VIDEO
        for name, count, first in (("catalog", files - 50, 0), ("50 more videos", 50, files - 50)):
            began = time.perf_counter()
            synthetic.fill(self.catalog, self.folder / "archive", count, CLIPS_IN_A_VIDEO, 0, vectors, first)
            print(f"{name}: committed and indexed in {time.perf_counter() - began:.1f} s", flush=True)

    def open(self, *, with_truth: bool = True) -> None:
        began = time.perf_counter()
        self.corpus = corpus = open_corpus(open_store(self.catalog))
        print(f"{corpus.size:,} clips, opened in {time.perf_counter() - began:.2f} s", flush=True)
        self.queries = encode_texts(corpus.store, corpus.encoder, self.texts)
        vectors = dict(zip(self.texts, self.queries, strict=True))
        self.searcher = Engine(corpus, vectors=vectors)
        if with_truth:
            self.exact = corpus.over(np.arange(corpus.size), lambda v: v @ self.queries.T).T
            self.truths = [best_of(scores) for scores in self.exact]

    def growth(self) -> None:
        """Nine copies of the index, as one. Their Parquet is only linked, since search never reads it."""
        original = open_store(self.catalog)
        self.catalog = self.folder / "ninefold"
        encoder = encoder_of(original.manifest().active).name
        shutil.rmtree(self.catalog, ignore_errors=True)
        shutil.copytree(original.url, self.catalog, copy_function=os.link, ignore=shutil.ignore_patterns("_index"))
        files = index_files.segments(original, index.index_of(encoder))
        features = self.catalog / "features" / encoder
        for copy, shard in itertools.product(range(1, 9), original.shards(f"features/{encoder}")):
            os.link(features / f"{shard}.parquet", features / f"{int(shard) + 8000 * copy:06d}.parquet")
        for name, source in zip(
            index_files.segments(open_store(self.catalog), index.index_of(encoder)), itertools.cycle(files)
        ):
            (self.catalog / name).parent.mkdir(parents=True)
            shutil.copyfile(Path(original.url, source), self.catalog / name)
        os.sync()
        self.open(with_truth=False)
        texts = self.texts
        rank = self.searcher.rank
        self.timed("top 1000", lambda n: rank(Query.plain(texts[n], top=TOP)))
        self.timed("temporal", lambda n: rank(Query.plain(texts[n], texts[n - 1], top=TOP)), warm=4)
        print_memory(psutil.Process())
        shutil.rmtree(self.catalog)

    def engine(self) -> None:
        self.open()
        corpus = self.corpus
        engine = self.searcher
        texts = self.texts
        self.timed("top 1000", lambda n: engine.rank(Query.plain(texts[n], top=TOP))[0], self.truths)
        self.timed("top 100", lambda n: engine.rank(Query.plain(texts[n], top=RECALL_AT))[0], self.truths)
        self.timed("top 1000 as results", lambda n: engine.search(Query.plain(texts[n], top=TOP)))
        self.timed(
            "3 a video, 1 a shot", lambda n: engine.rank(Query.plain(texts[n], top=TOP, per_video=3, per_shot=1))
        )
        self.timed("10 videos", lambda n: engine.rank(Query.plain(texts[n], by="video")))
        chains = [
            best_of(temporal.chain(1 + self.exact[[n, n - 1]], corpus.clips_after, temporal.CONTEXT, [False] * 2))
            for n in range(len(texts))
        ]
        self.timed(
            "temporal",
            lambda n: engine.rank(Query.plain(texts[n], texts[n - 1], top=TOP))[0],
            chains,
        )
        shown = [engine.search(Query.plain(text, top=64)) for text in texts]
        rounds = [[{"liked": hits[20:23], "shown": hits}] for hits in shown]
        self.timed("feedback", lambda n: engine.rank(Query.plain(texts[n], top=TOP, feedback=rounds[n])))
        self.timed("map", lambda n: engine.map(Query.plain(texts[n])))
        self.timed("sketch", lambda n: engine.rank(Query(q="colour:red@top-left", steps=[{"text": texts[n]}], top=TOP)))

    def peers(self) -> None:
        from peers import vector_indexes

        self.open()
        self.timed("reelmill", lambda n: self.searcher.rank(Query.plain(self.texts[n], top=TOP))[0], self.truths)
        for name, settings, search in vector_indexes.each(self.folder, self.corpus):
            for setting in settings:
                if (
                    self.timed(
                        f"{name} {setting}", lambda n, s=setting, f=search: f(self.queries[n], TOP, s), self.truths, 4
                    )
                    >= RECALL
                ):
                    break

    def http(self) -> None:
        print(f"--help: {min(measure([*REELMILL, '--help']).seconds for _ in range(3)):.2f} s")
        cold = [reelmill("search", "a dog", "--catalog", self.catalog).seconds for _ in range(3)]
        print(f"cold search: {min(cold):.2f} s")
        with served(self.catalog) as client:

            def ask(text):
                began = time.perf_counter()
                status = client.post("/api/search", json={"steps": [{"text": text}], "top": TOP}).status_code
                return 1000 * (time.perf_counter() - began), status != 200

            ask("a first query, which waits for the model")
            for users, ending in ((1, ""), (8, " today")):  # the server remembers a text's vector
                with ThreadPoolExecutor(users) as pool:
                    times, errors = zip(*pool.map(ask, [text + ending for text in vbs_queries()]), strict=True)
                print(f"{users} at once: {spread(times)}, {sum(errors)} errors")
            print_memory(psutil.Process(client.server_pid))

    def timed(self, name, search, truths=None, warm=None) -> float:
        for number in range(warm or len(self.texts)):
            search(number)
        times = []
        recalls = []
        for number in range(len(self.texts)):
            began = time.perf_counter()
            found = search(number)
            times.append(1000 * (time.perf_counter() - began))
            recalls.append(np.isin(truths[number], found[:RECALL_AT]).mean() if truths else np.nan)
        recall = f", recall@100 {np.mean(recalls):.4f}" if truths else ""
        print(f"{name}: {spread(times)}{recall}", flush=True)
        return np.mean(recalls)


def print_memory(process: psutil.Process) -> None:
    memory = process.memory_info()
    print(f"resident: {memory.rss / 2**30:.3f} GiB, of which mapped files {memory.shared / 2**30:.2f}")


def spread(times) -> str:
    return f"median {np.median(times):.1f} ms, p95 {np.quantile(times, 0.95):.1f} ms"


def best_of(scores: np.ndarray) -> np.ndarray:
    return np.argpartition(-scores, RECALL_AT)[:RECALL_AT]


def main(description, kind, stages):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path)
    parser.add_argument("stages", nargs="*", default=stages)
    parser.add_argument("--clips", type=int, default=1_150_000)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    describe_machine()
    bench = kind(arguments.work.absolute(), arguments.clips)
    for stage in arguments.stages:
        getattr(bench, stage)()


if __name__ == "__main__":
    main(__doc__, Bench, ["build", "engine", "peers", "http", "growth"])
