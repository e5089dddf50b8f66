"""For `dask worker --preload`: decoding and encoding sleep for as long as they take, and give made-up clips.

A source file holds its number of clips. Each video's start and its time asleep go to the file that BUSY_LOG names.
"""

import os
import time
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from reelmill.models.vectors import unit
from reelmill.tasks.decode.contract import Clip, Keyframe, VideoFacts
from reelmill.tasks.ingest import extract

CLIP_S = 0.16  # of one core, on the films of nightly.py
JPEG_BYTES = 8000
CLIPS_A_SLEEP = 4

random = np.random.default_rng()
vectors = unit(random.standard_normal((1024, 768), np.float32))
looks = [Keyframe(random.bytes(JPEG_BYTES), random.bytes(192), 50, (100.0, 0, 200, 1, 0)) for _ in vectors]


def submit(place: int) -> Future:
    future = Future()
    future.set_result(vectors[place])
    return future


def decoding(request, *_):
    clips = int(Path(request.path).read_text().split()[0])
    began = time.time()
    for clip, place in enumerate(random.integers(len(vectors), size=clips).tolist()):
        if clip % CLIPS_A_SLEEP == 0:
            time.sleep(max(0, began + CLIP_S * min(clips, clip + CLIPS_A_SLEEP) - time.time()))
        yield Clip(clip, clips, 2.0 * clip, looks[place], {None: place})
    with open(os.environ["BUSY_LOG"], "a") as log:
        print(began, CLIP_S * clips, file=log)
    yield VideoFacts(2.0 * clips, clips, 1280, 720, "h264", False, None)


model = SimpleNamespace(made_with=("cpu", "int8"), view=None, submit=submit, notes=[], shares_stills=True, gpus=[])
extract.load_model = lambda *_: model
extract.decoding = decoding
