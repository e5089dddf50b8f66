"""A catalog of chosen vectors, committed by reelmill's own code with no video decoded."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image

from reelmill.data_catalog.schemas import vector_column
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.ingest.outcomes import Extracted
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.index import build_index
from reelmill.tasks.search.recipe_features import encoder_of

DAY_NS = 86400 * 10**9


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def outcomes_of(recipe, videos, clips_in_a_shot=1, real=None):
    """`videos` maps an id to its vectors. The n-th is modified n days after 1 January 1970.

    `real` maps some ids to a `SourceFile` and its `VideoFacts`.
    """
    outcomes = []
    jpeg = io.BytesIO()
    Image.new("RGB", (8, 8)).save(jpeg, "JPEG")
    encoder = encoder_of(recipe).name
    for number, (video_id, vectors) in enumerate(videos.items()):
        clips = np.arange(len(vectors), dtype=np.int32)
        rows = {
            "clip": clips,
            "time_s": clips * 2.0,
            "jpeg": [jpeg.getvalue()] * len(clips),
            "palette": [bytes([200 * (clip // clips_in_a_shot % 2)]) * 192 for clip in clips.tolist()],
            "contrast": np.zeros(len(clips), np.float32),
            "measures": [[100.0, 0, 200, 1, 0]] * len(clips),
            encoder: vector_column(unit(vectors)),
        }
        file = SourceFile("/archive", f"/archive/{video_id}.mp4", 1, number * DAY_NS + DAY_NS // 2)
        facts = VideoFacts(2.0 * len(clips), len(clips), 8, 8, "h264", False, None)
        file, facts = (real or {}).get(video_id, (file, facts))
        outcomes.append(Extracted(file, video_id, facts, "pyav", {encoder: ("cpu", "fp32")}, [], pa.table(rows)))
    return outcomes


def add_videos(folder, recipe_file, videos, clips_in_a_shot=1, real=None):
    store = open_store(folder)
    recipe = recipes.choose_recipe(store, str(recipe_file))
    with open_writer(store, create_with=recipe) as writer:
        commit(writer, outcomes_of(recipe, videos, clips_in_a_shot, real))
        build_index(writer, recipe)
    return store
