"""A peer: decord and transformers in a loop. decord_loop.py VIDEOS OUT fp32|bf16

It has a process for each core, which is faster than one process with a thread for each.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from siglip_tower import BATCH, SIDE, Tower


def work(paths, out, precision):
    tower = Tower(precision, threads=1)
    import decord  # after torch, or their thread pools clash

    for path in paths:
        reader = decord.VideoReader(str(path), width=SIDE, height=SIDE, num_threads=1)
        numbers = np.arange(0, len(reader), 2 * reader.get_avg_fps()).astype(int)
        batches = (
            reader.get_batch(numbers[start : start + BATCH]).asnumpy() for start in range(0, len(numbers), BATCH)
        )
        vectors = np.concatenate([tower(batch) for batch in batches])
        table = pa.table({"path": [str(path)] * len(numbers), "frame": numbers, "vector": list(vectors)})
        pq.write_table(table, out / f"{path.stem}.parquet")


if __name__ == "__main__":
    videos = sorted(Path(sys.argv[1]).iterdir())
    out = Path(sys.argv[2])
    cores = os.cpu_count()
    out.mkdir(parents=True)
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.starmap(work, [(videos[start::cores], out, sys.argv[3]) for start in range(cores)])
