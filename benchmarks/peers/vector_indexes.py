"""faiss and LanceDB over a corpus's vectors. Each gives settings to try, from the fastest, and a search."""

import faiss
import lancedb
import numpy as np
import pyarrow as pa

LISTS = 2048
PROBES = [64, 128, 256, 320, 384, 448, 512, 768]


def each(folder, corpus):
    def pieces():
        return map(corpus.vectors, _pieces(corpus))

    dim = corpus.sample.shape[1]
    path = folder / "ivf.faiss"
    if not path.exists():
        index = faiss.index_factory(dim, f"IVF{LISTS},SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.train(corpus.vectors(np.arange(0, corpus.size, max(1, corpus.size // (40 * LISTS)))))
        for piece in pieces():
            index.add(piece)
        faiss.write_index(index, str(path))
    index = faiss.read_index(str(path))
    index.parallel_mode = 1  # one query's lists are shared among the cores

    def probe(query, top, probes):
        index.nprobe = probes
        return index.search(query[None], top)[1][0]

    yield "faiss IVF fp16, probes", PROBES, probe

    index = faiss.IndexFlatIP(dim)
    for piece in pieces():
        index.add(piece)
    yield "faiss flat", [""], lambda query, top, _: index.search(query[None], top)[1][0]
    index.reset()

    settings = [(probes, refine) for probes in PROBES[2:] for refine in (0, 1)]
    yield "LanceDB IVF_SQ, (probes, refine)", settings, lance(folder / "lance", corpus)


def lance(folder, corpus, columns=None):
    """A search, which may prefilter on `columns`. That table has a row for each clip."""
    database = lancedb.connect(folder)
    if not (folder / "built").exists():

        def batches():
            for rows in _pieces(corpus):
                vectors = pa.FixedSizeListArray.from_arrays(corpus.vectors(rows).ravel(), corpus.sample.shape[1])
                more = {name: columns[name].take(rows).combine_chunks() for name in names}
                yield pa.record_batch({"vector": vectors, **more})

        names = columns.column_names if columns else []
        reader = pa.RecordBatchReader.from_batches(next(batches()).schema, batches())
        table = database.create_table("clips", reader, mode="overwrite")
        table.create_index(
            metric="cosine", index_type="IVF_SQ", num_partitions=LISTS // 2, sample_rate=40, max_iterations=10
        )
        for name in names:
            table.create_scalar_index(name)
        (folder / "built").touch()
    table = database.open_table("clips")
    every_row = table.search().with_row_id(True).select([]).limit(corpus.size).to_arrow()["_rowid"].to_numpy()

    def ask(query, top, setting, where=None):
        found = table.search(query).distance_type("cosine").nprobes(setting[0]).limit(top).with_row_id(True)
        found = found.refine_factor(setting[1]) if setting[1] else found
        found = found.where(where, prefilter=True) if where else found
        return np.searchsorted(every_row, found.select(["_distance"]).to_arrow()["_rowid"].to_numpy())

    return ask


def _pieces(corpus):
    return np.array_split(np.arange(corpus.size), corpus.size // 30_000 + 1)
