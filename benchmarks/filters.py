"""Filters on metadata beside LanceDB's prefilter: python benchmarks/filters.py WORK [build engine peer]"""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
from search import RECALL, RECALL_AT, TOP, Bench, best_of, main

from reelmill.data_catalog.run_options import RunOptions
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.lifecycle import metadata
from reelmill.tasks.search.query import Query

SHARES = (0.001, 0.1, 0.9)
LOTS = 1000  # each video draws one, and a filter keeps the lowest
SEGMENT_S = 30
PEER_QUERIES = 20
PEER_SETTINGS = [(probes, refine) for probes in (64, 256, 448, 768, 1024) for refine in (1, 2)]


class Filters(Bench):
    def build(self) -> None:
        """The catalog of search.py. A video has a `lot`, and so has each of its segments, as `segment_lot`."""
        if not self.catalog.exists():
            super().build()
        store = open_store(self.catalog)
        videos = searchable(store).select(["video_id", "duration_s"]).to_pandas()
        random = np.random.default_rng(0)
        videos["lot"] = random.permutation(len(videos)) % LOTS
        videos["programme"] = [f"Programme {lot}" for lot in videos.lot]
        videos["rights"] = np.where(videos.lot < 0.9 * LOTS, "cleared", "restricted")
        videos["aired"] = pd.Timestamp("1930-01-01") + pd.to_timedelta(videos.lot * 30, "D")
        segments = pd.DataFrame(
            [
                (v.video_id, s, s + SEGMENT_S)
                for v in videos.itertuples()
                for s in range(0, int(v.duration_s), SEGMENT_S)
            ],
            columns=["video_id", "start_s", "end_s"],
        )
        segments["segment_lot"] = random.permutation(len(segments)) % LOTS
        export = pd.concat([videos.drop(columns="duration_s"), segments]).convert_dtypes()
        export.to_csv(file := self.folder / "metadata.csv", index=False)
        began = time.process_time()
        with open_writer(store) as writer:
            metadata.remember(writer, metadata.read_given(store, RunOptions(metadata=str(file)), []), RunSummary())
            metadata.match(writer, (), RunSummary())
        print(f"{len(export):,} rows of metadata taken in {time.process_time() - began:.1f} CPU seconds")

    def open(self) -> None:
        """Which clips each filter keeps is worked out from the file, and not by the code that is measured."""
        if hasattr(self, "lots"):
            return
        super().open()
        corpus = self.corpus
        export = pd.read_csv(self.folder / "metadata.csv", dtype={"video_id": str}, low_memory=False)
        clips = pd.DataFrame({"video_id": corpus.id_strings[corpus.video_of]})
        clips["start_s"] = (np.arange(corpus.size) - corpus.first_rows[corpus.video_of]) * 2.0 // SEGMENT_S * SEGMENT_S
        self.lots = {
            name: clips.merge(export[[*keys, name]].dropna(), "left", on=keys)[name].to_numpy(np.int32)
            for name, keys in (("lot", ["video_id"]), ("segment_lot", ["video_id", "start_s"]))
        }

    def truths_within(self, field: str, share: float) -> list[np.ndarray]:
        kept = np.flatnonzero(self.lots[field] < share * LOTS)
        return [kept[best_of(scores[kept])] for scores in self.exact]

    def engine(self) -> None:
        self.open()
        cases = {"": self.truths}
        for term, share in zip(
            ('programme:"programme 0"', "aired:..1938-03-01", "-rights:restricted"), SHARES, strict=True
        ):
            cases[term] = self.truths_within("lot", share)
        for share in SHARES:
            cases[f"segment_lot:..{round(share * LOTS) - 1}"] = self.truths_within("segment_lot", share)
        for top in (TOP, RECALL_AT):
            self.in_turn(cases, top)

    def in_turn(self, cases: dict[str, list[np.ndarray]], top: int) -> None:
        """Each query is put with every filter before the next, so that a change in the machine's pace hits all."""
        found = {term: [] for term in cases}
        for number in [*range(8), *range(len(self.texts))]:
            for term, truths in cases.items():
                began = time.perf_counter(), time.process_time()
                rows, _ = self.searcher.rank(Query(q=term, steps=[{"text": self.texts[number]}], top=top))
                took = time.perf_counter() - began[0], time.process_time() - began[1]
                found[term].append((*took, np.isin(truths[number], rows[:RECALL_AT]).mean()))
        plain = np.median(found[""][8:], axis=0)
        for term, figures in found.items():
            wall_s, cpu_s, _ = np.median(figures[8:], axis=0)
            recall = np.mean(figures[8:], axis=0)[2]
            print(
                f"top {top}, {term or 'no filter'}: median {1000 * wall_s:.1f} ms ({wall_s / plain[0]:.2f}x), "
                f"CPU {1000 * cpu_s:.1f} ms ({cpu_s / plain[1]:.2f}x), recall@100 {recall:.4f}",
                flush=True,
            )

    def peer(self) -> None:
        """With a scalar index on the filter's column, and the first setting that reaches the recall."""
        from peers import vector_indexes

        self.open()
        ask = vector_indexes.lance(self.folder / "lance-filtered", self.corpus, pa.table(self.lots))
        texts = self.texts
        chosen = np.linspace(0, len(texts) - 1, PEER_QUERIES).astype(int)
        self.texts = [texts[number] for number in chosen]
        for share in (1, *SHARES):
            where = f"lot < {round(share * LOTS)}" if share < 1 else None
            truths = [truth for number, truth in enumerate(self.truths_within("lot", share)) if number in chosen]
            for setting in PEER_SETTINGS:
                name = f"LanceDB IVF_SQ, {where or 'no filter'}, (probes, refine) {setting}"
                recall = self.timed(
                    name, lambda n, s=setting, w=where: ask(self.queries[chosen[n]], TOP, s, w), truths, 2
                )
                if recall >= RECALL:
                    break
        self.texts = texts


if __name__ == "__main__":
    main(__doc__, Filters, ["build", "engine", "peer"])
