"""A peer: Daft's read_video_frames and a batched UDF. daft_job.py VIDEOS OUT fp32|bf16"""

import os
import sys

import daft
import numpy as np
from siglip_tower import BATCH, SIDE, Tower


@daft.cls
class Embed:
    def __init__(self, precision):
        self.tower = Tower(precision, threads=os.cpu_count())

    @daft.method.batch(return_dtype=daft.DataType.embedding(daft.DataType.float32(), 768), batch_size=BATCH)
    def __call__(self, pictures):
        return list(self.tower(np.stack(pictures.to_pylist())))


if __name__ == "__main__":
    daft.set_execution_config(scantask_max_parallel=1)  # without it, Daft 0.7.26 deadlocks on two cores
    frames = daft.read_video_frames(f"{sys.argv[1]}/*.mp4", SIDE, SIDE, sample_interval_seconds=2)
    frames = frames.with_column("vector", Embed(sys.argv[3])(frames["data"]))
    frames.select("path", "frame_time", "vector").write_parquet(sys.argv[2])
