"""Picking each video's thumbnail clips, for its sentences or for none."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.schemas import rows, vector_column, vector_matrix
from reelmill.data_catalog.store import Store, has_encoder, only, open_store
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.models import zero_shot
from reelmill.tasks.decode.contract import CLIP_SECONDS
from reelmill.tasks.index import blocks, searchable
from reelmill.tasks.recipes import encoder_of
from reelmill.tasks.search import MAX_QUERY_CHARACTERS, encode_queries

BLANK_CONTRAST = 8  # the standard deviation of a keyframe's grey levels
SENTENCES_IN_A_BATCH = 256


class Subject(NamedTuple):
    video_id: str
    start_s: float
    end_s: float
    sentence: str  # empty for the most representative clips


@dataclass(frozen=True)
class Batch:
    """Every subject of some videos of one shard."""

    shard: str
    subjects: list[Subject]


@dataclass(frozen=True)
class Footage:
    video_id: str
    duration_s: float
    vectors: np.ndarray  # (clips, dim) float16
    contrast: np.ndarray  # (clips,)


@dataclass(frozen=True)
class Picked:
    shard: str
    thumbnails: pa.Table
    sentences: pa.Table | None


def model_name(recipe: Recipe) -> str:
    return f"zero-shot-{zero_shot.VERSION}/{encoder_of(recipe).name}/top-{recipe.thumbnails.max_clips}"


def segment_clips(start_s: float, end_s: float) -> int:
    """As in the annotations of Yuan et al.: a last clip of a second or less does not count."""
    return max(1, math.ceil((end_s - start_s - 1) / CLIP_SECONDS))


def subjects_of(store: Store, videos: pa.Table) -> dict[str, list[Subject]]:
    durations = dict(zip(videos["video_id"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
    given: dict[str, dict[Subject, None]] = defaultdict(dict)
    for row in only(store.read("given_sentences"), "video_id", videos["video_id"]).to_pylist():
        video_id, start_s = row["video_id"], row["start_s"] or 0.0
        if start_s < durations[video_id]:
            given[video_id][Subject(video_id, start_s, row["end_s"] or durations[video_id], row["sentence"])] = None
    return {
        v: list(given[v]) if v in given else [Subject(v, 0.0, duration_s, "")] for v, duration_s in durations.items()
    }


def outdated(store: Store, recipe: Recipe) -> Iterator[Batch]:
    videos, stored = searchable(store, encoder_of(recipe).name), defaultdict(set)
    current = only(store.read("thumbnails"), "model", [model_name(recipe)])
    for key in zip(*(current[name].to_pylist() for name in Subject._fields), strict=True):
        stored[key[0]].add(key)
    batches: dict[str, list[Subject]] = defaultdict(list)
    for shard, (video_id, subjects) in zip(
        videos["shard"].to_pylist(), subjects_of(store, videos).items(), strict=True
    ):
        if stored.get(video_id) != set(subjects):
            batches[shard] += subjects
            if subjects[0].sentence and len(batches[shard]) >= SENTENCES_IN_A_BATCH:
                yield Batch(shard, batches.pop(shard))
    yield from (Batch(shard, subjects) for shard, subjects in batches.items())


def pick_batch(catalog: str, recipe: Recipe, batch: Batch) -> Picked:
    store = open_store(catalog)
    encodings = encodings_of(store, recipe, batch.subjects, batch.shard)
    picked = pick(store, recipe, batch.subjects, encodings)
    thumbnails = [{**s._asdict(), "clips": clips, "model": model_name(recipe)} for s, clips in picked.items()]
    sentences = None
    if pairs := list(dict.fromkeys((s.video_id, s.sentence) for s in picked if s.sentence)):
        video_ids, texts = zip(*pairs, strict=True)
        vectors = vector_column(np.stack([encodings[text] for text in texts]))
        sentences = pa.table({"video_id": video_ids, "sentence": texts, "vector": vectors})
    return Picked(batch.shard, rows("thumbnails", thumbnails), sentences)


def encodings_of(store: Store, recipe: Recipe, subjects: Sequence[Subject], shard: str) -> dict[str, np.ndarray]:
    """In float16, as they are stored, so that a choice is the same from a fresh encoding and a stored one."""
    encoder, encodings = encoder_of(recipe), {}
    with suppress(FileNotFoundError):
        stored = store.read_shard(f"sentences/{encoder.name}", shard)
        encodings = dict(zip(stored["sentence"].to_pylist(), vector_matrix(stored["vector"]), strict=True))
    if texts := list({subject.sentence for subject in subjects} - encodings.keys() - {""}):
        vectors = encode_queries(encoder, [text[:MAX_QUERY_CHARACTERS] for text in texts])
        encodings.update(zip(texts, vectors.astype(np.float16), strict=True))
    return encodings


def pick_for(store: Store, recipe: Recipe, subjects: Sequence[Subject]) -> dict[Subject, list[int]]:
    """For subjects of any shard. Those whose video is not in the catalog are left out."""
    videos = only(store.read("videos"), "video_id", (subject.video_id for subject in subjects))
    shards = dict(zip(videos["video_id"].to_pylist(), videos["shard"].to_pylist(), strict=True))
    picked = {}
    for shard in set(shards.values()):
        here = [subject for subject in subjects if shards.get(subject.video_id) == shard]
        picked.update(pick(store, recipe, here, encodings_of(store, recipe, here, shard)))
    return picked


def pick(
    store: Store, recipe: Recipe, subjects: Sequence[Subject], encodings: Mapping[str, np.ndarray], most: int = 0
) -> dict[Subject, list[int]]:
    """Subjects whose video has no features are left out."""
    by_video, picked, encoder = defaultdict(list), {}, encoder_of(recipe).name
    for subject in subjects:
        by_video[subject.video_id].append(subject)
    videos = only(store.read("videos"), "video_id", by_video)
    for video in footage(store, encoder, videos.filter(has_encoder(videos, encoder))):
        for subject in by_video[video.video_id]:
            under, sentence = _clips_under(subject, video), encodings.get(subject.sentence)
            picked[subject] = choose(
                video.vectors[under], video.contrast[under], sentence, most or recipe.thumbnails.max_clips
            )
    return picked


def footage(store: Store, encoder: str, videos: pa.Table) -> Iterator[Footage]:
    for block in blocks(store, encoder, videos):
        clips = store.read_shard("clips", block.shard, ["video_id", "contrast"])
        first_rows, contrast = block.first_rows_in(clips), clips["contrast"].to_numpy()
        for index, video in enumerate(block.videos.select(["video_id", "duration_s", "clips"]).to_pylist()):
            yield Footage(
                video["video_id"], video["duration_s"], block.of(index), contrast[first_rows[index] :][: video["clips"]]
            )


def choose(vectors: np.ndarray, contrast: np.ndarray, sentence: np.ndarray | None, most: int) -> list[int]:
    """Blank clips are chosen only where there is nothing else."""
    fit = np.flatnonzero(contrast >= min(BLANK_CONTRAST, contrast.max() / 2))
    vectors = vectors[fit].astype(np.float32)
    if sentence is None:
        return list(fit[zero_shot.representative(vectors, most)].tolist())
    return list(fit[zero_shot.for_sentence(vectors, sentence.astype(np.float32), most)].tolist())


def store_picks(writer: Writer, recipe: Recipe, picked: Picked) -> None:
    with writer.transaction():
        committed = writer.store.read_shard("videos", picked.shard)["video_id"]
        video_ids, edits = picked.thumbnails["video_id"].to_pylist(), {}
        table = f"sentences/{encoder_of(recipe).name}"
        if picked.sentences is not None:
            edits[table] = Edit(video_ids, [only(picked.sentences, "video_id", committed)])
        elif picked.shard in writer.store.shards(table):
            edits[table] = Edit(video_ids)
        edits["thumbnails"] = Edit(video_ids, [only(picked.thumbnails, "video_id", committed)])
        writer.edit_shard(picked.shard, edits)


def first_clip_under(subject: Subject) -> int:
    return int(subject.start_s / CLIP_SECONDS + 0.5)


def _clips_under(subject: Subject, video: Footage) -> np.ndarray:
    """For each of the segment's clips, the video's clip that holds its middle."""
    if subject.start_s == 0 and subject.end_s == video.duration_s:
        return np.arange(len(video.vectors))
    count = segment_clips(subject.start_s, min(subject.end_s, video.duration_s))
    return np.minimum(first_clip_under(subject) + np.arange(count), len(video.vectors) - 1)
