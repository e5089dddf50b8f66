"""Picking each video's thumbnail clips, for its sentences or for none."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reelmill.data_catalog.constants import CLIP_SECONDS
from reelmill.data_catalog.filters import among, has_encoder, labelled, only
from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.runs import RunSummary
from reelmill.data_catalog.schemas import rows, vector_column, vector_matrix
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.stored_features import searchable
from reelmill.data_catalog.writer import Edit, Writer
from reelmill.tasks.search.corpus import open_corpus
from reelmill.tasks.search.engine import Engine
from reelmill.tasks.search.query import Query, QueryStep
from reelmill.tasks.search.recipe_features import encoder_of, search_space
from reelmill.tasks.search.spaces import encode_texts
from reelmill.tasks.steps import finished
from reelmill.tasks.thumbnails.choosing import Choice, Chooser, chooser_of, clip_sequences

SENTENCES_IN_A_BATCH = 256


class Subject(NamedTuple):
    video_id: str
    start_s: float
    end_s: float
    sentence: str  # empty for the most representative clips


@dataclass(frozen=True)
class SubjectBatch:
    """Every subject of some videos of one shard."""

    shard: str
    subjects: list[Subject]


@dataclass(frozen=True)
class Picked:
    shard: str
    text_encoder: str
    thumbnails: pa.Table
    sentences: pa.Table | None


def segment_clips(start_s: float, end_s: float) -> int:
    """As in the annotations of Yuan et al.: a last clip of a second or less does not count."""
    return max(1, math.ceil((end_s - start_s - 1) / CLIP_SECONDS))


def subjects_of(store: Store, videos: pa.Table, sentences: pa.Table | None = None) -> dict[str, list[Subject]]:
    """`sentences` stands in for the table of the given ones."""
    sentences = store.read("given_sentences") if sentences is None else sentences
    durations = dict(zip(videos["video_id"].to_pylist(), videos["duration_s"].to_pylist(), strict=True))
    given: dict[str, dict[Subject, None]] = defaultdict(dict)
    for row in only(sentences, "video_id", videos["video_id"]).to_pylist():
        video_id = row["video_id"]
        start_s = row["start_s"] or 0.0
        if start_s < durations[video_id]:
            given[video_id][Subject(video_id, start_s, row["end_s"] or durations[video_id], row["sentence"])] = None
    return {
        v: list(given[v]) if v in given else [Subject(v, 0.0, duration_s, "")] for v, duration_s in durations.items()
    }


def has_chooser(recipe: Recipe) -> bool:
    return bool(search_space(recipe) or recipe.thumbnails.revision)


def saved_queries(recipe: Recipe) -> list[str]:
    return list(dict.fromkeys(" ".join(query.split()) for query in recipe.previews.queries)) if recipe.previews else []


def unreadable_queries(store: Store, recipe: Recipe) -> list[str]:
    if not ((queries := saved_queries(recipe)) and recipe.index and search_space(recipe)):
        return []
    vectors = encode_texts(store, encoder_of(recipe), queries)
    return [query for query, vector in zip(queries, vectors, strict=True) if not vector.any()]


def _best_hits(store: Store, recipe: Recipe) -> dict[str, list[Subject]]:
    """Each saved query is one more sentence for the videos that it finds."""
    hits: dict[str, list[Subject]] = defaultdict(list)
    if recipe.previews and (queries := saved_queries(recipe)) and search_space(recipe):
        corpus = open_corpus(store)
        vectors = dict(zip(queries, encode_texts(store, corpus.encoder, queries), strict=True))
        engine = Engine(corpus, vectors=vectors)
        for text, vector in vectors.items():
            query = Query(steps=(QueryStep(text=text),), by="video", top=recipe.previews.hits)
            for video in corpus.video_of[engine.rank(query)[0]] if vector.any() else ():
                video_id = corpus.video_ids[video].as_py()
                hits[video_id].append(Subject(video_id, 0.0, corpus.videos["duration_s"][video].as_py(), text))
    return hits


def outdated(store: Store, recipe: Recipe) -> Iterator[SubjectBatch]:
    if not has_chooser(recipe):
        return
    chooser = chooser_of(store, recipe)
    hits = _best_hits(store, recipe)
    videos = searchable(store, *chooser.features, columns=["video_id", "duration_s", "shard"])
    current = only(store.read("thumbnails", [*Subject._fields, "model"]), "model", [chooser.name])
    videos = videos.filter(~_is_plainly_done(store, videos, current, hits))
    current = only(current, "video_id", videos["video_id"])
    stored = defaultdict(set)
    for key in zip(*(current[name].to_pylist() for name in Subject._fields), strict=True):
        stored[key[0]].add(key)
    batches: dict[str, list[Subject]] = defaultdict(list)
    for shard, (video_id, subjects) in zip(
        videos["shard"].to_pylist(), subjects_of(store, videos).items(), strict=True
    ):
        subjects += [subject for subject in hits.get(video_id, ()) if subject not in subjects]
        if stored.get(video_id) != set(subjects):
            batches[shard] += subjects
            if subjects[0].sentence and len(batches[shard]) >= SENTENCES_IN_A_BATCH:
                yield SubjectBatch(shard, batches.pop(shard))
    yield from (SubjectBatch(shard, subjects) for shard, subjects in batches.items())


def _is_plainly_done(store: Store, videos: pa.Table, thumbnails: pa.Table, found: Iterable[str]) -> np.ndarray:
    """(videos,) bool: it has no sentence, and its one row is for that. Most videos are so, on most nights."""
    owners = pc.index_in(thumbnails["video_id"], videos["video_id"]).fill_null(len(videos)).to_numpy()
    durations = np.pad(videos["duration_s"].to_numpy(), (0, 1))[owners]
    is_whole = (thumbnails["start_s"].to_numpy() == 0) & (thumbnails["end_s"].to_numpy() == durations)
    is_plain = is_whole & among(thumbnails, "sentence", [""]).to_numpy()
    every, plain = (np.bincount(some, minlength=len(videos) + 1)[:-1] for some in (owners, owners[is_plain]))
    worded = among(videos, "video_id", [*store.read("given_sentences")["video_id"].unique().to_pylist(), *found])
    return np.asarray((every == 1) & (plain == 1) & ~worded.to_numpy())


def pick_batch(store: Store, recipe: Recipe, batch: SubjectBatch) -> Picked:
    chooser = chooser_of(store, recipe)
    encodings = encodings_of(store, chooser, batch.subjects, batch.shard)
    picked = pick(store, chooser, batch.subjects, encodings, batch.shard)
    thumbnails = [
        {**subject._asdict(), "clips": choice.clips, "matched": choice.matched, "model": chooser.name}
        for subject, choice in picked.items()
    ]
    sentences = None
    if pairs := list(dict.fromkeys((s.video_id, s.sentence) for s in picked if s.sentence)):
        video_ids, texts = zip(*pairs, strict=True)
        vectors = vector_column(np.stack([encodings[text] for text in texts]))
        sentences = pa.table({"video_id": video_ids, "sentence": texts, "vector": vectors})
    return Picked(batch.shard, chooser.text.name, rows("thumbnails", thumbnails), sentences)


def encodings_of(store: Store, chooser: Chooser, subjects: Sequence[Subject], shard: str) -> dict[str, np.ndarray]:
    """In float16, as they are stored, so that a choice is the same from a fresh encoding and a stored one."""
    encodings = {}
    with suppress(FileNotFoundError):
        stored = store.read_shard(f"sentences/{chooser.text.name}", shard)
        encodings = dict(zip(stored["sentence"].to_pylist(), vector_matrix(stored["vector"]), strict=True))
    if texts := list({subject.sentence for subject in subjects} - encodings.keys() - {""}):
        vectors = encode_texts(store, chooser.text, texts, cache=False)  # the catalog keeps these
        encodings.update(zip(texts, vectors.astype(np.float16), strict=True))
    return encodings


def stored_encoding(store: Store, chooser: Chooser, subject: Subject) -> np.ndarray:
    shard = store.find("videos", "video_id", [subject.video_id])["shard"][0].as_py()
    return encodings_of(store, chooser, [subject], shard)[subject.sentence].astype(np.float32)


def pick_for(store: Store, chooser: Chooser, subjects: Sequence[Subject]) -> dict[Subject, list[int]]:
    """For subjects of any shard. Those whose video is not in the catalog are left out."""
    videos = only(store.read("videos"), "video_id", (subject.video_id for subject in subjects))
    shards = dict(zip(videos["video_id"].to_pylist(), videos["shard"].to_pylist(), strict=True))
    picked = {}
    for shard in set(shards.values()):
        here = [subject for subject in subjects if shards.get(subject.video_id) == shard]
        choices = pick(store, chooser, here, encodings_of(store, chooser, here, shard), shard)
        picked.update({subject: choice.clips for subject, choice in choices.items()})
    return picked


def pick(
    store: Store, chooser: Chooser, subjects: Sequence[Subject], encodings: Mapping[str, np.ndarray], shard: str
) -> dict[Subject, Choice]:
    """Subjects whose video has no features are left out."""
    by_video = defaultdict(list)
    picked = {}
    for subject in subjects:
        by_video[subject.video_id].append(subject)
    videos = only(labelled(store.read_shard("videos", shard), shard), "video_id", by_video)
    videos = videos.filter(has_encoder(videos, *chooser.features))
    for video_id, duration_s, sequence in clip_sequences(store, chooser.features, videos):
        for subject in by_video[video_id]:
            under = clips_under(subject.start_s, subject.end_s, duration_s, len(sequence))
            picked[subject] = chooser.choose(sequence[under], encodings.get(subject.sentence))
    return picked


def store_picks(writer: Writer, picked: Picked, summary: RunSummary) -> None:
    with writer.transaction():
        video_ids = picked.thumbnails["video_id"].to_pylist()
        edits = {}
        table = f"sentences/{picked.text_encoder}"
        if picked.sentences is not None:
            edits[table] = Edit(video_ids, [picked.sentences])
        elif writer.store.stamp(table, picked.shard):
            edits[table] = Edit(video_ids)
        finished.unmark(writer, picked.shard, {"thumbnails": video_ids})
        writer.edit_committed(picked.shard, {**edits, "thumbnails": Edit(video_ids, [picked.thumbnails])})
    summary.thumbnails += len(picked.thumbnails)
    summary.count_step("thumbnails", made=len(picked.thumbnails))


def first_clip_under(start_s: float) -> int:
    return int(start_s / CLIP_SECONDS + 0.5)


def clips_under(start_s: float, end_s: float, duration_s: float, clips: int) -> np.ndarray:
    """For each of a segment's clips, the video's clip that holds its middle."""
    if start_s == 0 and end_s == duration_s:
        return np.arange(clips)
    return np.minimum(first_clip_under(start_s) + np.arange(segment_clips(start_s, min(end_s, duration_s))), clips - 1)


def spans_of(subject: Subject, clips: Sequence[int], duration_s: float) -> list[tuple[float, float]]:
    starts = (subject.start_s + clip * CLIP_SECONDS for clip in clips)
    return [(start_s, min(start_s + CLIP_SECONDS, subject.end_s, duration_s)) for start_s in starts]
