"""A peer: a DataLoader with a PyAV worker for each core, and SigLIP in fp16. fp16_loop.py VIDEOS OUT MODEL DEVICE

It seeks wherever that saves decoding. It prints its seconds, from when the model is ready.
"""

import bisect
import os
import sys
import time
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers

BATCH = 128


class Frames(torch.utils.data.IterableDataset):
    def __init__(self, paths, side):
        self.paths = paths
        self.side = side

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        for path in self.paths[worker.id :: worker.num_workers]:
            with av.open(path) as container:
                yield from ((path.name, picture) for picture in self.pictures(container))

    def pictures(self, container):
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        keyframes = [packet.pts for packet in container.demux(stream) if packet.is_keyframe]
        scaler = av.video.reformatter.VideoReformatter()
        reached = -1
        for target in range(keyframes[0], keyframes[0] + stream.duration, int(2 / stream.time_base)):
            keyframe = keyframes[bisect.bisect(keyframes, target) - 1]
            if keyframe > reached:
                container.seek(keyframe, stream=stream)
                frames = container.decode(stream)
            if keyframe == target:  # draining gives it without the frames that the decoder would wait for
                (frame,) = stream.decode(next(container.demux(stream))) + stream.decode(None)
                container.seek(keyframe, stream=stream)
            else:
                frame = next(frame for frame in frames if frame.pts >= target)
            reached = target
            yield scaler.reformat(frame, self.side, self.side, "rgb24", threads=1).to_ndarray()


@torch.inference_mode()
def main(videos, out, folder, device):
    dtype = torch.float32 if device == "cpu" else torch.float16
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.SiglipVisionModel.from_pretrained(folder, dtype=dtype).to(device)
    side = model.config.image_size

    def encode(pictures):
        pixels = pictures.to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype) / 127.5 - 1
        return torch.nn.functional.normalize(model(pixel_values=pixels).pooler_output.float()).cpu().numpy()

    encode(torch.zeros(BATCH, side, side, 3, dtype=torch.uint8))
    began = time.perf_counter()
    frames = Frames(sorted(Path(videos).iterdir()), side)
    cores = len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(
        frames, BATCH, num_workers=cores, pin_memory=device != "cpu", multiprocessing_context="fork"
    )
    names = []
    vectors = []
    for its_names, pictures in loader:
        names += its_names
        vectors.append(encode(pictures))
    pq.write_table(pa.table({"name": names, "vector": list(np.concatenate(vectors))}), out)
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
