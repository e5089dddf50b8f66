"""Large catalogs without days of decoding: made-up outcomes, committed by reelmill's own code."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.schemas import vector_column
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks import recipes
from reelmill.tasks.commit import commit
from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.discover import SourceFile
from reelmill.tasks.index import build_index
from reelmill.tasks.outcomes import Extracted

DIM = 768
CLIPS_IN_A_COMMIT = 32768


def fill(catalog: Path, archive: Path, files: int, clips: int, jpeg_bytes: int) -> None:
    """The archive gets a small real file for each video, so that a run finds it unchanged."""
    store, random = open_store(catalog), np.random.default_rng(0)
    recipe = recipes.choose_recipe(store, None)
    encoder = recipes.encoder_of(recipe).name
    facts = VideoFacts(2.0 * clips, clips, 1280, 720, "h264", False, None)
    with open_writer(store, create_with=recipe) as writer:
        outcomes = []
        for number in range(files):
            path = archive / f"{number // 1000:03d}" / f"video{number}.mp4"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(number))
            vectors = (
                random.standard_normal((1, DIM), np.float32) + random.standard_normal((clips, DIM), np.float32) / 2
            )
            rows = {
                "clip": np.arange(clips, dtype=np.int32),
                "time_s": np.arange(clips) * 2.0,
                "jpeg": [random.bytes(jpeg_bytes)] * clips,
                "palette": [bytes(192)] * clips,
                "contrast": np.full(clips, 50, np.float32),
                encoder: vector_column(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)),
            }
            status, video_id = os.stat(path), hashlib.sha256(path.read_bytes()).hexdigest()[:32]
            file = SourceFile(str(archive), str(path), status.st_size, status.st_mtime_ns)
            outcomes.append(Extracted(file, video_id, facts, "pyav", {encoder: ("cpu", "int8")}, [], pa.table(rows)))
            if len(outcomes) * clips >= CLIPS_IN_A_COMMIT or number == files - 1:
                commit(writer, outcomes)
                outcomes = []
        build_index(writer, encoder)
