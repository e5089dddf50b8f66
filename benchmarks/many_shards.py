"""A catalog with as many shards and videos as 100,000 hours have, but only one clip for each video."""

import hashlib
import io
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from synthetic import DIM

from reelmill.data_catalog.schemas import COLOUR_BYTES, rows, vector_column
from reelmill.data_catalog.store import open_store
from reelmill.data_catalog.table_files import write_rows
from reelmill.data_catalog.writer import open_writer
from reelmill.models.vectors import unit
from reelmill.tasks.decode.contract import DECODER_VERSION
from reelmill.tasks.lifecycle import recipes
from reelmill.tasks.search.recipe_features import encoder_of
from reelmill.tasks.thumbnails.choosing import chooser_of

VIDEOS_IN_A_SHARD = 45
VIDEO = {"duration_s": 2.0, "clips": 1, "width": 1280, "height": 720, "codec": "h264", "fps": 25.0, "truncated": False}
READ = {"missing": False, "decoder": "pyav", "decoder_version": DECODER_VERSION, "track": 0, "tracks": 1}


def write_catalog(catalog: Path, archive: Path, shards: int) -> None:
    """Straight to its files, as committing so many would take hours. The first run indexes and summarises it."""
    store = open_store(catalog)
    recipe = recipes.choose_recipe(store, None)
    with open_writer(store, create_with=recipe):
        names = encoder_of(recipe).name, chooser_of(store, recipe).name
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_write_shard, catalog, archive, *names), range(shards), chunksize=100))


def _write_shard(catalog: Path, archive: Path, encoder: str, chooser: str, shard: int) -> None:
    (folder := archive / f"{shard // 20:04d}").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(shard)
    Image.new("RGB", (16, 9), "grey").save(picture := io.BytesIO(), "JPEG")
    videos = []
    for number in range(shard * VIDEOS_IN_A_SHARD, (shard + 1) * VIDEOS_IN_A_SHARD):
        with open(path := f"{folder}/video{number}.mp4", "wb") as file:
            file.truncate(size := 1000 + number)  # it takes no room
        video_id = hashlib.sha256(b"%d" % number).hexdigest()[:32]
        videos.append({"video_id": video_id, "path": path, "size": size, "mtime": os.stat(path).st_mtime_ns})

    def table(name: str, **values: object) -> pa.Table:
        return rows(name, ({**video, **values} for video in videos))

    clips = table("clips", clip=0, start_s=0.0, end_s=2.0, shot=0, contrast=50.0)
    features = {
        "video_id": clips["video_id"],
        "clip": clips["clip"],
        "vector": vector_column(unit(random.standard_normal((len(videos), DIM), np.float32))),
        "device": ["cpu"] * len(videos),
        "precision": ["int8"] * len(videos),
    }
    tables = {
        "clips": clips,
        f"features/{encoder}": pa.table(features),
        "keyframes": table("keyframes", clip=0, time_s=0.0, jpeg=picture.getvalue()),
        "looks": table("looks", clip=0, colours=random.bytes(COLOUR_BYTES), flaw=""),
        "files": table("files", source=str(archive), missing=False),
        "videos": table("videos", **VIDEO, **READ, text_tracks=0, encoders=[encoder]),
        "thumbnails": table("thumbnails", start_s=0.0, end_s=2.0, sentence="", clips=[0], model=chooser),
    }
    for name, content in tables.items():
        (catalog / name).mkdir(parents=True, exist_ok=True)
        with open(catalog / name / f"{shard:06d}.parquet", "wb") as file:
            write_rows(file, name, [content])
