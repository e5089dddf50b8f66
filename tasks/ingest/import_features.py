"""Putting published features into a catalog, as videos that have no file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from reelmill.data_catalog import published_features as published
from reelmill.data_catalog.constants import CLIP_SECONDS, MAX_HOURS
from reelmill.data_catalog.encoder_settings import EncoderSettings
from reelmill.data_catalog.errors import InputError
from reelmill.data_catalog.filters import has_encoder, only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import IMPORTED, SCHEMAS, rows
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import blocks, feature_edits
from reelmill.data_catalog.writer import Edit, Writer, open_writer
from reelmill.tasks.ingest import batches
from reelmill.tasks.search.index import build_index

USUAL_FPS = 30.0


@dataclass(frozen=True)
class _Video:
    id: str
    duration_s: float
    vectors: np.ndarray  # (clips, dim)


@dataclass
class Imported:
    features: str
    videos: int = 0
    clips: int = 0
    skipped: int = 0
    dim: int = 0
    without_duration: int = 0


def import_features(store: Store, path: str, name: str | None, durations: list[str], fps: float | None) -> Imported:
    path = published.locate(path)
    name = re.sub("[^a-z0-9]+", "-", (name or (Path(path).stem if Path(path).is_file() else Path(path).name)).lower())
    if not name.strip("-") or (fps is not None and not 0 < fps < 10_000):
        raise InputError(f"{path}: give --name some letters or digits, and --fps a frame rate")
    counts = Imported(name)
    encoder = EncoderSettings(family="imported", model=name, revision="")
    if not durations and not fps and Path(path).is_file():
        durations = [str(file) for file in sorted(Path(path).parent.glob("*.json")) if _gives_durations(file)]
    known_s = {video: seconds for file in durations for video, seconds in published.read_durations(file).items()}

    def videos() -> Iterator[_Video]:
        if Path(path).is_dir():
            ids, vectors = published.read_bigfile(path)
            yield from (_Video(i, CLIP_SECONDS, np.asarray(vectors[n : n + 1])) for n, i in enumerate(ids))
            return
        counts.without_duration = 0
        for video, steps in published.read_activitynet(path):
            counts.without_duration += video not in known_s and not fps
            duration_s = known_s.get(video) or published.frames_of(steps) / (fps or USUAL_FPS)
            if not len(steps) or duration_s > MAX_HOURS * 3600:
                raise InputError(f"{path}: {video} has no features, or lasts over {MAX_HOURS} hours; mend or delete it")
            yield _Video(video, duration_s, published.in_clips(steps, duration_s, CLIP_SECONDS))

    if store.exists() and len(only(store.read("videos"), "decoder", [IMPORTED])) < len(store.read("videos")):
        raise InputError(f"{store.url}: it catalogues video files; import features into a catalog of their own")
    counts.dim = _check(store, path, name, videos())  # all of it, before anything is written
    with open_writer(store, create_with=Recipe(name=IMPORTED, encoder=encoder)) as writer:
        with writer.transaction():
            _announce(writer, encoder)
            for chunk in _chunks(videos()):
                _add(writer, name, chunk, counts)
        build_index(writer, store.manifest().active)
    return counts


def _gives_durations(file: Path) -> bool:
    try:
        return bool(published.read_durations(str(file)))
    except InputError:
        return False


def _chunks(videos: Iterable[_Video]) -> Iterator[list[_Video]]:
    return batches.in_batches(videos, lambda video: len(video.vectors), batches.SHARD_CLIPS)


def _check(store: Store, path: str, name: str, videos: Iterable[_Video]) -> int:
    """Returns the dimension."""
    known = store.read("videos")
    seen = set()
    done = known.filter(has_encoder(known, name))
    dims = {block.vectors.shape[1] for block in blocks(store, name, done.slice(0, 1))}
    for chunk in _chunks(videos):
        given = {}
        for video in chunk:
            if video.id in seen:
                raise InputError(f"{path}: the id {video.id} stands twice; keep one")
            if not np.abs(video.vectors).max() <= np.finfo(np.float16).max:
                raise InputError(
                    f"{path}: {video.id} has a value that is not a number, or over 65,504; scale or mend it"
                )
            seen.add(video.id)
            dims.add(video.vectors.shape[1])
            given[video.id] = video.vectors
        if len(dims) > 1:
            raise InputError(
                f"{path}: features called {name} would have {min(dims)} and {max(dims)} dimensions; use --name"
            )
        for row in only(known, "video_id", given).select(["video_id", "clips"]).to_pylist():
            if row["clips"] != len(given[row["video_id"]]):
                raise InputError(f"{path}: {row['video_id']} has another length in {store.url}; use another catalog")
        for block in blocks(store, name, only(done, "video_id", given)):
            for place, video_id in enumerate(block.videos["video_id"].to_pylist()):
                if not np.array_equal(block.of(place), given[video_id].astype(np.float16)):
                    raise InputError(f"{path}: {video_id} has other features called {name} already; use --name")
    if not seen:
        raise InputError(f"{path}: it holds no video; check the file")
    return int(dims.pop())


def _announce(writer: Writer, encoder: EncoderSettings) -> None:
    manifest = writer.store.manifest()
    active = manifest.active if len(writer.store.read("videos")) else Recipe(name=IMPORTED, encoder=encoder)
    writer.put_manifest(manifest.but(active=active, encoders=manifest.encoders | {encoder.model: encoder}))


def _add(writer: Writer, name: str, chunk: list[_Video], counts: Imported) -> None:
    store = writer.store
    given = {video.id: video for video in chunk}
    stored = store.read("videos")
    barred = only(store.read("removed"), "video_id", given)["video_id"].to_pylist()
    known = only(stored, "video_id", given)
    lacking = known.filter(~has_encoder(known, name))
    passed = set(chain(known["video_id"].to_pylist(), barred))
    new = [video for video in chunk if video.id not in passed]
    work = {shard: only(lacking, "shard", [shard]) for shard in lacking["shard"].unique().to_pylist()}
    for shard, videos in work.items():
        vectors = np.concatenate([given[video_id].vectors for video_id in videos["video_id"].to_pylist()])
        writer.edit_shard(shard, feature_edits(name, videos, vectors, IMPORTED))
        counts.clips += len(vectors)
    if new:
        vectors = np.concatenate([video.vectors for video in new])
        shard = batches.OpenShard(store).take(len(vectors))
        edits = feature_edits(name, rows("videos", map(_video_row, new)), vectors, IMPORTED)
        writer.edit_shard(shard, {"clips": Edit(add=[_clip_rows(new)]), **edits})
        counts.clips += len(vectors)
    counts.videos += len(new) + len(lacking)
    counts.skipped += len(chunk) - len(new) - len(lacking)


def _video_row(video: _Video) -> dict[str, object]:
    facts = {"duration_s": video.duration_s, "clips": len(video.vectors), "truncated": False, "missing": False}
    return {"video_id": video.id, "path": video.id, "decoder": IMPORTED, "encoders": [], **facts}


def _clip_rows(videos: list[_Video]) -> pa.Table:
    clips = [(video, clip, clip * CLIP_SECONDS) for video in videos for clip in range(len(video.vectors))]
    return pa.Table.from_pylist(
        [
            {"video_id": v.id, "clip": n, "start_s": at, "end_s": min(at + CLIP_SECONDS, v.duration_s), "shot": n}
            for v, n, at in clips
        ],
        SCHEMAS["clips"],
    )
