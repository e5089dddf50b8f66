"""A peer: decord and a torch network in fp32, with a process for each core. convnet_loop.py VIDEOS OUT c3d|TIMM_NAME"""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn


def c3d_network():
    widths = [3, 64, 128, 256, 256, 512, 512, 512, 512]
    layers = []
    pools = {0: nn.MaxPool3d((1, 2, 2)), **dict.fromkeys((1, 3, 5), nn.MaxPool3d(2)), 7: nn.MaxPool3d(2, 2, (0, 1, 1))}
    for n in range(8):
        layers += [nn.Conv3d(widths[n], widths[n + 1], 3, padding=1), nn.ReLU(True), pools.get(n, nn.Identity())]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8192, 4096), nn.ReLU())


def work(paths, out, model):
    torch.set_num_threads(1)
    if model == "c3d":
        network = c3d_network().eval()
        side = 112
        height = 128
        frames = 16
        batch = 2
    else:
        import timm

        network = timm.create_model(model, True, num_classes=0).eval()
        side = 224
        height = 236
        frames = 1
        batch = 4
    import decord  # after torch, or their thread pools clash

    for path in paths:
        reader = decord.VideoReader(str(path), width=(width := height * 16 // 18 * 2), height=height, num_threads=1)
        starts = np.arange(0, len(reader), 2 * reader.get_avg_fps()).astype(int)
        vectors = []
        for some in np.array_split(starts, -(-len(starts) // batch)):
            pixels = reader.get_batch(np.minimum(some[:, None] + np.arange(frames), len(reader) - 1).ravel()).asnumpy()
            pixels = pixels[:, (height - side) // 2 :, (width - side) // 2 :][:, :side, :side]
            clips = torch.tensor(pixels).view(len(some), frames, side, side, 3).permute(0, 4, 1, 2, 3).squeeze(2)
            with torch.inference_mode():
                vectors += list(network((clips - 115.0) / 58).numpy())
        pq.write_table(pa.table({"frame": starts, "vector": vectors}), out / f"{path.stem}.parquet")


if __name__ == "__main__":
    videos = sorted(Path(sys.argv[1]).glob("*.mp4"))
    out = Path(sys.argv[2])
    cores = os.cpu_count()
    out.mkdir(parents=True)
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.starmap(work, [(videos[start::cores], out, sys.argv[3]) for start in range(cores)])
