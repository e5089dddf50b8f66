"""Large catalogs without days of decoding: made-up outcomes, committed by reelmill's own code."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from reelmill.data_catalog.schemas import vector_column
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.writer import open_writer
from reelmill.models.vectors import unit
from reelmill.tasks.decode.contract import VideoFacts
from reelmill.tasks.ingest.commit import commit
from reelmill.tasks.ingest.outcomes import Extracted
from reelmill.tasks.ingest.source_files import SourceFile
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.index import build_index
from reelmill.tasks.search.recipe_features import encoder_of

DIM = 768
CLIPS_IN_A_COMMIT = 32768


def noise(random: np.random.Generator, clips: int) -> np.ndarray:
    return random.standard_normal((1, DIM), np.float32) + random.standard_normal((clips, DIM), np.float32) / 2


def made_up(videos: int, clips: int, jpeg_bytes: int, vectors: Callable = noise, seed: int = 0) -> Iterator[tuple]:
    """Each video's vectors, JPEGs and palettes. Every keyframe is one small picture, padded."""
    random = np.random.default_rng(seed)
    picture = io.BytesIO()
    Image.new("RGB", (16, 9), "grey").save(picture, "JPEG")
    jpeg = picture.getvalue().ljust(jpeg_bytes, b"\0")
    shots = np.repeat(random.integers(256, size=(clips, 192), dtype=np.uint8), 4, axis=0)[:clips]
    palettes = [row.tobytes() for row in shots]
    return ((vectors(random, clips), [jpeg] * clips, palettes) for _ in range(videos))


def fill(
    catalog: Path, archive: Path, files: int, clips: int, jpeg_bytes: int, vectors: Callable = noise, first: int = 0
):
    add_videos(catalog, archive, made_up(files, clips, jpeg_bytes, vectors, first), first)


def outcome_of(archive: Path, number: int, encoder: str, vectors: np.ndarray, jpegs: list, palettes: list) -> Extracted:
    """It gets a small real file, so that a run finds it unchanged."""
    path = archive / f"{number // 1000:03d}" / f"video{number}.mp4"
    clips = len(vectors)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(number))
    rows = {
        "clip": np.arange(clips, dtype=np.int32),
        "time_s": np.arange(clips) * 2.0,
        "jpeg": jpegs,
        "palette": palettes,
        "contrast": np.full(clips, 50, np.float32),
        "measures": [[100.0, 0, 200, 1, 0]] * clips,
        encoder: vector_column(unit(vectors)),
    }
    status = os.stat(path)
    video_id = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    file = SourceFile(str(archive), str(path), status.st_size, status.st_mtime_ns)
    facts = VideoFacts(2.0 * clips, clips, 1280, 720, "h264", False, None)
    return Extracted(file, video_id, facts, "pyav", {encoder: ("cpu", "int8")}, [], pa.table(rows))


def add_videos(catalog: Path, archive: Path, videos: Iterable[tuple], first: int = 0):
    """Each video is its vectors, JPEGs and palettes."""
    store = open_store(catalog)
    recipe = recipes.choose_recipe(store, None)
    encoder = encoder_of(recipe).name
    outcomes = []
    with open_writer(store, create_with=recipe) as writer:
        for number, video in enumerate(videos, first):
            outcomes.append(outcome_of(archive, number, encoder, *video))
            if len(outcomes) * outcomes[-1].facts.clips >= CLIPS_IN_A_COMMIT:
                commit(writer, outcomes)
                outcomes = []
        commit(writer, outcomes)
        build_index(writer, recipe)
