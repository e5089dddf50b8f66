"""A peer: RapidOCR on a frame every 2 s, with a process for each core. rapidocr_loop.py VIDEOS"""

import multiprocessing
import os
import sys
from pathlib import Path

import decord
from rapidocr import RapidOCR


def work(paths):
    engine = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})
    for path in paths:
        reader = decord.VideoReader(str(path), num_threads=1)
        for number in range(0, len(reader), round(2 * reader.get_avg_fps())):
            engine(reader[number].asnumpy()[..., ::-1])


if __name__ == "__main__":
    videos = sorted(Path(sys.argv[1]).iterdir())
    cores = os.cpu_count()
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.map(work, [videos[n::cores] for n in range(cores)])
