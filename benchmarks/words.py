"""Search over words: its speed on ten million lines, and what it does to ranking on MSR-VTT.

python benchmarks/words.py WORK [speed | ranking | weak]

SHARDS=1 puts all the lines of `speed` in one file.
`ranking` and `weak` use the catalog of MSR-VTT in WORK/msrvtt, and extract it if it is not there.
"""

import csv
import math
import os
import shutil
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import synthetic
from measure import DATA, run_stages
from measure import reelmill as command

import reelmill
from reelmill.data_catalog import schemas
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.stored_features import by_shard
from reelmill.data_catalog.writer import open_writer
from reelmill.models.weak_match import is_weak
from reelmill.tasks.ingest import batches
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.search.word_index import build_word_index

MSRVTT = DATA / "msrvtt"
TUNED_ON = 700
LINES = 10_000_000
VIDEOS = 1250
SHARDS = int(os.environ.get("SHARDS", VIDEOS))
CLIPS = 100
VOCABULARY = 200_000


def speed(work: Path) -> None:
    """As many shards as 10 million spoken lines would fill, with few clips in each, since words read none."""
    if not (done := work / "lines.done").exists():
        shutil.rmtree(work / "lines", ignore_errors=True)
        make_lines(work)
        done.touch()
    catalog = reelmill.Catalog(work / "lines")
    store = open_store(work / "lines")
    lines = store.read_shard("speech", max(store.shards("speech")))["text"].to_pylist()
    spoken = [line.rstrip(".").split() for line in lines[:: len(lines) // 20]]
    random = np.random.default_rng(0)
    kinds = {
        "the commonest word": [word(0)] * 5,
        "a rare word": [word(rank) for rank in range(100_000, 100_020)],
        "two words of a line": [" ".join(words[:2]) for words in spoken],
        "a whole line": [" ".join(words) for words in spoken],
        "five of the commonest 30 words": [" ".join(map(word, random.integers(30, size=5))) for _ in range(20)],
        "eight of the commonest 4 words": [" ".join(map(word, random.integers(4, size=8))) for _ in range(20)],
    }
    began = time.perf_counter()
    catalog.search(f'said:"{" ".join(map(word, range(20)))}"')
    print(f"opening, and a first search: {time.perf_counter() - began:.1f} s")
    for kind, phrases in kinds.items():
        wall, cpu = np.array([timed(catalog, f'said:"{phrase}"') for phrase in phrases]).T
        print(f"{kind}: median {np.median(wall):.1f} ms, slowest {wall.max():.1f} ms; CPU {np.median(cpu):.1f} ms")


def timed(catalog: reelmill.Catalog, query: str) -> np.ndarray:
    began = time.perf_counter(), time.process_time()
    catalog.search(query)
    return 1000 * np.subtract((time.perf_counter(), time.process_time()), began)


def word(rank: int) -> str:
    return "".join("bcdfghklmn"[int(digit)] + "aeiou"[place % 5] for place, digit in enumerate(str(rank)))


def make_lines(work: Path) -> None:
    """Eight words a line, by Zipf's law."""
    batches.SHARD_CLIPS = CLIPS * math.ceil(VIDEOS / SHARDS)
    synthetic.fill(work / "lines", work / "archive", VIDEOS, CLIPS, 0, lambda random, n: random.normal(size=(n, 8)))
    store = open_store(work / "lines")
    random = np.random.default_rng(0)
    vocabulary = pa.array(map(word, range(VOCABULARY)))
    shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1))
    start_s = np.linspace(0, 2 * CLIPS, LINES // VIDEOS + 1)
    for shard, videos in by_shard(store.read("videos")):
        count = len(videos) * (LINES // VIDEOS)
        words = vocabulary.take(shares.searchsorted(random.uniform(0, shares[-1], 8 * count)))
        columns = {
            "video_id": videos["video_id"].take(np.arange(count) // (LINES // VIDEOS)),
            "start_s": np.tile(start_s[:-1], len(videos)),
            "end_s": np.tile(start_s[1:], len(videos)),
            "text": pc.binary_join(pa.FixedSizeListArray.from_arrays(words, 8).cast(pa.list_(pa.string())), " "),
        }
        pq.write_table(schemas.completed("speech", pa.table(columns)), f"{store.url}/speech/{shard}.parquet")
    began = time.process_time()
    with open_writer(store) as writer:
        build_word_index(writer)
    size = sum(file.stat().st_size for file in Path(store.url).glob("_index/words_speech/*/*"))
    print(f"{LINES:,} lines indexed in {time.process_time() - began:.0f} CPU seconds, into {size / 1e9:.2f} GB")


def msrvtt(work: Path):
    """Its store, and the test captions with their vectors and their videos' numbers."""
    if not (work / "msrvtt").exists():
        command("run", MSRVTT / "videos", "--catalog", work / "msrvtt")
    corpus = open_corpus(store := open_store(work / "msrvtt"))
    with open(MSRVTT / "MSRVTT_JSFUSION_test.csv") as file:
        rows = list(csv.DictReader(file))
    texts = [row["sentence"] for row in rows]
    videos = np.array([corpus.find_video(row["video_id"]) for row in rows])
    return store, texts, encode_texts(store, corpus.encoder, texts), videos


def ranking(work: Path) -> None:
    """Through search itself, which leaves nothing out. A video's title is another of its captions."""
    store, texts, vectors, videos = msrvtt(work)
    corpus = open_corpus(store)
    others = defaultdict(list)
    with open(MSRVTT / "captions.csv") as file:
        for row in csv.DictReader(file):
            others[corpus.find_video(row["video_id"])].append(row["caption"])
    ids = corpus.video_ids.take(videos)
    random = np.random.default_rng(0)
    titles = [
        random.choice([each for each in others[v] if each != text]) for v, text in zip(videos, texts, strict=True)
    ]
    cases = {"no titles": [None] * len(ids), "its own title": titles}
    cases |= {f"another video's title, draw {draw}": random.permutation(titles).tolist() for draw in range(2)}
    cases["another video's title, in Title Case"] = [title.title() for title in random.permutation(titles)]
    cases["another video's query as its title"] = random.permutation(texts).tolist()
    for case, given in cases.items():
        with open_writer(store) as writer, writer.transaction():
            table = schemas.rows("metadata", ({"video_id": each} for each in ids.to_pylist()))
            writer.put_rows("metadata", [table.append_column("title", pa.array(given, pa.string()))])
        engine = Engine(open_corpus(store), vectors=dict(zip(texts, vectors, strict=True)))
        found = np.array([corpus.video_of[engine.rank(Query.plain(text, by="video"))[0]] for text in texts])
        is_right = found == videos[:, None]
        for part, rows in (("first 700", is_right[:TUNED_ON]), ("last 300", is_right[TUNED_ON:])):
            print(case, part, *(f"R@{k} {rows[:, :k].any(axis=1).mean():.3f}" for k in (1, 5, 10)), sep=", ")


def weak(work: Path) -> None:
    """How often a search is called weak, among videos that hold the caption's own, and among as many that do not."""
    store, _, vectors, videos = msrvtt(work)
    corpus = open_corpus(store)
    cosines = np.maximum.reduceat(corpus.vectors(np.arange(corpus.size)) @ vectors.T, corpus.first_rows)[videos].T
    random = np.random.default_rng(0)
    for part, own in (("first 700", slice(TUNED_ON)), ("last 300", slice(TUNED_ON, None))):
        some = cosines[own, own]
        for count in (1, 30, len(some) - 1):
            verdicts = []
            for query in np.repeat(np.arange(len(some)), 5):
                absent = random.choice(np.delete(np.arange(len(some)), query), count, replace=False)
                galleries = np.append(absent[1:], query), absent
                verdicts.append(
                    [is_weak(some[query, g].max(), 1, corpus.clips[videos[own][g]].sum()) for g in galleries]
                )
            print(f"{part}, {count} videos: weak with it {{:.2f}}, without {{:.2f}}".format(*np.mean(verdicts, axis=0)))


if __name__ == "__main__":
    run_stages(__doc__, speed, ranking, weak)
